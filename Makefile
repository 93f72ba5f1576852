PYTHON ?= python3
VENV := .venv
BIN := $(VENV)/bin

.PHONY: demo test quick test-matrix test-peers test-release lint format packages bench docs record-parity

demo: $(VENV)/.product
	$(BIN)/python examples/demo/run.py

# One worker more than there are cores: much of the suite waits on servers and test hosts.
test: $(VENV)/.dev
	$(BIN)/python -m tests.programs
	$(BIN)/pytest -n $$(($$(nproc) + 1)) --dist loadgroup $(ARGS)

quick: $(VENV)/.dev
	$(BIN)/pytest -n auto -m 'not host and not slow and not peers and not release' $(ARGS)

# Needs micromamba. ARGS='3.14 floors tests/secrets' chooses cells and tests.
test-matrix: $(VENV)/.dev
	$(BIN)/python -m tests.programs
	$(BIN)/python -m tests.matrix $(ARGS)

# Needs root. A syndic, salt-api and two masters; then the basic jobs against older masters.
test-peers: $(VENV)/.dev
	$(BIN)/pytest -m peers $(ARGS)
	for version in 3006.29 3007.16; do \
		SALT_MASTER_VERSION=$$version $(BIN)/pytest tests/agent/master/test_accept_jobs.py $(ARGS) || exit; \
	done

# Needs root, and the programs that docs/reference/development.md lists.
test-release: $(VENV)/.dev
	$(BIN)/python -m tests.programs
	$(BIN)/pytest -m release $(ARGS)

lint: $(VENV)/.dev
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/mypy packaging
	$(BIN)/lint-imports

format: $(VENV)/.dev
	$(BIN)/ruff check --fix-only
	$(BIN)/ruff format

docs: $(VENV)/.product
	$(BIN)/python docs/make_reference.py
	$(BIN)/python docs/make_commands.py
	$(BIN)/python docs/make_lists.py

# The .deb, the .rpm and the tarball, in dist/. ARGS=--help lists the options.
packages: $(VENV)/.product
	$(BIN)/python packaging/build.py $(ARGS)

# Needs root. Times whole processes beside Salt's; ARGS=--help lists the rows.
bench: $(VENV)/.dev
	$(BIN)/python -m benchmarks.compare $(ARGS)

# Needs root. ARGS=--afresh records every case again.
record-parity: $(VENV)/.dev
	$(BIN)/python -m tests.parity.record $(ARGS)

$(BIN)/python:
	$(PYTHON) -m venv $(VENV)

$(VENV)/.product: pyproject.toml constraints.txt | $(BIN)/python
	$(BIN)/pip install --quiet -c constraints.txt -e .
	touch $@

$(VENV)/.dev: pyproject.toml constraints.txt | $(BIN)/python
	$(BIN)/pip install --quiet -c constraints.txt -e '.[dev]'
	touch $@ $(VENV)/.product
