PYTHON ?= python3
EXTRAS ?= dev
BIN := .venv/bin

.PHONY: demo test learning versions lint bench bytecode

demo: .venv/.user
	$(BIN)/rlsim run cartpole pg

test: lint bytecode
	$(BIN)/pytest -n auto --dist worksteal

learning: bytecode
	$(BIN)/pytest -m long -n auto --dist worksteal

# The README's commands on the lowest declared version of every dependency, and on Python 3.13 with the newest.
versions: .venv/.$(EXTRAS)
	$(call try_versions,oldest,3.11,lowest-direct,tests/versions)
	$(call try_versions,newest,3.13,highest,tests/versions tests/compiler)

define try_versions
	$(BIN)/uv venv --quiet --clear --python $(2) .venv-$(1)
	$(BIN)/uv pip install --quiet --python .venv-$(1) --resolution $(3) '.[gymnasium,minari,onnx,dask]'
	$(BIN)/uv pip install --quiet --python .venv-$(1) pytest pytest-timeout pytest-xdist
	.venv-$(1)/bin/pytest -n auto $(4)
endef

# Under PYTHONDONTWRITEBYTECODE, each of the many processes that tests start would compile the source again.
bytecode: .venv/.$(EXTRAS)
	$(BIN)/python -m compileall -q rlsim plugins

lint: .venv/.$(EXTRAS)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports --no-logo

bench: .venv-bench/.ready
	.venv-bench/bin/python -m compileall -q rlsim plugins
	.venv-bench/bin/python benchmarks/peers.py
	.venv-bench/bin/python benchmarks/limits.py

# The peers get their own environment, as they constrain the versions of libraries.
.venv-bench/.ready: pyproject.toml
	$(PYTHON) -m venv .venv-bench
	.venv-bench/bin/pip install --quiet -e '.[bench]'
	touch $@

$(BIN)/python:
	$(PYTHON) -m venv .venv

.venv/.user: pyproject.toml | $(BIN)/python
	$(BIN)/pip install --quiet -e .
	touch $@

.venv/.$(EXTRAS): pyproject.toml | $(BIN)/python
	$(BIN)/pip install --quiet -e '.[$(EXTRAS)]'
	touch $@ .venv/.user
