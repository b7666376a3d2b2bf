VENV ?= .venv
PYTHON ?= /usr/bin/python3
# The end-to-end tests mostly wait for Slurm, so more workers than cores pay.
WORKERS ?= 6
TESTS ?=
CASES ?=
VM_IMAGE ?= /var/cache/slurm-tpu/vm
BIN = $(VENV)/bin
CODE = $(wildcard src scripts benchmarks tests)

.PHONY: demo test lint bench test-debian13 test-booted

demo: $(VENV)/.for-use
	@.ci/packages slurm
	@$(BIN)/slurm-tpu demo

test: $(VENV)/.for-development
	@.ci/packages slurm tests
	$(BIN)/pytest -n $(WORKERS) --dist loadgroup $(TESTS)

lint: $(VENV)/.for-development
	$(BIN)/ruff check $(CODE)
	$(BIN)/ruff format --check $(CODE)
	$(BIN)/mypy
	$(BIN)/lint-imports
	cd ansible && PATH="$(abspath $(BIN)):$$PATH" ansible-lint --offline --profile production

bench: $(VENV)/.for-development
	@.ci/packages slurm bench
	$(BIN)/python -m benchmarks $(CASES)

test-debian13:
	.ci/in-debian13 make test VENV=/opt/venv WORKERS=$(WORKERS) TESTS='$(or $(TESTS),tests/e2e)'

test-booted: $(VENV)/.for-development $(VM_IMAGE)/disk.img
	@.ci/packages tests qemu
	VM_IMAGE=$(VM_IMAGE) $(BIN)/pytest --exitfirst --verbose tests/booted

$(VM_IMAGE)/disk.img: setup.cfg .ci/vm-image
	@.ci/packages qemu
	.ci/vm-image $(VM_IMAGE)

$(BIN)/pip:
	@PYTHON=$(PYTHON) .ci/packages python
	$(PYTHON) -m venv $(VENV)

$(VENV)/.for-use: setup.cfg | $(BIN)/pip
	$(BIN)/pip install --quiet --editable .
	@touch $@

$(VENV)/.for-development: setup.cfg | $(BIN)/pip
	$(BIN)/pip install --quiet --editable '.[dev]'
	@touch $@ $(VENV)/.for-use
