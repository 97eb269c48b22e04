PYTHON ?= python3
VENV := .venv
BIN := $(CURDIR)/$(VENV)/bin

.PHONY: demo test test-quick lint benchmark

demo: $(VENV)/.demo
	cd docs/example && "$(BIN)/jr" run

# The tests start jr thousands of times. Where Python may not cache bytecode, each start would compile it again.
test: $(VENV)/.dev
	"$(BIN)/python" -m compileall -q jenkins_resilient
	"$(BIN)/pytest" -n 3 --dist worksteal

# The rules, the command and the basic runs. They need only Python and git, and must take under two minutes on 2 cores.
test-quick: $(VENV)/.dev
	"$(BIN)/python" -m compileall -q jenkins_resilient
	"$(BIN)/pytest" -n 3 --dist worksteal tests/policy tests/cli tests/test_documentation.py \
		tests/runs/test_lifecycle.py tests/runs/test_retrying.py tests/runs/test_shards.py tests/runs/test_stages.py

lint: $(VENV)/.dev
	"$(BIN)/ruff" check .
	"$(BIN)/ruff" format --check .
	"$(BIN)/mypy" --strict
	"$(BIN)/lint-imports" --no-cache

benchmark: $(VENV)/.dev
	"$(BIN)/python" -m tests.benchmarks $(ONLY)

$(VENV)/pyvenv.cfg:
	$(PYTHON) -m venv $(VENV)

$(VENV)/.demo: setup.cfg | $(VENV)/pyvenv.cfg
	"$(BIN)/python" -m pip install --quiet --use-pep517 --editable . pytest
	touch $@

$(VENV)/.dev: setup.cfg | $(VENV)/pyvenv.cfg
	"$(BIN)/python" -m pip install --quiet --use-pep517 --editable '.[dev]'
	touch $@ $(VENV)/.demo
