PYTHON ?= python3
BIN := .venv/bin

.PHONY: demo test soak lint bench

demo: .venv/.with-core
	$(BIN)/agentsrv run demo/split_by_state

test: .venv/.with-test
	$(BIN)/pytest -q -n auto --dist worksteal

soak: .venv/.with-test
	SOAK=1 $(BIN)/pytest -m soak --capture=no --verbose

lint: .venv/.with-lint
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

bench: .venv/.with-bench .venv/peers/.installed
	$(BIN)/python -m tests.benchmarks $(ONLY)

# Apart, because these rivals would move the versions of our own libraries.
.venv/peers/.installed: | $(BIN)/python
	$(PYTHON) -m venv .venv/peers
	.venv/peers/bin/python -m pip install --quiet 'luigi>=3.8,<4' 'prefect>=3.10,<4'
	touch $@

$(BIN)/python:
	$(PYTHON) -m venv .venv

.venv/.with-core: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet --editable .
	touch $@

.venv/.with-%: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet --editable '.[$*]'
	touch $@
