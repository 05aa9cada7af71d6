name: CI

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

concurrency:
  group: ci-${{ github.ref }}
  cancel-in-progress: true

jobs:
  test:
    name: Lint and test
    runs-on: ubuntu-24.04 # Later images have no conda.
    timeout-minutes: 30
    steps:
      - uses: actions/checkout@3d3c42e5aac5ba805825da76410c181273ba90b1 # v7.0.1
        with:
          fetch-depth: 0 # One test runs an earlier release.
          persist-credentials: false
      - uses: actions/setup-python@5fda3b95a4ea91299a34e894583c3862153e4b97 # v7.0.0
        with:
          python-version: "3.11"
      - name: Let the tests make a network namespace
        run: sudo sysctl -w kernel.apparmor_restrict_unprivileged_userns=0
      - name: Check out PyTorch's indexer
        uses: actions/checkout@3d3c42e5aac5ba805825da76410c181273ba90b1 # v7.0.1
        with:
          repository: pytorch/test-infra
          ref: 61a77570f45416dc425c17d4a648376541a84732
          sparse-checkout: s3_management
          path: build/test-infra
          persist-credentials: false
      # Beforehand, since the tests reach only loopback.
      - name: Give it an environment with its own pins
        working-directory: build/test-infra
        run: |
          python -m venv venv
          venv/bin/pip download --quiet --dest wheels -r s3_management/requirements.txt
          venv/bin/pip install --quiet --no-index --find-links wheels -r s3_management/requirements.txt
      - run: .ci/run
        env:
          WHEELMEND_TEST_INFRA: ${{ github.workspace }}/build/test-infra
          WHEELMEND_TEST_INFRA_WHEELS: ${{ github.workspace }}/build/test-infra/wheels
          WHEELMEND_TEST_INFRA_PYTHON: ${{ github.workspace }}/build/test-infra/venv/bin/python

  self-test:
    name: Use the action
    runs-on: ubuntu-latest
    timeout-minutes: 15
    steps:
      - uses: actions/checkout@3d3c42e5aac5ba805825da76410c181273ba90b1 # v7.0.1
        with:
          persist-credentials: false
      - name: Build a wheel whose import fails
        id: broken
        run: python3 -m tests.github.broken_wheel build/broken >> "$GITHUB_OUTPUT"

      - name: Audit it, which must fail
        id: audit
        continue-on-error: true
        uses: ./
        with:
          command: audit
          wheel: ${{ steps.broken.outputs.path }}
      - name: Check that it failed for its findings
        env:
          OUTCOME: ${{ steps.audit.outcome }}
          STATUS: ${{ steps.audit.outputs.exit-status }}
        run: test "$OUTCOME $STATUS" = "failure 4"

      - name: Fix it
        id: fix
        uses: ./
        with:
          command: repackage
          wheel: ${{ steps.broken.outputs.path }}
          output-dir: build/fixed
      - name: Check its hash, and import it
        env:
          FILENAME: ${{ fromJSON(steps.fix.outputs.wheels)[0].filename }}
          SHA256: ${{ fromJSON(steps.fix.outputs.wheels)[0].sha256 }}
        run: |
          echo "$SHA256  build/fixed/$FILENAME" | sha256sum --check
          python3 -m pip install --no-index --target "$RUNNER_TEMP/site" "build/fixed/$FILENAME"
          PYTHONPATH="$RUNNER_TEMP/site" python3 -c "import torch"
