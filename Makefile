# Everything runs in .venv, which is made on first use.
PYTHON ?= python3
PORT ?= 9092
BIN := .venv/bin
KERNELS := $(wildcard streamagg/*/*.pyx streamagg/*/*.pxd streamagg/*/*.h)

.PHONY: demo test lint broker

demo: .venv/installed
	$(BIN)/streamagg demo $(ARGS)

test: .venv/installed .venv/tools
	$(BIN)/pytest $(ARGS)

lint: .venv/installed .venv/tools
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

broker:
	$(PYTHON) tests/broker.py $(PORT)

$(BIN)/pip:
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet 'pip>=25.1'

.venv/installed: pyproject.toml setup.py $(KERNELS) | $(BIN)/pip
	@echo "Installing, and compiling the kernels. The first time takes a few minutes."
	$(BIN)/pip install --quiet --editable .
	@touch $@

.venv/tools: pyproject.toml | $(BIN)/pip
	$(BIN)/pip install --quiet --group dev
	@touch $@
