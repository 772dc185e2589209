PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
FLOOR_PYTHONS ?= python3.11 python3.13

.PHONY: run test lint bench faults docs wheel floors

run: $(VENV)/has-gddist
	$(BIN)/gddist submit jobs/housing.yaml

test: $(VENV)/has-test
	$(BIN)/pytest --numprocesses auto --maxprocesses 4

lint: $(VENV)/has-lint
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports --no-cache

bench: $(VENV)/has-peers
	$(BIN)/python -m benchmarks $(CASES)

faults: $(VENV)/has-test
	FAULTS=72 $(BIN)/pytest tests/execution/test_faults.py

docs: $(VENV)/has-gddist
	$(BIN)/python docs/make_job_file.py

wheel:
	PYTHON=$(PYTHON) .ci/wheel

# The tests, with each `name>=version` of pyproject.toml held at that version.
floors:
	set -e; scratch=$$(mktemp -d); trap 'rm -rf "$$scratch"' EXIT; \
	grep -oE '[a-z][a-z0-9._-]*>=[0-9.]+' pyproject.toml | sed 's/>=/==/' >"$$scratch/floors.txt"; \
	for python in $(FLOOR_PYTHONS); do \
	  $$python -m venv --clear "$$scratch/venv"; \
	  "$$scratch/venv/bin/pip" install --quiet --constraint "$$scratch/floors.txt" --editable ".[test]"; \
	  NUMBA_CACHE_DIR="$$scratch/venv/kernels" "$$scratch/venv/bin/pytest"; \
	done

$(VENV)/has-gddist: pyproject.toml
	$(PYTHON) -m venv $(VENV)
	$(BIN)/pip install --quiet --editable .
	touch $@

$(VENV)/has-%: $(VENV)/has-gddist
	$(BIN)/pip install --quiet --editable ".[$*]"
	touch $@
