# For .github/workflows/ of pytorch/test-infra.
# Placeholders: OWNER is where wheelmend lives, and the forty zeros are the commit to pin.
name: Withdraw published wheels

on:
  workflow_dispatch:
    inputs:
      dry-run:
        description: Say what would happen, and write nothing.
        type: boolean
        default: true
      package:
        description: Projects with their versions, such as torchvision==0.28.0.
        type: string
        required: true
      reason:
        description: What is wrong with the wheels.
        type: string
        required: true
      channel:
        description: The channel.
        type: choice
        options: [test, nightly, release]
        default: test
      variant:
        description: Index folders, such as cu130 or rocm7.2. All if empty.
        type: string
      python:
        description: Python versions, such as 3.12 or 3.14t. All if empty.
        type: string
      platform:
        description: Patterns for platform tags, such as win*. All if empty.
        type: string
      overwrite-release:
        description: Remove wheels from the release channel, which breaks users' lock files.
        type: boolean
        default: false
      comment-on:
        description: The tracking issue in this repository.
        type: string

permissions: {}

# No concurrency group here: the called workflow has one, and the same group twice deadlocks.
jobs:
  withdraw:
    name: Withdraw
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
      command: withdraw
      remove: true # manage_v2.py would erase a yank.
      reason: ${{ inputs.reason }}
      package: ${{ inputs.package }}
      channel: ${{ inputs.channel }}
      rocm: ${{ inputs.variant }}
      python: ${{ inputs.python }}
      platform: ${{ inputs.platform }}
      overwrite-release: ${{ inputs.overwrite-release }}
      comment-on: ${{ inputs.comment-on }}
      # The role for promotions. It needs all of examples/iam-policy.json.
      aws-role: arn:aws:iam::749337293305:role/gha_workflow_promote_wheels
      environment: promote-env
      # For an approval between staging and going live, add approval-environment.
      test-infra-ref: ${{ github.sha }}
