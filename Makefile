PYTHON ?= python3
BIN := .venv/bin

.PHONY: demo test lint floors

demo: .venv/installed
	$(BIN)/quantsel run configs/quickstart.yaml

test: .venv/installed-dev
	$(BIN)/pytest -q -n auto --maxprocesses 4 --dist loadfile

lint: .venv/installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

# Test with every dependency at the lowest version that pyproject.toml allows.
floors: .venv/installed-dev
	$(BIN)/uv venv --quiet --clear --python $(BIN)/python .venv/floors
	$(BIN)/uv pip install --quiet --python .venv/floors --resolution lowest-direct --editable ".[cluster]"
	$(BIN)/uv pip install --quiet --python .venv/floors --editable ".[dev]"
	.venv/floors/bin/pytest -q -n auto --maxprocesses 4 --dist loadfile $(TESTS)

$(BIN)/python:
	$(PYTHON) -m venv .venv

.venv/installed: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet --editable .
	touch $@

.venv/installed-dev: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet --editable ".[dev]"
	touch $@ .venv/installed
