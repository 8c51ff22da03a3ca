# Every target makes its own virtual environment, so a fresh clone needs only Python 3.11+ and make.
PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
INSTALL_OPTIONS ?= --quiet

.PHONY: demo engines fakesnow test test-long test-quick test-install test-lowest test-llama test-vscode test-proofs fuzz lint bench

demo: $(VENV)/.installed-serve
	@PATH="$(abspath $(BIN)):$$PATH" sh examples/demo.sh

test: $(VENV)/.installed-dev
	$(BIN)/pytest -n auto -q -m "not long"

test-long: $(VENV)/.installed-dev
	$(BIN)/pytest -n auto --dist loadgroup -q -m long

test-quick: $(VENV)/.installed-dev
	$(BIN)/pytest -n auto -q -m "not slow and not long"

# ClickHouse and an emulator of Snowflake, about 1.3 GB. Their tests are skipped without them.
# fakesnow needs an older sqlglot than playbookc's, so it has an environment of its own.
engines: $(VENV)/.installed-dev $(VENV)/.installed-chdb fakesnow

# Two pips must not write to one environment at once.
$(VENV)/.installed-chdb: | $(VENV)/.installed-dev

fakesnow:
	$(PYTHON) -m venv .cache/fakesnow
	.cache/fakesnow/bin/python -m pip install $(INSTALL_OPTIONS) "fakesnow[server]==0.12.1" "snowflake-connector-python<5"

# Installs the runtime alone into a new environment, so it needs a package index.
test-install: $(VENV)/.installed-dev
	TEST_INSTALL=1 $(BIN)/pytest -q tests/runtime/test_alone.py

# The quick tests, with each direct dependency at the oldest version that pyproject.toml allows.
# One test needs SQL that sqlglot cannot parse, and its oldest version can.
# The workbench comes second, as its libraries need newer ones than the service does.
LOWEST := $(BIN)/uv pip install --quiet --python .cache/lowest --resolution lowest-direct --editable
test-lowest: | $(BIN)/python
	$(BIN)/python -m pip install --quiet uv
	rm -rf .cache/lowest && $(PYTHON) -m venv .cache/lowest
	$(LOWEST) ".[serve,postgres]"
	$(BIN)/uv pip install --quiet --python .cache/lowest \
	  pytest pytest-xdist pytest-asyncio markdown-it-py cryptography pandas playwright polars pyarrow
	.cache/lowest/bin/pytest -n auto -q -m "not slow and not long" \
	  --ignore tests/tools/author/lsp --ignore tests/tools/author/workbench \
	  --deselect tests/compiler/catalog/test_schema.py::test_tests_can_fill_the_table
	$(LOWEST) ".[workbench]"
	.cache/lowest/bin/pytest -q -m "not slow and not long" tests/tools/author/workbench

test-llama: $(VENV)/.installed-dev
	PYTHON="$(PYTHON)" sh tests/llama/setup.sh .cache/llama
	PLAYBOOKC_LLAMA=.cache/llama $(BIN)/pytest -q tests/llama

test-vscode: $(VENV)/.installed-dev
	sh tests/vscode/setup.sh .cache/vscode
	PLAYBOOKC_VSCODE=.cache/vscode $(BIN)/pytest -q tests/vscode

# A longer search than `make test-long` makes for a counterexample to anything that is proved.
test-proofs: $(VENV)/.installed-dev
	PYTHONPATH=tests $(BIN)/python tests/compiler/proofs/test_proofs_are_sound.py 2000

# Each parser in turn, with atheris. It fails if any input is kept as a fault.
FUZZ_SECONDS ?= 600
fuzz: $(VENV)/.installed-fuzz
	for target in conditions documents catalog replies bundles new_syntax lists imports dumps \
	    events paths notices event_rules histories; do \
	  PYTHONPATH=tests $(BIN)/python -m fuzz.run $$target .cache/fuzz -max_total_time=$(FUZZ_SECONDS) || exit 1; \
	done
	@! find .cache/fuzz/*/faults -type f | grep .

lint: $(VENV)/.installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

bench: $(VENV)/.installed-bench
	for script in benchmarks/bench_*.py; do $(BIN)/python $$script || exit 1; done

$(BIN)/python:
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "playbookc needs Python 3.11 or later; name one with: make PYTHON=python3.12")'
	$(PYTHON) -m venv $(VENV)

$(VENV)/.installed: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install $(INSTALL_OPTIONS) --editable .
	@touch $@

$(VENV)/.installed-%: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install $(INSTALL_OPTIONS) --editable ".[$*]"
	@touch $@ $(VENV)/.installed
