PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
INSTALLED := $(VENV)/.installed
TORCH := $(VENV)/.torch
PEERS := .venv-peers/.installed
# The newest Python for which all peers have wheels.
PEER_VERSION ?= 3.13

.PHONY: reports test lab lint docs test-browser test-peers benchmarks publish snapshot check-snapshot

reports: $(INSTALLED)
	$(BIN)/qlab run --all --out reports/runs

test: $(INSTALLED)
	$(BIN)/pytest -n auto --dist worksteal

lab: $(INSTALLED)
	$(BIN)/qlab lab

lint: $(INSTALLED)
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/lint-imports --no-cache

docs: $(INSTALLED)
	$(BIN)/python docs/generate_api.py

test-browser: $(INSTALLED)
	$(BIN)/pytest -m browser

test-peers: $(TORCH) $(PEERS)
	$(BIN)/pytest -m peers

benchmarks: $(TORCH) $(PEERS)
	$(BIN)/python -m benchmarks $(ONLY)

publish: $(TORCH)
	$(BIN)/qlab run 1 2 3 4 5 6 12 --profile paper --out reports/runs/paper
	$(BIN)/python reports/publish.py paper reports/runs/paper

snapshot: $(TORCH) reports
	$(BIN)/python reports/publish.py quick reports/runs

check-snapshot: export PYTHONWARNINGS = error::FutureWarning,error::DeprecationWarning:/qlab.*|__main__/
check-snapshot: $(TORCH) reports
	$(BIN)/python reports/publish.py check reports/runs

$(INSTALLED): pyproject.toml
	$(PYTHON) -m venv $(VENV)
	$(BIN)/python -m pip install --quiet --editable ".[dev]"
	touch $@

$(TORCH): $(INSTALLED)
	$(BIN)/python -m pip install --quiet --group benchmarks
	touch $@

# PYENV_VERSION overrides .python-version where pyenv provides the interpreter.
$(PEERS): pyproject.toml
	PYENV_VERSION=$(PEER_VERSION) python$(PEER_VERSION) -m venv .venv-peers
	.venv-peers/bin/python -m pip install --quiet --upgrade pip
	.venv-peers/bin/python -m pip install --quiet --no-compile --group peers
	touch $@
