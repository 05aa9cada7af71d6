# For .github/workflows/ of pytorch/test-infra, beside repackage-wheels.yml.
# Placeholders: OWNER is where wheelmend lives, and the forty zeros are the commit to pin.
name: Rehearse repackaging

on:
  workflow_dispatch:
    inputs:
      channel:
        description: The channels to probe, such as test. All if empty.
        type: string

permissions: {}

jobs:
  doctor:
    name: Doctor
    uses: OWNER/wheelmend/.github/workflows/doctor.yml@0000000000000000000000000000000000000000
    permissions:
      contents: read
      id-token: write # for the AWS role
    # By name, since `secrets: inherit` passes nothing to another organisation. The values are
    # those of the environment below.
    secrets:
      R2_ACCOUNT_ID: ${{ secrets.R2_ACCOUNT_ID }}
      R2_ACCESS_KEY_ID: ${{ secrets.R2_ACCESS_KEY_ID }}
      R2_SECRET_ACCESS_KEY: ${{ secrets.R2_SECRET_ACCESS_KEY }}
      CLOUDFLARE_API_TOKEN: ${{ secrets.CLOUDFLARE_API_TOKEN }}
    with:
      channel: ${{ inputs.channel }}
      # Keep these, and any input that names a store, the same as in repackage-wheels.yml.
      aws-role: arn:aws:iam::749337293305:role/gha_workflow_promote_wheels
      environment: promote-env
