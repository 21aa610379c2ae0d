PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin

.PHONY: demo test lint benchmark-env clean

demo: $(VENV)/.runtime
	$(BIN)/disco-dist demo

test: $(VENV)/.dev
	$(BIN)/pytest -q -n 2 --dist loadfile

lint: $(VENV)/.dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

benchmark-env: $(VENV)/.dev
	$(BIN)/pip install --quiet --requirement benchmarks/requirements.txt

# Removes compiled kernels, and keeps the environment.
clean:
	find disco_dist -name __pycache__ -prune -exec rm -r {} +

$(BIN)/pip:
	$(PYTHON) -m venv $(VENV)

$(VENV)/.runtime: pyproject.toml | $(BIN)/pip
	$(BIN)/pip install --quiet --editable .
	touch $@

$(VENV)/.dev: pyproject.toml | $(BIN)/pip
	$(BIN)/pip install --quiet --editable '.[dev]'
	touch $@
