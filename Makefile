PYTHON ?= python3
BIN := $(CURDIR)/.venv/bin
PYTEST := $(BIN)/python -m tests.support.confine $(BIN)/pytest
READY := .venv/ready
# More than the cores of a small machine, since many tests wait for a retry or a deadline.
WORKERS ?= 6
export PATH := $(BIN):$(CURDIR)/.tools/bin:$(PATH)
# Else each worker and each child compiles all that it imports.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: demo test test-only test-moto test-floors lint lock docs bench
.PHONY: sweep sequences pairs faults test-large image image-offline

demo: $(READY)
	$(BIN)/python -m examples.demo

test: $(READY)
	$(MAKE) --no-print-directory --jobs=2 lint test-only

test-only: .venv/compiled
	$(PYTEST) -n $(WORKERS) --dist worksteal $(ARGS)

# What someone without MinIO gets: the demo and the storage tests, on moto.
test-moto: export WHEELMEND_TEST_SERVER = moto
test-moto: demo
	$(PYTEST) -n $(WORKERS) --dist worksteal -m 'storage and not minio' $(ARGS)

# The tests, with each direct dependency at the lowest version that pyproject.toml allows.
FLOORS := build/floors
test-floors: $(READY)
	$(BIN)/uv venv --quiet --clear --seed --python $(BIN)/python $(FLOORS)
	$(BIN)/uv pip compile pyproject.toml --no-header --no-annotate --no-deps --resolution lowest-direct \
	  --python $(FLOORS) --output-file $(FLOORS)/floors.txt
	$(BIN)/uv pip install --quiet --python $(FLOORS) --constraint $(FLOORS)/floors.txt --group dev --editable .
	PATH="$(CURDIR)/$(FLOORS)/bin:$$PATH" $(FLOORS)/bin/python -m tests.support.confine \
	  $(CURDIR)/$(FLOORS)/bin/pytest -n $(WORKERS) --dist worksteal $(ARGS)

lint: $(READY)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports --no-logo
	$(BIN)/zizmor --offline --quiet . examples/github/*.yml
	$(BIN)/hadolint Dockerfile
	@if [ -n "$$CI" ] || command -v actionlint > /dev/null; then \
	  echo actionlint; actionlint .github/workflows/*.yml examples/github/*.yml; \
	else echo "actionlint is skipped: it is not on PATH. .ci/run installs it."; fi

# Builds the action's image with buildah, and runs it as a runner would.
image: $(READY)
	buildah bud --isolation chroot $(if $(BASE_IMAGE),--build-arg BASE_IMAGE=$(BASE_IMAGE)) --tag wheelmend .
	WHEELMEND_IMAGE=wheelmend $(BIN)/pytest tests/github/test_image.py

# The same with no registry in reach, on a base from debootstrap.
image-offline:
	buildah inspect --type image wheelmend-base > /dev/null 2>&1 || .ci/base-image wheelmend-base
	$(MAKE) image BASE_IMAGE=localhost/wheelmend-base

# These three run all of what `make test` takes a sample of.
sweep: sequences pairs faults

SEEDS ?= 100
sequences: $(READY)
	WHEELMEND_SEQUENCES=$(SEEDS) $(PYTEST) -n $$(($$(nproc) + 1)) --dist worksteal tests/test_sequences.py $(ARGS)

pairs: $(READY)
	WHEELMEND_PAIRS=all $(PYTEST) -n $$(($$(nproc) + 2)) --dist worksteal tests/memory/test_pairs.py $(ARGS)

faults: $(READY)
	rm -f sweep.log
	WHEELMEND_SWEEP=all WHEELMEND_SWEEP_LOG=sweep.log \
	  $(PYTEST) -n $$(($$(nproc) + 1)) --maxschedchunk 1 -v tests/test_sweep.py $(ARGS)

# The next two work on 6 GB wheels.
test-large: $(READY)
	WHEELMEND_LARGE=1 $(PYTEST) tests/test_real_size.py

bench: $(READY)
	$(BIN)/python -m benchmarks.run $(ARGS)

docs: $(READY)
	$(BIN)/python -m tests.support.reference

LOCK := $(BIN)/uv pip compile pyproject.toml --quiet --no-header --universal --generate-hashes --python-version 3.11
lock: $(READY)
	$(LOCK) --output-file requirements.lock
	$(LOCK) --output-file requirements-dev.lock --group dev --constraint requirements.lock

$(READY): pyproject.toml requirements-dev.lock $(wildcard tests/installers/pips/*.lock)
	$(PYTHON) -m venv .venv
	.ci/install
	touch $@

# Compiles what the tests import, once and not in each worker. The run itself reports any error.
.venv/compiled: $(READY)
	-$(BIN)/pytest --collect-only > /dev/null
	touch $@
