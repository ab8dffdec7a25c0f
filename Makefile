PYTHON ?= python3
VENV ?= .venv
BIN = $(VENV)/bin

.PHONY: demo test lint docs floors bench clean

demo: $(VENV)/installed
	$(BIN)/fibad demo

test: $(VENV)/installed-test
	$(BIN)/pytest -q -n auto --maxprocesses 4

lint: $(VENV)/installed-checks
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

# The manual and the API reference, as a site in build/docs. Any warning is an error.
docs: $(VENV)/installed-checks
	$(BIN)/sphinx-build --quiet --fail-on-warning --conf-dir docs . build/docs

# The oldest releases that pyproject.toml allows, on the tests that reach each of those libraries.
floors: $(VENV)-floors/installed
	$(VENV)-floors/bin/pytest -q -W error::FutureWarning tests/test_floors.py

bench: $(VENV)/installed-bench
	$(BIN)/python -m benchmarks $(TOPICS)

clean:
	rm -rf $(VENV) $(VENV)-floors benchmarks/results build

$(BIN)/python:
	$(PYTHON) -m venv $(VENV)

$(VENV)-floors/installed: pyproject.toml
	$(PYTHON) -m venv $(@D)
	grep -oE '"[a-z0-9-]+>=[^",;]+' pyproject.toml | tr -d '"' | sed 's/>=/==/' > $(@D)/floors.txt
	$(@D)/bin/python -m pip install --quiet --no-compile --constraint $(@D)/floors.txt --editable ".[parquet,excel,sklearn,cluster]" hypothesis pytest
	touch $@

$(VENV)/installed: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet --editable .
	touch $@

# One pip process installs both extras, because two must not change an environment at the same time.
$(VENV)/installed-checks: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet --no-compile --editable ".[lint,docs]"
	touch $@

$(VENV)/installed-%: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet --no-compile --editable ".[$*]"
	touch $@
