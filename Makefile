PYTHON ?= python3
BIN := .venv/bin
INSTALL := $(BIN)/python -m pip install --quiet --constraint constraints.txt --editable

.PHONY: demo test test-slow lint timings

demo: .venv/.installed
	$(BIN)/causalworld demo

test: .venv/.installed-dev
	$(BIN)/pytest --quiet --numprocesses auto --maxprocesses 4 --dist loadfile

test-slow: .venv/.installed-dev
	$(BIN)/pytest --quiet -m slow
	LAW_EXAMPLES=40 $(BIN)/pytest --quiet tests/core/test_laws.py

lint: .venv/.installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

timings: .venv/.installed-dev
	@missed=0; for name in generate peers certify identify images scan study training_worlds expert_tier; do \
		echo "== $$name"; $(BIN)/python timings/$$name.py || missed=1; done; exit $$missed

$(BIN)/python:
	$(PYTHON) -m venv .venv

.venv/.installed: pyproject.toml constraints.txt | $(BIN)/python
	$(INSTALL) .
	touch $@

.venv/.installed-dev: pyproject.toml constraints.txt | $(BIN)/python
	$(INSTALL) ".[dev]"
	touch $@ .venv/.installed
