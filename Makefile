PYTHON ?= python3
BIN := .venv/bin
PYTEST := $(BIN)/pytest --numprocesses auto --maxprocesses 4

.PHONY: demo test sweeps lint docs wheel test-arm bench bench-gpu

demo: .venv/.core
	$(BIN)/pixfeed demo

test: .venv/.dev
	$(PYTEST) -m "not sweep and not frameworks"

sweeps: .venv/.dev
	$(PYTEST) -m sweep

lint: .venv/.dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

docs: .venv/.dev
	rm -rf docs/_api docs/_build
	$(BIN)/sphinx-build --quiet --fail-on-warning --jobs auto docs docs/_build

wheel: .venv/.dev
	$(BIN)/python tests/wheel_check.py

test-arm:
	tests/aarch64.sh -m "not sweep" -k "not gpu and not cuda" tests/native tests/decoders/test_jpeg.py \
		tests/decoders/test_png*.py tests/backends/test_operations.py

bench: .venv/.bench
	$(BIN)/python benchmarks/run.py "$(or $(PHOTOS),$(error name a folder of JPEGs: make bench PHOTOS=path))"

bench-gpu: .venv/.bench-gpu
	$(BIN)/python benchmarks/gpu.py "$(or $(PHOTOS),$(error name a folder of JPEGs: make bench-gpu PHOTOS=path))"

.venv/.core: pyproject.toml
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --editable .
	touch $@

.venv/.dev .venv/.bench .venv/.bench-gpu: .venv/.%: .venv/.core
	$(BIN)/pip install --quiet --editable ".[$*]"
	touch $@
