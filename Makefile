# Every target but gpu-check sets up .venv first, from the versions in constraints.txt.
PYTHON ?= python3
BIN := .venv/bin
DEMO_MODEL ?= HuggingFaceTB/SmolLM2-360M-Instruct

.PHONY: install demo test lint pin gpu-check

install: .venv/installed

.venv/installed: pyproject.toml constraints.txt
	@$(PYTHON) -c 'import sys; sys.exit("iapctl needs Python 3.11 or later. Try: make PYTHON=python3.12" if sys.version_info < (3, 11) else 0)'
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --disable-pip-version-check --constraint constraints.txt --editable '.[dev]'
	touch $@

demo: install
	$(BIN)/iapctl submit --task demo --model $(DEMO_MODEL) --limit 18 --max-new-tokens 96
	@echo "Next: 'source .venv/bin/activate', then go on with docs/tutorial.md. 'iapctl down' stops the servers." >&2

# A test process has one thread, and there is a process for each core.
test: install
	OMP_NUM_THREADS=1 $(BIN)/pytest --quiet --numprocesses auto --maxprocesses 4 --dist loadfile

lint: install
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

# It installs nothing, so that it also runs on a GPU host that has only torch, transformers and Triton.
gpu-check:
	$(if $(wildcard .venv/installed),$(BIN)/python,$(PYTHON)) -u -m benchmarks.engine.check $(CHECK_OPTIONS)

# Record the versions in .venv. torch's build (+cpu) and its CUDA libraries depend on the machine.
# Triton's version must be the one that the CUDA build of that torch requires.
pin:
	$(BIN)/pip freeze --exclude-editable | sed -E 's/^(torch==[0-9.]+).*/\1/; /^(nvidia|cuda)/d' > constraints.txt
