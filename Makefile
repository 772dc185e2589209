PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin

.PHONY: run test lint bench

run: $(VENV)/has-gddist
	$(BIN)/gddist submit jobs/housing.yaml

test: $(VENV)/has-test
	$(BIN)/pytest

lint: $(VENV)/has-lint
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

bench: $(VENV)/has-peers
	$(BIN)/python -m benchmarks $(CASES)

$(VENV)/has-gddist: pyproject.toml
	$(PYTHON) -m venv $(VENV)
	$(BIN)/pip install --quiet --editable .
	touch $@

$(VENV)/has-%: $(VENV)/has-gddist
	$(BIN)/pip install --quiet --editable ".[$*]"
	touch $@
