PYTHON ?= python3
BIN := .venv/bin
TESTS ?= -n 4 --dist worksteal
# pip would compile on one core, and also the libraries' large folders that we do not import.
COMPILE := $(BIN)/python -m compileall -q -j 0 -x '/(tests|lexers|f2py|distutils)/' core daemon .venv/lib

.PHONY: install demo test test-browser test-slow test-oldest lint

install: .venv/installed

demo: .venv/installed
	$(BIN)/rerunwatch demo

test: .venv/installed-test
	$(BIN)/pytest -q -n 4 --dist worksteal

# They share one daemon and one browser, so they run in one process. They need Chromium.
test-browser: .venv/installed-test .venv/installed-browser
	$(BIN)/pytest -q tests/browser

test-slow: .venv/installed-test .venv/installed-browser .venv/installed-firefox
	$(BIN)/pytest -q -m slow
	$(BIN)/pytest -q -m '' tests/browser

# The oldest releases that pyproject.toml allows, in an environment of their own.
test-oldest: .venv/installed-oldest
	$(BIN)/uv venv --quiet --clear --python $(BIN)/python build/oldest
	$(BIN)/uv pip install --quiet --python build/oldest --resolution lowest-direct --editable .
	$(BIN)/uv pip install --quiet --python build/oldest --editable '.[test]'
	build/oldest/bin/pytest -q $(TESTS)

# mypy and import-linter find a package by its folder's name, so they get links with its real name.
lint: .venv/installed-lint
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	mkdir -p build/typing/rerunwatch
	ln -sfn ../../../core build/typing/rerunwatch/core
	ln -sfn ../../../daemon build/typing/rerunwatch/daemon
	$(BIN)/mypy
	PYTHONPATH=build/typing $(BIN)/lint-imports --no-cache

$(BIN)/python:
	$(PYTHON) -m venv .venv

.venv/installed: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet --no-compile --editable .
	-$(COMPILE)
	touch $@

.venv/installed-%: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet --no-compile --editable '.[$*]'
	-$(COMPILE)
	touch $@
