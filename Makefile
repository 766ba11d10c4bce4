VENV := .venv
BIN := $(VENV)/bin
PYTHON ?= python3
export DAGSTER_DISABLE_TELEMETRY := 1

.PHONY: setup demo test lint benchmarks

setup: $(VENV)/.ready

$(VENV)/.ready: pyproject.toml
	bash .ci/prerequisites $(PYTHON)
	test -x $(BIN)/python || $(PYTHON) -m venv $(VENV)
	test -x $(BIN)/uv || { $(BIN)/python -m ensurepip >/dev/null && $(BIN)/python -m pip install -q uv; }
	$(BIN)/uv pip install -q --compile-bytecode -p $(VENV) -e '.[documents,migrate,cluster,dev]'
	bash .ci/models
	touch $@

demo: setup
	PATH="$(CURDIR)/$(BIN):$$PATH" bash examples/demo.sh

test: setup
	bash .ci/test-prerequisites
	$(BIN)/pytest -n 3 --dist loadfile --no-loadscope-reorder --durations 10

lint: setup
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

benchmarks: setup
	$(BIN)/python -m benchmarks
