PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
INSTALL := $(BIN)/pip install --quiet --constraint constraints.txt --editable

.PHONY: models test quick lint nightly

# The smoke rows on the CPU, and the small one among them on Vulkan too, if there is a device.
models: $(VENV)/.models
	$(BIN)/pytest --quiet --numprocesses=2 -m smoke -k "cpu or (vulkan and small)" $(ARGS)

test: $(VENV)/.test
	$(BIN)/pytest --quiet --numprocesses=2 --dist=worksteal tests $(ARGS)

# The tests that need no framework, bucket or browser, less those marked slow.
NOT_QUICK := tests/frontends tests/diagnose/test_layers.py tests/runs/test_nights.py tests/dashboard
quick: $(VENV)/.quick
	$(BIN)/pytest --quiet --numprocesses=2 --dist=worksteal tests $(NOT_QUICK:%=--ignore=%) \
		-m "not server and not slow" $(ARGS)

lint: $(VENV)/.test
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

# TANK, RESULTS and BUILDS are folders or buckets. ARGS goes to the tests, and TAG chooses rows.
# HUNT is the seconds of search for IREE's bugs.
HUNT ?= 600
TANK ?= $(or $(SHARK_TANK_URL),shark_nightly/tank)
RESULTS ?= $(or $(SHARK_UPLOAD_URL),shark_nightly/runs)
nightly: $(VENV)/.test
	$(BIN)/shark nightly --tank_url "$(TANK)" --upload_url "$(RESULTS)" $(TAG:%=-m %) \
		$(BUILDS:%=--builds_url %) --hunt_budget $(HUNT) -- $(ARGS)

$(BIN)/pip:
	$(PYTHON) -m venv $(VENV)

$(VENV)/.models: pyproject.toml constraints.txt | $(BIN)/pip
	$(INSTALL) ".[torch,onnx]"
	touch $@

$(VENV)/.quick: pyproject.toml constraints.txt | $(BIN)/pip
	$(INSTALL) . hypothesis
	touch $@

$(VENV)/.test: pyproject.toml constraints.txt | $(BIN)/pip
	$(INSTALL) ".[torch,onnx,tf,tflite,jax,gcs,s3,dev]"
	touch $@ $(VENV)/.models $(VENV)/.quick
