PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
PEERS ?= .venv-peers
DEVICE ?= cuda
PYTEST := -m pytest -q -n 2 --dist loadfile

.PHONY: demo test test-slow test-gpu test-peers lint benchmark-env

demo: $(VENV)/.runtime
	$(BIN)/disco-dist demo

# The bytecode spares each of the tests' many processes from compiling the package.
test: $(VENV)/.dev
	$(BIN)/python -m compileall -q disco_dist
	$(BIN)/python $(PYTEST) -m 'not slow and not gpu'

# Killed processes, Slurm, and large compiles. In the order of their names, the longest files start first.
test-slow: $(VENV)/.dev
	$(BIN)/python -m compileall -q disco_dist
	$(BIN)/python $(PYTEST) --no-loadscope-reorder -m slow

# The search on a GPU. DEVICE=cpu:0 runs the same code without one. Only this target installs PyTorch.
test-gpu: $(VENV)/.dev
	$(BIN)/uv pip install --quiet --python $(VENV) --editable '.[gpu]'
	DISCO_TEST_DEVICE=$(DEVICE) OMP_NUM_THREADS=1 $(BIN)/python -m pytest -q -n 2 -m gpu tests/gpu

# Against ClustPy's scores, and on files that other libraries write.
test-peers: $(PEERS)/.dev
	$(PEERS)/bin/python $(PYTEST) tests/test_clustpy.py tests/inputs/test_annotated.py tests/inputs/test_missing_data.py

lint: $(VENV)/.dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

benchmark-env: $(VENV)/.dev
	$(BIN)/pip install --quiet --requirement benchmarks/requirements.txt
	$(BIN)/pip install --quiet --no-deps wordllama==0.4.0.post1

$(BIN)/pip:
	$(PYTHON) -m venv $(VENV)

$(VENV)/.runtime: pyproject.toml | $(BIN)/pip
	$(BIN)/pip install --quiet --editable .
	touch $@

$(VENV)/.dev: pyproject.toml | $(BIN)/pip
	$(BIN)/pip install --quiet uv
	$(BIN)/uv pip install --quiet --python $(VENV) --compile-bytecode --editable '.[dev]'
	touch $@

# ClustPy's dependencies include PyTorch, which its scores do not use.
$(PEERS)/.dev: $(VENV)/.dev
	$(BIN)/uv venv --quiet --clear --python $(BIN)/python $(PEERS)
	$(BIN)/uv pip install --quiet --python $(PEERS) --editable '.[anndata]' anndata astropy xarray pytest pytest-xdist
	$(BIN)/uv pip install --quiet --python $(PEERS) --no-deps clustpy==0.0.3
	touch $@
