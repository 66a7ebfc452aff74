PYTHON ?= python3
BIN := .venv/bin

.PHONY: demo test lint

demo: .venv/has-murena
	$(BIN)/murena demo $(ARGS)

test: .venv/has-test
	$(BIN)/pytest -n 2 $(ARGS)

lint: .venv/has-lint
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

$(BIN)/pip:
	@$(PYTHON) -c 'import sys; sys.version_info >= (3, 11) or sys.exit("murena needs Python 3.11 or later: try make PYTHON=python3.11")'
	$(PYTHON) -m venv --clear .venv

.venv/has-murena: pyproject.toml | $(BIN)/pip
	$(BIN)/pip install --quiet --disable-pip-version-check --editable .
	@touch $@

.venv/has-test .venv/has-lint: .venv/has-%: pyproject.toml | $(BIN)/pip
	$(BIN)/pip install --quiet --disable-pip-version-check --editable '.[$*]'
	@touch $@ .venv/has-murena
