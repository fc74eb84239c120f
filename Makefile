PYTHON ?= python3
# It only creates the environment. A test that saw it would start a Python without the packages.
unexport PYTHON
VENV ?= .venv
BIN := $(VENV)/bin

.PHONY: demo test test-newest test-live check-providers lint soak bench failover

demo: $(VENV)/local.installed
	$(BIN)/agentfn chat "What is 37 * 41 + 6?"

test: $(VENV)/dev.installed
	$(BIN)/pytest

# The environment is named after the version, so that a newer Python never finds an older one's.
test-newest:
	python=$$($(PYTHON) scripts/newest_python.py) && \
	$(MAKE) test PYTHON="$$python" VENV="$(VENV)-$$("$$python" -V | cut -d' ' -f2)"

test-live: $(VENV)/dev.installed $(VENV)/local.installed servers web-clients
	$(BIN)/pytest -m live

# MODELS names the models to check, in place of one for each provider whose key is set.
check-providers: $(VENV)/dev.installed $(if $(filter local local/%,$(MODELS)),$(VENV)/local.installed)
	$(BIN)/python scripts/check_providers.py $(MODELS)

lint: $(VENV)/dev.installed $(VENV)/local.installed
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports
	$(BIN)/python scripts/private_names.py

soak: $(VENV)/dev.installed
	SOAK_TURNS=10000 $(BIN)/pytest -s --timeout 0 tests/loop/test_soak.py
	PAUSED_RUNS=10000 $(BIN)/pytest tests/runs/test_runs_pausing.py -k many_paused

bench: $(VENV)/dev.installed $(VENV)/local.installed
	$(BIN)/python -m bench

failover: $(VENV)/dev.installed servers
	PYTHONPATH=tests $(BIN)/python -m support.programs.failover

.PHONY: servers
servers:
	sh scripts/install-servers.sh

.PHONY: web-clients
web-clients:
	cd tests/support/web_clients && npm install --no-package-lock --no-audit --no-fund --ignore-scripts --loglevel=error

$(VENV)/%.installed: pyproject.toml | $(BIN)/pip
	$(BIN)/pip install --quiet --editable ".[$*]"
	touch $@

$(BIN)/pip:
	$(PYTHON) -m venv $(VENV)
