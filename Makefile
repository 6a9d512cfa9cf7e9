PYTHON ?= python3
BIN := .venv/bin

.PHONY: demo test lint bench docs figures

demo: .venv/has-core
	$(BIN)/ellipsa screen examples/penguins.csv

test: lint
	$(BIN)/pytest -q -n 2 --dist loadfile

lint: .venv/has-test
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

bench: .venv/has-bench
	$(BIN)/python -m benchmarks $(ONLY)

docs: .venv/has-docs
	$(BIN)/python scripts/build_reference.py site

figures: .venv/has-docs
	$(BIN)/python scripts/draw_figures.py

.venv/has-core: pyproject.toml
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --editable .
	touch $@

.venv/has-%: .venv/has-core
	$(BIN)/pip install --quiet --editable ".[$*]"
	touch $@
