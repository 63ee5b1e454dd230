PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
INSTALL := $(BIN)/pip install --quiet --constraint constraints.txt --editable

.PHONY: models test lint nightly

# The smoke rows on the CPU, and the small one among them on Vulkan too, if there is a device.
models: $(VENV)/.models
	$(BIN)/pytest --quiet --numprocesses=2 -m smoke -k "cpu or (vulkan and small)" $(ARGS)

test: $(VENV)/.test
	$(BIN)/pytest --quiet --numprocesses=2 --dist=worksteal tests $(ARGS)

lint: $(VENV)/.test
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

# TANK and RESULTS are folders or buckets. ARGS goes to the tests, and TAG chooses rows.
TANK ?= $(or $(SHARK_TANK_URL),shark_nightly/tank)
RESULTS ?= $(or $(SHARK_UPLOAD_URL),shark_nightly/runs)
nightly: $(VENV)/.test
	$(BIN)/shark nightly --tank_url "$(TANK)" --upload_url "$(RESULTS)" $(TAG:%=-m %) -- $(ARGS)

$(BIN)/pip:
	$(PYTHON) -m venv $(VENV)

$(VENV)/.models: pyproject.toml constraints.txt | $(BIN)/pip
	$(INSTALL) ".[torch,onnx]"
	touch $@

$(VENV)/.test: pyproject.toml constraints.txt | $(BIN)/pip
	$(INSTALL) ".[torch,onnx,tf,tflite,gcs,s3,dev]"
	touch $@ $(VENV)/.models
