PYTHON ?= python3
BACKEND ?= jax
BACKENDS := jax tensorflow torch
BIN := .venv/bin
CHOSEN ?= (slow or not slow)
FAST_TESTS := cases collection contract defaults own_measure padding refusals
# XLA still rewrites and fuses each graph, but works less on its machine code, which halves the time.
# The last flag is for TensorFlow's older XLA.
QUICK_XLA := --xla_backend_optimization_level=0 --xla_llvm_disable_expensive_passes=true \
  --xla_backend_extra_options=xla_cpu_disable_new_fusion_emitters=true
export TF_CPP_MIN_LOG_LEVEL ?= 2
# Tests and benchmarks load several frameworks, none of which may take a whole GPU.
export XLA_PYTHON_CLIENT_PREALLOCATE ?= false
export TF_FORCE_GPU_ALLOW_GROWTH ?= true

.PHONY: demo check test test-all lint docs benchmark dist test-package test-triton
.SECONDARY:

demo: .venv-$(BACKEND)/ready
	KERAS_BACKEND=$(BACKEND) PYTHONPATH=. .venv-$(BACKEND)/bin/python examples/quickstart.py

check: lint
	KERAS_BACKEND=torch $(BIN)/python -m pytest -k "not compile" $(FAST_TESTS:%=tests/test_%.py)

# Two jobs at a time, installs included. Threads that spin would take the other job's core.
test test-all: export OMP_WAIT_POLICY = PASSIVE
test: export CHOSEN = not slow(here=True)
test test-all:
	$(MAKE) -j2 -O test-quick-tensorflow test-quick-jax test-torch test-package test-triton \
	  test-jax test-tensorflow lint docs

lint: .venv/ready
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

docs: .venv/ready
	$(BIN)/mkdocs build --strict

benchmark: .venv/ready
	$(BIN)/pip install -q --group benchmark
	$(BIN)/python -m benchmarks $(ARGS)

test-jax test-tensorflow: test-%: test-quick-% test-optimized-% ;

test-optimized-%: .venv/ready
	KERAS_BACKEND=$* $(BIN)/python -m pytest -m "optimized and $(CHOSEN)"

test-quick-%: .venv/ready
	KERAS_BACKEND=$* XLA_FLAGS="$(QUICK_XLA)" $(BIN)/python -m pytest -m "not optimized and $(CHOSEN)"

test-torch: .venv/ready
	KERAS_BACKEND=torch $(BIN)/python -m pytest -m "$(CHOSEN)"

# Without a GPU Triton interprets its kernels, which it must be told before it is imported.
test-triton: export TRITON_INTERPRET ?= $(shell nvidia-smi >/dev/null 2>&1; echo $$(($$? != 0)))
test-triton: .venv/ready
	KERAS_BACKEND=torch $(BIN)/python -m pytest -m "$(CHOSEN)" tests/test_triton.py

test-package: $(BACKENDS:%=test-package-%)

# Every source builds the same wheel, so one backend each will do. Git gives the last commit.
test-package-jax: SOURCE = dist/*.tar.gz
test-package-tensorflow: SOURCE = dist/*.whl
test-package-torch: SOURCE = "git+file://$(CURDIR)"
test-package-%: .venv-%/ready dist
	.venv-$*/bin/pip install -q --force-reinstall --no-deps $(SOURCE)
	KERAS_BACKEND=$* .venv-$*/bin/python -I tests/test_docs.py

dist: .venv/ready
	rm -rf dist
	$(BIN)/python -m build

.venv/ready: pyproject.toml
	$(PYTHON) -m venv .venv
	$(BIN)/pip install -q --group dev -e ".[jax,tensorflow,torch,plot]"
	touch $@

# An environment with one backend alone.
.venv-%/ready: pyproject.toml
	$(PYTHON) -m venv $(@D)
	$(@D)/bin/pip install -q $(if $(filter torch,$*),--group torch-pin) ".[$*]"
	touch $@
