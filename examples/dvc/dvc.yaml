# `dvc repro` checks and times the models of models.csv, and `dvc metrics diff` shows what changed.
stages:
  build:
    cmd: shark publish tank --models models.csv --force_latest
    deps: [models.csv, recipe.py]
    outs: [tank]
  test:
    cmd: >-
      shark test --models models.csv --tank_url tank --update_tank --device cpu -k static
      --benchmark --results_dir results
    deps: [models.csv, tank]
    outs: [results]
  metrics:
    cmd: shark report results -o site
    deps: [results]
    metrics:
      - site/metrics.json: {cache: false}
      - site/verification.json: {cache: false}
