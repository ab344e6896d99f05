# Everything runs in .venv, which is made on first use.
PYTHON ?= python3
NAME ?= drain
PORT ?= 9092
SECONDS ?= 600
BIN := .venv/bin
TYPESCRIPT := typescript@5.9.3
TSC := .venv/$(TYPESCRIPT)/node_modules/.bin/tsc
MKDOCS := NO_MKDOCS_2_WARNING=1 $(BIN)/mkdocs
KERNELS := $(shell find streamagg -name '*.pyx' -o -name '*.pxd' -o -name '*.h')

.PHONY: demo test test-all lint docs broker benchmark fuzz

demo: .venv/installed
	$(BIN)/streamagg demo $(ARGS)

# The quick tier, which needs no Java and no Chromium.
test: .venv/installed .venv/tools
	$(BIN)/pytest -n auto --maxprocesses 8 --dist loadgroup -m 'not slow' $(ARGS)

# Both tiers. The slow tests mostly wait for servers, so three run at once even on two cores.
test-all: .venv/installed .venv/tools
	$(BIN)/pytest -n 3 --dist loadgroup $(ARGS)

lint: .venv/installed .venv/tools $(TSC)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports --no-cache
	$(TSC) --project streamagg/web
	$(MKDOCS) build --strict --config-file docs/site/mkdocs.yml

docs: .venv/tools
	$(MKDOCS) serve --config-file docs/site/mkdocs.yml

broker:
	$(PYTHON) tests/broker.py $(PORT)

benchmark: .venv/installed .venv/tools
	$(BIN)/pip install --quiet --group benchmarks
	$(BIN)/python -m benchmarks.$(NAME) $(ARGS)

# Builds a second copy of the package, with AddressSanitizer. It needs GCC on Linux.
fuzz: .venv/installed .venv/tools
	CFLAGS='-fsanitize=address -fno-omit-frame-pointer' $(BIN)/python setup.py --quiet \
		build --build-lib build/asan --build-temp build/asan-objects
	LD_PRELOAD="$$(gcc -print-file-name=libasan.so) $$(gcc -print-file-name=libstdc++.so)" \
		ASAN_OPTIONS=detect_leaks=0:allocator_may_return_null=1 PYTHONMALLOC=malloc \
		PYTHONPATH=build/asan $(BIN)/python tests/fuzz.py $(SECONDS)

$(BIN)/pip:
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet 'pip>=25.1'

.venv/installed: pyproject.toml setup.py $(KERNELS) | $(BIN)/pip
	@echo "Installing, and compiling the kernels. The first time takes a few minutes."
	PYTHONWARNINGS=ignore $(BIN)/pip install --quiet --editable .
	@touch $@

.venv/tools: pyproject.toml | $(BIN)/pip
	$(BIN)/pip install --quiet --group dev
	@touch $@

$(TSC): | $(BIN)/pip
	npm install --silent --ignore-scripts --prefix .venv/$(TYPESCRIPT) $(TYPESCRIPT)
