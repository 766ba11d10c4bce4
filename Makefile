VENV := .venv
BIN := $(VENV)/bin
PYTHON ?= python3
export DAGSTER_DISABLE_TELEMETRY := 1

.PHONY: setup demo test lint benchmarks

setup: $(VENV)/.ready
	bash .ci/models de_core_news_lg ru_core_news_lg

$(VENV)/.ready: pyproject.toml
	bash .ci/prerequisites $(PYTHON)
	test -x $(BIN)/python || $(PYTHON) -m venv $(VENV)
	test -x $(BIN)/uv || { $(BIN)/python -m ensurepip >/dev/null && $(BIN)/python -m pip install -q uv; }
	$(BIN)/uv pip install -q --compile-bytecode -p $(VENV) -e '.[documents,migrate,cluster,dev]'
	bash .ci/models
	touch $@

$(VENV)/.neural: $(VENV)/.ready
	@# pip heeds a folder or an index that is set up for CPU builds, and uv would fetch gigabytes for CUDA.
	$(BIN)/python -c 'import torch' 2>/dev/null || { $(BIN)/python -m ensurepip >/dev/null && $(BIN)/python -m pip install -q torch==2.13.0; }
	$(BIN)/uv pip install -q --compile-bytecode -p $(VENV) -e '.[neural]'
	touch $@

demo: $(VENV)/.ready
	PATH="$(CURDIR)/$(BIN):$$PATH" bash examples/demo.sh

test: setup $(VENV)/.neural
	bash .ci/test-prerequisites
	@# The tests start many processes, which would each compile the source where Python may not cache it.
	$(BIN)/python -m compileall -q lakehouse_assets
	$(BIN)/pytest -n 3 --dist loadfile --no-loadscope-reorder --durations 10

lint: $(VENV)/.ready
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

benchmarks: setup $(VENV)/.neural
	$(BIN)/uv pip install -q --compile-bytecode -p $(VENV) -e '.[benchmarks]'
	$(BIN)/python -m benchmarks
