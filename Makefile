# Each target installs what it needs in $(VENV). Only `pins` needs more than Python 3.14+ and make.
PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
PYTEST := $(BIN)/python -m pytest --numprocesses=logical --dist=worksteal
INSTALL := $(BIN)/python -m pip install --quiet --disable-pip-version-check

.PHONY: demo test test-postgres test-extras lint bench pins

demo: $(VENV)/requirements.installed
	$(BIN)/python manage.py demo $(if $(BIND),--bind $(BIND))

test: $(VENV)/requirements-dev.installed
	$(PYTEST) $(ARGS)

test-postgres: $(VENV)/requirements-dev.installed
	TEST_DATABASE=postgres $(PYTEST) -m 'not extra' $(ARGS)

test-extras: $(VENV)/extras.installed
	$(PYTEST) -m extra $(ARGS)

lint: $(VENV)/requirements-dev.installed
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/lint-imports --no-cache --no-logo
	CITESTUDY_HOME=.mypy_cache/home $(BIN)/mypy

bench: $(VENV)/extras.installed
	$(BIN)/python -m benchmarks $(ARGS)

COMPILE := uv pip compile pyproject.toml --quiet --universal --python-version 3.14 \
	--no-annotate --custom-compile-command "make pins"

pins:
	$(COMPILE) --extra dev --output-file requirements-dev.txt $(ARGS)
	$(COMPILE) --constraint requirements-dev.txt --output-file requirements.txt

# onnxruntime has no build for Python 3.15.
$(VENV)/extras.installed: $(VENV)/requirements-dev.installed
	$(INSTALL) --constraint requirements-dev.txt krovetzstemmer huggingface-hub onnx onnxruntime tokenizers
	@touch $@

$(VENV)/%.installed: %.txt | $(BIN)/pip
	$(INSTALL) --requirement $<
	@touch $@

$(BIN)/pip:
	@$(PYTHON) -c 'import sys; sys.version_info >= (3, 14) or sys.exit("citestudy needs Python 3.14 or newer. Name one: make PYTHON=python3.14")'
	$(PYTHON) -m venv $(VENV)
