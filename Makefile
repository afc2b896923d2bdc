# `make demo` and `make test` set up .venv by themselves.
PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
INSTALL := $(BIN)/python -m pip install --constraint requirements.txt --editable

.PHONY: demo test lint docs

demo: $(VENV)/.installed
	$(BIN)/python tools/train_active.py --cfg cfgs/demo/second_crb.yaml --output output/demo

# Many tests start Python anew, so bytecode is kept. A file's tests share one process, and so their fixtures.
test: lint $(VENV)/datumaro/.installed
	OMP_NUM_THREADS=1 PYTHONDONTWRITEBYTECODE= \
		$(BIN)/python -m pytest --numprocesses 2 --dist loadfile --no-loadscope-reorder

lint: $(VENV)/.installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

# Rewrites the reference in docs/configuration.md from the types.
docs: $(VENV)/.installed
	$(BIN)/python tools/config_reference.py

$(BIN)/pip:
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11))' \
		|| { echo "pcdet needs Python 3.11 or newer. Name one, as in: make PYTHON=python3.12"; exit 1; }
	$(PYTHON) -m venv $(VENV)

$(VENV)/.installed: pyproject.toml setup.py requirements.txt | $(BIN)/pip
	$(INSTALL) .
	touch $@

$(VENV)/.installed-dev: pyproject.toml setup.py requirements.txt | $(BIN)/pip
	$(INSTALL) '.[dev]'
	touch $@ $(VENV)/.installed

$(VENV)/datumaro/.installed: tests/annotation/requirements.txt | $(BIN)/pip
	$(BIN)/python -m venv $(@D)
	$(@D)/bin/python -m pip install --no-compile --requirement $<
	touch $@
