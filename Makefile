VENV := .venv
PYTHON := $(VENV)/bin/python
RUNNABLE := $(VENV)/.runnable
INSTALLED := $(VENV)/.installed
ARGS ?= examples

.PHONY: run test lint

# Findings make `check` exit 1, which is no failure of this target.
run: $(RUNNABLE)
	@$(VENV)/bin/gradguard check $(ARGS) || test $$? -eq 1

test: $(INSTALLED)
	$(PYTHON) -m pytest

lint: $(INSTALLED)
	$(VENV)/bin/ruff check
	$(VENV)/bin/ruff format --check
	$(VENV)/bin/mypy
	$(VENV)/bin/mypy --explicit-package-bases tools/probe
	$(VENV)/bin/lint-imports

$(PYTHON):
	python3 -m venv $(VENV)

$(RUNNABLE): pyproject.toml | $(PYTHON)
	$(PYTHON) -m pip install --quiet --editable .
	touch $@

$(INSTALLED): pyproject.toml | $(PYTHON)
	$(PYTHON) -m pip install --quiet --editable '.[dev]'
	touch $@ $(RUNNABLE)

include editor.mk windows.mk
