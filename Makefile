PYTHON ?= python3
# To use an environment of your own, such as conda's: make book VENV="$CONDA_PREFIX"
VENV ?= .venv
BIN := $(VENV)/bin
READY := $(VENV)/.xlc-installed
UPGRADE ?= --upgrade
# The ranking is published as one table, and not as records.
STUDIES ?= $(filter-out ranking,$(sort $(notdir $(basename $(wildcard notebooks/configs/*.yml book/results/*)))))

.PHONY: book test test-devices test-gpu test-book test-wheel lab lint publish versions

book: $(READY)
	$(BIN)/xlc book

test: $(READY)
	$(BIN)/pytest -q -n auto --dist worksteal -m "not book and not wheel" --ignore tests/devices

# A simulated GPU. It cannot be removed from a process, so the other tests do not share one with it.
test-devices: $(READY)
	$(BIN)/pytest -q -n auto --maxprocesses 4 --dist worksteal --second-device tests/devices

# The same comparisons on CUDA, and then the benchmarks, which go to benchmarks/results/cuda.
test-gpu: $(READY)
	@$(BIN)/python -c 'import sys, torch; torch.cuda.is_available() or \
	  sys.exit("make test-gpu needs a CUDA device, and PyTorch sees none. make test-devices simulates one.")'
	$(BIN)/pytest -q tests/devices
	$(BIN)/pytest -q -m cuda
	$(BIN)/python benchmarks/mlp.py --noise 50000

# Opens the built pages in Chromium.
test-book: $(READY)
	$(BIN)/pytest -q -n auto --maxprocesses 4 --dist worksteal -m book

# Installs a wheel and uses it outside the checkout.
test-wheel: $(READY)
	$(BIN)/pytest -q -m wheel

lab: $(READY)
	PATH="$(abspath $(BIN)):$$PATH" $(BIN)/jupyter lab --ServerApp.root_dir=. \
	  --LabApp.app_settings_dir=book/lab \
	  notebooks/00_findings.ipynb $(LAB_FLAGS)

lint: $(READY)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

# Copies the records of runs/STUDY to book/results/STUDY, for each published study or STUDY.yml.
publish: $(READY)
	for study in $(STUDIES); do \
	  [ ! -d runs/$$study ] || $(BIN)/python -m xlc_helpers.runs.publish runs/$$study book/results/$$study || exit; \
	done

# Renews the tested set of versions. Which GPU libraries come with torch is left to the platform.
versions: $(READY)
	$(BIN)/uv pip compile pyproject.toml --all-extras --universal --python-version 3.11 --quiet \
	  --no-annotate --no-header $(UPGRADE) --output-file constraints.txt
	$(BIN)/python -c 'import re; text = open("constraints.txt").read(); \
	  open("constraints.txt", "w").write(re.sub(r"(?m)^(nvidia-|cuda-|triton).*\n", "", text))'

$(READY): pyproject.toml constraints.txt
	[ -x $(BIN)/python ] || $(PYTHON) -m venv $(VENV)
	$(BIN)/python -m pip install --quiet --constraint constraints.txt --editable ".[dev]"
	touch $@
