PYTHON ?= python3
VENV ?= .venv

.PHONY: demo test lint first-boot vivid

demo: $(VENV)/.installed
	$(VENV)/bin/gazed demo

test: $(VENV)/.installed-dev
	$(VENV)/bin/pytest -n 2 --dist worksteal

lint: $(VENV)/.installed-dev
	$(VENV)/bin/ruff check .
	$(VENV)/bin/ruff format --check .
	$(VENV)/bin/mypy
	$(VENV)/bin/lint-imports

first-boot: $(VENV)/.installed-dev
	$(VENV)/bin/python -m tests.export.first_boot $(CORES)

vivid: $(VENV)/.installed-dev
	PATH="$(abspath $(VENV))/bin:$$PATH" tests/edge/cameras/vivid.sh

$(VENV)/bin/pip:
	$(PYTHON) -m venv $(VENV)

$(VENV)/.installed: setup.cfg | $(VENV)/bin/pip
	$(VENV)/bin/pip install --quiet --disable-pip-version-check -e .
	touch $@

$(VENV)/.installed-dev: setup.cfg | $(VENV)/bin/pip
	$(VENV)/bin/pip install --quiet --disable-pip-version-check -e ".[dev]"
	touch $@ $(VENV)/.installed
