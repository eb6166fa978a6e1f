PYTHON ?= python3
VENV ?= .venv
ARGS ?= --lang=parity --pos=cos

.PHONY: run test lint

run: $(VENV)/.has-jflt
	$(VENV)/bin/python -m jflt.main $(ARGS)

test: $(VENV)/.has-test
	$(VENV)/bin/python -m pytest -n auto --maxprocesses 4 --dist worksteal

lint: $(VENV)/.has-lint
	$(VENV)/bin/ruff check .
	$(VENV)/bin/ruff format --check .
	$(VENV)/bin/mypy

$(VENV)/.has-jflt: pyproject.toml
	$(PYTHON) -m venv $(VENV)
	$(VENV)/bin/python -m pip install --quiet --editable .
	touch $@

$(VENV)/.has-%: $(VENV)/.has-jflt
	$(VENV)/bin/python -m pip install --quiet --editable ".[$*]"
	touch $@
