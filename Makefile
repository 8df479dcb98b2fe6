PYTHON ?= python3
BIN := .venv/bin

.PHONY: install quickstart test lint constraints

install: .venv/installed

.venv/installed: pyproject.toml constraints.txt
	$(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --quiet --constraint constraints.txt --editable '.[cpu,dev]'
	touch $@

quickstart: install
	$(BIN)/raywe run jobs/quickstart.yaml

test: install
	$(BIN)/python -m pytest

lint: install
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

# Pins what .venv holds. Triton and the CUDA libraries are left to torch, which pins its own.
constraints:
	$(BIN)/python -m pip freeze --exclude-editable | grep -Eiv '^(triton|nvidia|cuda)' \
		| sed 's/+cpu$$//' > constraints.txt
