# For .github/workflows/ of a project that has a site file, wheelmend.toml.
# Placeholders: OWNER is where wheelmend lives, the forty zeros are the commit to pin, and the role
# is one with examples/iam-policy.json.
name: Build and publish

on:
  push:
    branches: [main]

permissions: {}

# No concurrency group is needed: runs on one project take turns by themselves.
jobs:
  publish:
    name: Build and publish
    runs-on: ubuntu-latest
    environment: wheels
    permissions:
      contents: read
      id-token: write # for the AWS role
    steps:
      - uses: actions/checkout@3d3c42e5aac5ba805825da76410c181273ba90b1 # v7.0.1
        with:
          persist-credentials: false
      - name: Build
        run: pipx run build
      - uses: aws-actions/configure-aws-credentials@e6de054238d6b7531b4efff3b6587d9aade6a06c # v6.2.3
        with:
          role-to-assume: arn:aws:iam::000000000000:role/wheelmend
          aws-region: us-east-1
      - uses: OWNER/wheelmend@0000000000000000000000000000000000000000
        with:
          command: publish
          config: wheelmend.toml
          channel: nightly
          paths: dist
          audit: true
