name: Checks

on:
  push:
    paths-ignore: ["**.md", "examples/**"]
  pull_request:
    paths-ignore: ["**.md", "examples/**"]

permissions:
  contents: read

concurrency:
  group: checks-${{ github.ref }}
  cancel-in-progress: true

jobs:
  checks:
    runs-on: ubuntu-22.04
    timeout-minutes: 45
    steps:
      - uses: actions/checkout@v4
        with:
          persist-credentials: false
      - uses: actions/setup-python@v5
        with:
          python-version: "3.11"
          cache: pip
          cache-dependency-path: constraints.txt
      - name: Lint, the harness's tests, and smoke models on cpu and lavapipe with a CUDA compile
        run: .ci/run
