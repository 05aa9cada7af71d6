# For .github/workflows/ of pytorch/test-infra, in place of release-stage-pypi.yml. It needs copies of
# examples/selections/for-pypi.toml and examples/recipes/prepare-for-pypi.toml in release/pypi/.
# Placeholders: OWNER is where wheelmend lives, and the forty zeros are the commit to pin.
name: Stage wheels for PyPI

on:
  workflow_dispatch:
    inputs:
      dry-run:
        description: Show the changes and the new hashes, and write nothing.
        type: boolean
        default: true
      package:
        description: The project. release/release_versions.sh has its version.
        type: choice
        options: [torch, torchvision, torchaudio]
        default: torchvision
      channel:
        description: The channel that has the wheels.
        type: choice
        options: [test, release]
        default: test
      waive:
        description: Findings of the audit to accept, each CHECK or CHECK:GLOB.
        type: string

permissions: {}

jobs:
  stage:
    name: Stage for PyPI
    runs-on: ubuntu-latest
    timeout-minutes: 60 # As long as the AWS session.
    environment: pytorchbot-env
    permissions:
      contents: read
      id-token: write # for the AWS role
    steps:
      - uses: actions/checkout@3d3c42e5aac5ba805825da76410c181273ba90b1 # v7.0.1
        with:
          persist-credentials: false
      - name: Look up the version
        id: release
        shell: bash
        env:
          PROJECT: ${{ inputs.package }}
        run: |
          # shellcheck source=/dev/null
          source release/release_versions.sh
          export TORCH_VERSION="$PYTORCH_VERSION"
          variable="${PROJECT^^}_VERSION"
          version="${!variable:?release_versions.sh has no $variable}"
          echo "version=$version" >> "$GITHUB_OUTPUT"
          echo "folder=s3://pytorch-backup/$PROJECT-$version-pypi-staging" >> "$GITHUB_OUTPUT"
      - uses: aws-actions/configure-aws-credentials@e6de054238d6b7531b4efff3b6587d9aade6a06c # v6.2.3
        with:
          role-to-assume: arn:aws:iam::749337293305:role/gha_workflow_stage_wheels
          aws-region: us-east-1
      - name: Relabel the wheels into the staging folder
        uses: OWNER/wheelmend@0000000000000000000000000000000000000000
        with:
          command: repackage
          dry-run: ${{ inputs.dry-run }}
          channel: ${{ inputs.channel }}
          package: ${{ inputs.package }}
          version: ${{ steps.release.outputs.version }}
          selection: release/pypi/for-pypi.toml
          recipe: release/pypi/prepare-for-pypi.toml
          output-dir: ${{ steps.release.outputs.folder }}
          no-r2: true
      - name: Find what PyPI would refuse
        if: ${{ !inputs.dry-run }}
        uses: OWNER/wheelmend@0000000000000000000000000000000000000000
        with:
          command: audit
          wheel: ${{ steps.release.outputs.folder }}
          for-pypi: true
          waive: ${{ inputs.waive }}
