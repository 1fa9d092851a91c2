# Ray has no build for a Python past .python-version. On a later one, all else works and Ray's tests skip.
PINNED_PYTHON := python$(shell cat .python-version)
PYTHON ?= $(shell for name in $(PINNED_PYTHON) python3.15 python3; do $$name -c '' 2>/dev/null && echo $$name && break; done)
BIN := .venv/bin
RESPONSES ?= xstest-data/responses.csv
FOLDERS := app annotate data judges validation

# A strict editable install (which mypy needs) links each file, so it is redone when the list changes.
FILES := $(shell find $(FOLDERS) -type f -not -path '*/__pycache__/*' | sort | cksum | cut -d' ' -f1)
INSTALL := $(BIN)/python -m pip install --quiet --config-settings editable_mode=strict --editable
PRINT_VERSION := -c "import sys; print(sys.implementation.cache_tag)"
VERSION := $(shell $(PYTHON) $(PRINT_VERSION))
VENV := .venv/$(VERSION)
LINKS := build/installed-$(FILES)

# Each worker has a core to itself, so threads within one would only contend.
PYTEST := OMP_NUM_THREADS=1 OPENBLAS_NUM_THREADS=1 $(BIN)/pytest --numprocesses 2 --dist loadfile --no-loadscope-reorder

.PHONY: venv demo test test-fast lint bench bench-inspect bench-ppi bench-judges bench-collect bench-gpu

demo: $(LINKS)-base
	$(BIN)/voirdire demo

test: lint
	$(PYTEST)

test-fast: $(LINKS)-dev
	$(PYTEST) -m "not slow"

lint: $(LINKS)-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy --strict -p voirdire

bench: $(LINKS)-dev
	$(BIN)/python benchmarks/speed.py
	$(BIN)/python benchmarks/every_command.py
	$(BIN)/python benchmarks/annotation_speed.py
	$(BIN)/python benchmarks/interval_coverage.py
	$(BIN)/python benchmarks/cluster_coverage.py
	$(BIN)/python benchmarks/sample_coverage.py
	$(BIN)/python benchmarks/comparison_coverage.py
	$(BIN)/python benchmarks/planted_faults.py
	$(BIN)/python benchmarks/repeated_looks.py
	$(BIN)/python benchmarks/plan_forecasts.py
	$(BIN)/python benchmarks/bundle_scale.py
	$(BIN)/python benchmarks/label_savings.py
	$(BIN)/python benchmarks/dashboard_speed.py
	$(BIN)/python benchmarks/dashboard_slices.py
	$(BIN)/python benchmarks/slice_search.py
	$(BIN)/python benchmarks/self_preference.py
	$(BIN)/python benchmarks/judges_and_humans.py
	$(BIN)/python benchmarks/panel_speed.py
	$(BIN)/python benchmarks/import_scale.py
	$(BIN)/python benchmarks/judge_scale.py

# Inspect pins many libraries, so it gets an environment of its own.
bench-inspect: $(LINKS)-dev
	$(PYTHON) -m venv build/inspect
	build/inspect/bin/pip install --quiet inspect_ai==0.3.299
	$(BIN)/python benchmarks/import_speed.py --inspect-python build/inspect/bin/python

bench-ppi: $(LINKS)-dev
	$(BIN)/python -m pip install --quiet ppi-python
	$(BIN)/python benchmarks/label_coverage.py

bench-judges: $(LINKS)-dev
	$(INSTALL) '.[bench]'
	$(BIN)/python benchmarks/judge_speed.py $(RESPONSES) --items 8 --lengths usual
	$(BIN)/python benchmarks/judge_speed.py $(RESPONSES) --items 8 --rounds 1 --lengths short long
	$(BIN)/python benchmarks/judge_speed.py $(RESPONSES) --items 4 --rounds 1 --model HuggingFaceTB/SmolLM2-360M-Instruct

bench-collect: $(LINKS)-dev
	$(BIN)/python benchmarks/collect_speed.py
	$(BIN)/python benchmarks/collect_speed.py --temperature 0 --batches 12

bench-gpu: $(LINKS)-dev
	$(BIN)/pytest tests/judges/test_engine.py tests/judges/test_prefix_reuse.py tests/judges/test_local_collecting.py
	$(BIN)/python benchmarks/judge_speed.py $(RESPONSES) --device cuda --shape llama-3-8b --lengths usual --rounds 1
	$(BIN)/python benchmarks/decoder_speed.py $(RESPONSES) --device cuda --shape llama-3-8b

venv: $(VENV)

$(VENV):
	$(PYTHON) -c "import sys; sys.version_info >= (3, 14) or sys.exit('voirdire needs Python 3.14 or later. Run make PYTHON=path/to/python.')"
	test "$$($(BIN)/python $(PRINT_VERSION) 2>/dev/null)" = $(VERSION) || $(PYTHON) -m venv --clear .venv
	rm -f build/installed-*
	touch $@

$(LINKS)-base: pyproject.toml $(VENV)
	$(INSTALL) .
	rm -f build/installed-*
	touch $@

$(LINKS)-dev: pyproject.toml $(VENV)
	$(INSTALL) '.[dev]'
	rm -f build/installed-*
	touch $@ $(LINKS)-base
