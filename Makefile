VENV ?= .venv
PYTHON ?= /usr/bin/python3
# The end-to-end tests mostly wait for Slurm, so more workers than cores pay.
WORKERS ?= 6
TESTS ?=
MARKS ?= not long
CASES ?=
# 24.11 or 26.05, for test-slurm and soak. Left empty, they use this machine's Slurm.
SLURM ?=
MINUTES ?= 20
SEED ?= 1
LOGS ?=
LIMITS ?=
FAST_START ?=
VM_IMAGE ?= /var/cache/slurm-tpu/vm
WORKER_IMAGE ?= /var/cache/slurm-tpu/worker
BIN = $(VENV)/bin
CODE = $(wildcard src scripts benchmarks tests)

.PHONY: demo test test-quick test-slurm soak lint bench test-booted test-gcloud

demo: $(VENV)/.for-use
	@.ci/packages slurm
	@$(BIN)/slurm-tpu demo

# The tests start thousands of processes, and with PYTHONDONTWRITEBYTECODE each would compile the source again.
test: $(VENV)/.for-development
	@.ci/packages slurm tests
	@$(BIN)/python -m compileall -q src
	$(BIN)/pytest -n $(WORKERS) --dist loadgroup --no-loadscope-reorder -m '$(MARKS)' $(TESTS)

test-quick: $(VENV)/.for-development
	STATE_MACHINE_RUNS=10 $(BIN)/pytest -n auto -m '$(MARKS)' --ignore tests/e2e

ifeq ($(SLURM),)
test-slurm: $(VENV)/.for-recipes
	@.ci/packages slurm accounting
	$(MAKE) test MARKS= TESTS='$(or $(TESTS),tests/e2e)'

soak: $(VENV)/.for-development
	@.ci/packages slurm tests
	$(BIN)/python -m tests.soak --minutes $(MINUTES) --seed $(SEED) $(if $(LIMITS),--limits) \
		$(if $(FAST_START),--fast-start) $(if $(LOGS),--keep-logs $(LOGS))
else
test-slurm soak:
	@.ci/packages libmariadb
	.ci/with-slurm $(SLURM) make $@ SLURM= VENV=/opt/venv WORKERS=$(WORKERS) TESTS='$(TESTS)' \
		MINUTES=$(MINUTES) SEED=$(SEED) LOGS='$(LOGS)' LIMITS=$(LIMITS) FAST_START=$(FAST_START)
endif

lint: $(VENV)/.for-development
	$(BIN)/ruff check $(CODE)
	$(BIN)/ruff format --check $(CODE)
	$(BIN)/mypy
	$(BIN)/lint-imports
	cd ansible && PATH="$(abspath $(BIN)):$$PATH" ansible-lint --offline --profile production

bench: $(VENV)/.for-development
	@.ci/packages slurm tests bench
	$(BIN)/python -m benchmarks $(CASES)

# $GCLOUD names gcloud, if PATH does not.
test-gcloud: $(VENV)/.for-development
	@.ci/packages tests
	@command -v "$${GCLOUD:-gcloud}" >/dev/null || { echo "Install gcloud, or set GCLOUD to its path." >&2; exit 1; }
	$(BIN)/pytest -rs tests/contract/test_*_with_gcloud.py

test-booted: $(VENV)/.for-development $(VM_IMAGE)/disk.img $(WORKER_IMAGE)/disk.img
	@.ci/packages tests qemu
	.ci/with-slurm 26.05 sh -ec '.ci/packages slurm tests; make /opt/venv/.for-development VENV=/opt/venv'
	VM_IMAGE=$(VM_IMAGE) WORKER_IMAGE=$(WORKER_IMAGE) $(BIN)/pytest --exitfirst --verbose tests/booted

$(VM_IMAGE)/disk.img: setup.cfg .ci/vm-image
	@.ci/packages qemu
	.ci/vm-image $(VM_IMAGE)

$(WORKER_IMAGE)/disk.img: .ci/worker-image
	.ci/worker-image $(WORKER_IMAGE)

$(BIN)/pip:
	@PYTHON=$(PYTHON) .ci/packages python
	$(PYTHON) -m venv $(VENV)

$(VENV)/.for-use: setup.cfg | $(BIN)/pip
	$(BIN)/pip install --quiet --editable .
	@touch $@

$(VENV)/.for-development: setup.cfg | $(BIN)/pip
	$(BIN)/pip install --quiet --editable '.[dev]'
	@touch $@ $(VENV)/.for-use

$(VENV)/.for-recipes: $(VENV)/.for-development
	$(BIN)/pip install --quiet --editable '.[recipes]'
	@touch $@
