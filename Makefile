PYTHON ?= python3
# It only creates the environment. A test that saw it would start a Python without the packages.
unexport PYTHON
# Without cached bytecode, every process would compile its imports again.
unexport PYTHONDONTWRITEBYTECODE
VENV ?= .venv
BIN := $(VENV)/bin
UV := $(BIN)/uv --quiet

# Many tests wait on a process or a socket, so one worker more than there are cores keeps the cores busy.
WORKERS ?= $(shell $(PYTHON) -c "import os; print(min(os.cpu_count() + 1, 8))")
PARALLEL = -n $(WORKERS) --dist worksteal --durations 10
# What runs again on the lowest versions of the dependencies, and on the newest Python.
ON_LOWEST := $(addprefix tests/,agents loop models tools coding events messages) --ignore tests/loop/test_soak.py
ON_NEWEST := $(addprefix tests/,agents events tools/test_tools.py tools/test_tool_signatures.py \
	loop/test_abort.py repl/test_repl.py)

.PHONY: demo test test-live test-model test-lowest test-newest test-long check-providers lint soak bench failover
.PHONY: docs install model servers web-clients

demo: $(VENV)/local.installed
	$(BIN)/agentfn chat "What is 37 * 41 + 6?"

test: $(VENV)/dev.installed
	$(BIN)/pytest $(PARALLEL) $(TESTS)

test-live: install servers web-clients
	$(BIN)/pytest $(PARALLEL) -m "live and not model"

# One at a time, because llama.cpp slows down many times over when it shares the cores.
test-model: install servers
	$(BIN)/pytest --durations 10 -m model

# These versions bring an older anyio, whose pytest plugin warns. No test uses that plugin.
test-lowest: $(VENV)-lowest/lowest.installed
	$(VENV)-lowest/bin/pytest -p no:anyio $(PARALLEL) $(ON_LOWEST)

# The environment is named after the version, so that a newer Python never finds an older one's.
test-newest:
	python=$$($(PYTHON) scripts/newest_python.py) && \
	$(MAKE) test TESTS="$(ON_NEWEST)" PYTHON="$$python" VENV="$(VENV)-$$("$$python" -V | cut -d' ' -f2)"

test-long: export LONG_TESTS = 1
test-long:
	$(MAKE) test test-live test-model test-lowest
	$(MAKE) test-newest ON_NEWEST=tests
	$(MAKE) check-providers MODELS=local

# MODELS names the providers or models to check, in place of those whose key, region or endpoint is set.
check-providers: $(VENV)/dev.installed $(if $(filter local local/%,$(MODELS)),$(VENV)/local.installed)
	$(BIN)/python scripts/check_providers.py $(MODELS)

lint: install
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/mypy src/agentfn/agents/decorators.py  # the run above reads its stub in its place
	$(BIN)/lint-imports
	$(BIN)/python scripts/private_names.py

docs: $(VENV)/dev.installed
	mkdir -p build/manual
	ln -sf $(addprefix ../../,README.md CHANGELOG.md CONTRIBUTING.md LICENSE docs examples) build/manual
	$(BIN)/mkdocs build

soak: $(VENV)/dev.installed
	SOAK_TURNS=10000 $(BIN)/pytest -s --timeout 0 tests/loop/test_soak.py
	PAUSED_RUNS=10000 $(BIN)/pytest tests/runs/test_runs_pausing.py -k many_paused

bench: install
	$(BIN)/python -m bench

failover: $(VENV)/dev.installed servers
	PYTHONPATH=tests $(BIN)/python -m support.programs.failover

install: $(VENV)/dev.installed $(VENV)/local.installed

model: $(VENV)/local.installed
	$(BIN)/python -c "import agentfn; print(agentfn.LocalModel().path)"

servers:
	sh scripts/install-servers.sh

web-clients:
	for folder in web_clients mcp_conformance; do \
		npm install --prefix tests/support/$$folder --no-package-lock --no-audit --no-fund --ignore-scripts --loglevel=error || exit; \
	done

# uv takes seconds where pip takes minutes, but it does not read pip's settings, such as a mirror's address.
$(VENV)/%.installed: pyproject.toml | $(BIN)/uv
	$(UV) pip install --python $(BIN)/python --editable ".[$*]" || $(BIN)/pip install --quiet --editable ".[$*]"
	touch $@

# Textual would raise Rich's lowest version. The core's tests do not use Textual, so its demand is overridden.
$(VENV)-lowest/lowest.installed: pyproject.toml | $(BIN)/uv
	$(UV) venv --clear --python $(BIN)/python $(@D)
	$(UV) pip compile --python $(@D) --resolution lowest-direct pyproject.toml --output-file $(@D)/lowest.txt
	grep ^rich== $(@D)/lowest.txt >$(@D)/rich.txt
	$(UV) pip install --python $(@D) --constraints $(@D)/lowest.txt --overrides $(@D)/rich.txt --editable ".[dev]"
	touch $@

$(BIN)/uv:
	$(PYTHON) -m venv $(VENV)
	$(BIN)/pip install --quiet --disable-pip-version-check uv
