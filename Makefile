HAS_GPU = $(shell { nvidia-smi -L || test -e /dev/kfd; } >/dev/null 2>&1 && echo yes)
MODEL ?= $(if $(HAS_GPU),HuggingFaceTB/SmolLM3-3B,ibm-granite/granite-4.0-350m)
PYTHON ?= python3
BIN := .venv/bin
INSTALL := $(BIN)/uv pip install --quiet --compile-bytecode --python $(BIN)/python \
	--constraints constraints.txt
export PATH := $(CURDIR)/$(BIN):$(PATH)

.PHONY: serve test lint bench accuracy compat soak pins

serve: .venv/installed
	$(BIN)/toolwire serve $(MODEL) $(ARGS)

test: lint
	$(BIN)/pytest --numprocesses 2 --dist loadgroup --no-loadscope-reorder $(ARGS)

lint: .venv/installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	PYTHONPATH=.venv/typed $(BIN)/lint-imports

bench: .venv/installed-dev
	$(BIN)/python -m benchmarks.speed $(ARGS)

accuracy: .venv/installed-dev
	$(BIN)/python -m benchmarks.accuracy $(ARGS)

compat: .venv/installed-dev
	$(BIN)/pytest -m compat $(ARGS)

soak: .venv/installed-dev
	$(BIN)/python -m benchmarks.soak $(ARGS)

pins: $(BIN)/uv
	$(BIN)/uv pip compile --quiet --universal --python-version 3.11 --no-header --no-annotate \
		pyproject.toml --all-extras --group dev --output-file constraints.txt

$(BIN)/uv:
	$(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --quiet uv

.venv/installed: pyproject.toml constraints.txt | $(BIN)/uv
	$(INSTALL) --editable .
	touch $@

.venv/installed-dev: .venv/installed $(wildcard tests/kit/replay/vllm_replay/*.py)
	$(INSTALL) --editable '.[vectors]' --group dev --reinstall-package vllm-replay tests/kit/replay
	mkdir -p .venv/typed/toolwire
	for package in agent cli models parsers server; do \
		ln -sfn ../../../$$package .venv/typed/toolwire/$$package; done
	touch $@
