PYTHON ?= python3
VENV ?= .venv
ARGS ?= --lang=parity --pos=cos

.PHONY: run test lint gpu-check

run: $(VENV)/.has-jflt
	$(VENV)/bin/python -m jflt.main $(ARGS)

test: $(VENV)/.has-dev
	$(VENV)/bin/python -m pytest -n auto --maxprocesses 4 --dist worksteal

lint: $(VENV)/.has-dev
	$(VENV)/bin/ruff check .
	$(VENV)/bin/ruff format --check .
	$(VENV)/bin/mypy

# It installs nothing, and needs a Python that has JAX and PyTorch for the GPU.
gpu-check:
	XLA_PYTHON_CLIENT_PREALLOCATE=false $(PYTHON) -m experiments.gpu_check

# pip compiles on one core, and compileall on all. Some packages hold files that it cannot compile.
define install
	$(VENV)/bin/python -m pip install --quiet --no-compile --editable ".$(EXTRAS)"
	$(VENV)/bin/python -m compileall -qq -j 0 $(VENV)/lib || true
	touch $@
endef

$(VENV)/pyvenv.cfg:
	$(PYTHON) -m venv $(VENV)

$(VENV)/.has-jflt: pyproject.toml | $(VENV)/pyvenv.cfg
	$(install)

$(VENV)/.has-dev: EXTRAS = [lint,test]
$(VENV)/.has-dev: pyproject.toml | $(VENV)/pyvenv.cfg
	$(install)
