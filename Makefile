PYTHON ?= python3
BIN := .venv/bin

.PHONY: demo test test-gpu lint bench docs figures

demo: .venv/has-core
	$(BIN)/ellipsa screen examples/diamonds.csv

test: lint
	$(BIN)/pytest -q -n 2 --dist loadfile

test-gpu: .venv/has-test .venv/has-gpu
	$(BIN)/python -c 'import sys, torch; sys.exit(not torch.cuda.is_available() and "PyTorch finds no CUDA card.")'
	$(BIN)/pytest -q -m gpu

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
