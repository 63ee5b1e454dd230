name: Checks

on:
  push:
  pull_request:

permissions:
  contents: read

concurrency:
  group: checks-${{ github.ref }}
  cancel-in-progress: true

jobs:
  checks:
    runs-on: ubuntu-24.04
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
        env:
          HF_TOKEN: ${{ secrets.HF_TOKEN }} # optional, and empty for a fork

  # Every test, the long ones too, on each system and Python that the README names.
  elsewhere:
    strategy:
      fail-fast: false
      matrix:
        system: [ubuntu-24.04, ubuntu-24.04-arm, macos-15]
        python: ["3.11", "3.12", "3.13", "3.14"]
    runs-on: ${{ matrix.system }}
    timeout-minutes: 60
    steps:
      - uses: actions/checkout@v4
        with:
          persist-credentials: false
      - uses: actions/setup-python@v5
        with:
          python-version: ${{ matrix.python }}
      # With CI set, a test would fail for want of a Vulkan device or a browser.
      - run: env -u CI make test
