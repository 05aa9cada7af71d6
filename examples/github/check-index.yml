# For .github/workflows/ of the repository that is to get the issues, one for each channel.
# Placeholders: OWNER is where wheelmend lives, the forty zeros are the commit to pin, and the role
# is one that may list and read the bucket.
name: Check the index

on:
  schedule:
    - cron: 40 * * * *
  workflow_dispatch:

permissions: {}

jobs:
  check:
    name: Check
    strategy:
      fail-fast: false
      matrix:
        channel: [test, release]
    uses: OWNER/wheelmend/.github/workflows/check.yml@0000000000000000000000000000000000000000
    permissions:
      contents: read
      id-token: write # for the AWS role
      issues: write # for the findings
    secrets:
      R2_ACCOUNT_ID: ${{ secrets.R2_ACCOUNT_ID }}
      R2_ACCESS_KEY_ID: ${{ secrets.R2_ACCESS_KEY_ID }}
      R2_SECRET_ACCESS_KEY: ${{ secrets.R2_SECRET_ACCESS_KEY }}
    with:
      channel: ${{ matrix.channel }}
      aws-role: arn:aws:iam::000000000000:role/wheelmend-read-only
