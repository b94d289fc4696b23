# Every target makes .venv if it is absent and installs the versions in constraints.txt.
# ARGS goes to the target's program: make run ARGS="algo=ppo env=pendulum"

PYTHON ?= python3
BIN := .venv/bin
INSTALL := $(BIN)/python -m pip install --constraint constraints.txt --editable
# Empty files whose age says whether an install is up to date.
TRAINING := .venv/.installed-training
DEVELOPMENT := .venv/.installed-development

.PHONY: run test test-slow test-scripts lint bench

run: $(TRAINING)
	$(BIN)/rlrun $(ARGS)

# Under PYTHONDONTWRITEBYTECODE, each command that a test starts would compile the source anew.
test: $(DEVELOPMENT)
	$(BIN)/python -m compileall -q rlrun
	$(BIN)/pytest -n auto --dist worksteal $(ARGS)

test-slow: $(DEVELOPMENT)
	$(BIN)/pytest -m slow $(ARGS)

# The checks that lie beside the benchmarks and the studies, which run them at a tiny size.
test-scripts: $(DEVELOPMENT)
	$(BIN)/pytest -n auto benchmarks studies $(ARGS)

lint: $(DEVELOPMENT)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy rlrun
	$(BIN)/lint-imports --no-cache

bench: $(DEVELOPMENT)
	$(BIN)/python benchmarks/run.py $(ARGS)

.venv/pyvenv.cfg:
	$(PYTHON) -m venv .venv

$(TRAINING): pyproject.toml constraints.txt | .venv/pyvenv.cfg
	$(INSTALL) .
	touch $@

$(DEVELOPMENT): pyproject.toml constraints.txt | .venv/pyvenv.cfg
	$(INSTALL) '.[dev,box2d,mujoco,onnx,slurm,tune,video]'
	touch $@ $(TRAINING)
