PYTHON ?= python3
BIN := .venv/bin
# One process more than two cores, since many tests mostly wait.
PYTEST := $(BIN)/pytest -q -n 3 --dist worksteal
.PHONY: demo test test-slow ready-to-test lint bench

demo: .venv/installed
	$(BIN)/sbc run experiments/eight_schools.yaml

test: ready-to-test
	$(PYTEST) -m 'not slow'

test-slow: ready-to-test
	$(PYTEST) -m slow

# Tests start sbc many times, and Python may be set not to keep its bytecode.
ready-to-test: .venv/installed-dev
	$(BIN)/sbc setup
	$(BIN)/python -m compileall -q sbccli
lint: .venv/installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

bench: .venv/installed-dev
	$(BIN)/python -m benchmarks.speed
	$(BIN)/python -m benchmarks.scale
	$(BIN)/python -m benchmarks.files
	$(BIN)/python -m benchmarks.cluster
	$(BIN)/python -m benchmarks.validity
	$(BIN)/python -m benchmarks.gallery
	$(BIN)/python -m benchmarks.code_tuning

$(BIN)/pip:
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 15))' || \
		{ echo "sbc needs Python 3.15 or later. Name one, as in: make demo PYTHON=python3.15"; exit 2; }
	$(PYTHON) -m venv .venv

.venv/installed: pyproject.toml | $(BIN)/pip
	$(BIN)/pip install --quiet --editable .
	@touch $@

.venv/installed-dev: pyproject.toml | $(BIN)/pip
	$(BIN)/pip install --quiet --editable '.[dev]'
	@touch $@ .venv/installed
