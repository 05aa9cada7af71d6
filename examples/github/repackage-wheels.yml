# For .github/workflows/ of pytorch/test-infra.
# Placeholders: OWNER is where wheelmend lives, and the forty zeros are the commit to pin.
# READ_ONLY_ROLE may list and get whl/*, and is trusted outside any environment.
name: Repackage published wheels

on:
  workflow_dispatch:
    inputs:
      dry-run:
        description: Show the changes and the new hashes, and write nothing.
        type: boolean
        default: true
      package:
        description: The project.
        type: string
        default: torch
      version:
        description: Its version.
        type: string
        default: 2.13.0
      rocm:
        description: ROCm versions, or other index folders such as cu130.
        type: string
        default: 7.1, 7.2
      python:
        description: Python versions, such as 3.12 or 3.14t. All if empty.
        type: string
      channel:
        description: The channel.
        type: choice
        options: [test, nightly, release]
        default: test
      recipe:
        description: Built-in recipes, or TOML files in this repository.
        type: string
        default: rocm-bare-names
      build-tag:
        description: Reissue beside the original under this build tag.
        type: string
      overwrite-release:
        description: Replace wheels on the release channel, which breaks users' lock files. It also hides them from uv --exclude-newer with an earlier date, even after a rollback.
        type: boolean
        default: false
      accept-sha256:
        description: Hashes to trust although the published checksum differs.
        type: string
      smoke:
        description: Load the fixed libraries before anything can go live.
        type: boolean
        default: false
      comment-on:
        description: The tracking issue in this repository.
        type: string

permissions: {}

# No concurrency group here: the called workflow has one, and the same group twice deadlocks.
jobs:
  repackage:
    name: Repackage
    uses: OWNER/wheelmend/.github/workflows/repackage.yml@0000000000000000000000000000000000000000
    permissions:
      actions: read # to see the hourly indexer's runs
      contents: read
      id-token: write # for the AWS role
      issues: write # for the comment
      pull-requests: write # for the comment
    # By name, since `secrets: inherit` passes nothing to another organisation. The values are
    # those of the environment below.
    secrets:
      R2_ACCOUNT_ID: ${{ secrets.R2_ACCOUNT_ID }}
      R2_ACCESS_KEY_ID: ${{ secrets.R2_ACCESS_KEY_ID }}
      R2_SECRET_ACCESS_KEY: ${{ secrets.R2_SECRET_ACCESS_KEY }}
      CLOUDFLARE_API_TOKEN: ${{ secrets.CLOUDFLARE_API_TOKEN }}
    with:
      dry-run: ${{ inputs.dry-run }}
      package: ${{ inputs.package }}
      version: ${{ inputs.version }}
      rocm: ${{ inputs.rocm }}
      python: ${{ inputs.python }}
      channel: ${{ inputs.channel }}
      recipe: ${{ inputs.recipe }}
      build-tag: ${{ inputs.build-tag }}
      overwrite-release: ${{ inputs.overwrite-release }}
      accept-sha256: ${{ inputs.accept-sha256 }}
      smoke: ${{ inputs.smoke }}
      comment-on: ${{ inputs.comment-on }}
      # The role for promotions. It needs all of examples/iam-policy.json.
      aws-role: arn:aws:iam::749337293305:role/gha_workflow_promote_wheels
      environment: promote-env
      # Without it, a dry run downloads the wheels through the CDN, and so fills that with old bytes.
      dry-run-role: arn:aws:iam::749337293305:role/READ_ONLY_ROLE
      # For an approval between staging and going live, add approval-environment.
      test-infra-ref: ${{ github.sha }}
