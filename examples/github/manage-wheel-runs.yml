# For .github/workflows/ of pytorch/test-infra, beside repackage-wheels.yml.
# Placeholders: OWNER is where wheelmend lives, and the forty zeros are the commit to pin.
name: Manage repackaging runs

on:
  workflow_dispatch:
    inputs:
      command:
        description: What to do.
        type: choice
        options: [runs, rollback, abort, prune]
        required: true
      dry-run:
        description: Say what would happen, and write nothing.
        type: boolean
        default: true
      run:
        description: The run to roll back or abort.
        type: string
      wheel:
        description: File names to roll back. All of the run if empty.
        type: string
      cascade:
        description: Also roll back the later runs that built on this one.
        type: boolean
        default: false
      package:
        description: For runs, a project or NAME==VERSION whose history to show.
        type: string
      comment-on:
        description: The tracking issue in this repository.
        type: string
      older-than:
        description: Prune the backups of runs this many days old.
        type: string

permissions: {}

jobs:
  manage:
    name: Manage
    uses: OWNER/wheelmend/.github/workflows/runs.yml@0000000000000000000000000000000000000000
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
      command: ${{ inputs.command }}
      dry-run: ${{ inputs.dry-run }}
      run: ${{ inputs.run }}
      wheel: ${{ inputs.wheel }}
      cascade: ${{ inputs.cascade }}
      package: ${{ inputs.package }}
      comment-on: ${{ inputs.comment-on }}
      older-than: ${{ inputs.older-than }}
      aws-role: arn:aws:iam::749337293305:role/gha_workflow_promote_wheels
      environment: promote-env
