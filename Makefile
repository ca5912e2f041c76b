PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
INSTALL := $(BIN)/python -m pip install --prefer-binary
PYTEST := OMP_NUM_THREADS=1 $(BIN)/python -m pytest -n auto --maxprocesses 4 --dist worksteal

.PHONY: run test test-all dev siglip sample bench results

run: $(VENV)/.app
	$(BIN)/crossbits app $(ARGS)

test: dev
	$(PYTEST) -m "not slow" $(ARGS)

test-all: dev
	$(PYTEST) $(ARGS)

dev: $(VENV)/.dev

siglip: $(VENV)/.app
	$(INSTALL) -e ".[siglip]"

sample: $(VENV)/.app
	$(BIN)/python sample_data/make.py

bench: dev
	$(BIN)/python -m benchmarks $(ARGS)

results: dev
	$(BIN)/python -m benchmarks results tuning.methods tuning.baselines

$(BIN)/python:
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "crossbits needs Python 3.11 or later; name one with PYTHON=")'
	$(PYTHON) -m venv $(VENV)

$(VENV)/.app: pyproject.toml | $(BIN)/python
	$(INSTALL) -r requirements.txt
	touch $@

$(VENV)/.dev: pyproject.toml | $(BIN)/python
	$(INSTALL) -e ".[dev]"
	touch $@ $(VENV)/.app
