# Rehearses on the real stores, with the role and the secrets that a run will have.
name: Doctor

on:
  workflow_dispatch:
    inputs:
      channel: &channel
        description: List of the channels whose folders are probed. All if empty.
        type: string
      config: &config
        description: The site file, as a path in the calling repository. PyTorch's site if empty.
        type: string
      bucket: &bucket
        description: The S3 bucket, in place of the site's. PyTorch's is pytorch.
        type: string
      r2-bucket: &r2-bucket
        description: The R2 bucket, in place of the site's. PyTorch's is pytorch-downloads.
        type: string
      no-r2: &no-r2
        description: Leave the mirror alone.
        type: boolean
        default: false
      public-url: &public-url
        description: Where users fetch from, in place of the site's URL, or the word none.
        type: string
      aws-role: &aws-role
        description: ARN of the role to assume through OIDC.
        type: string
      aws-region: &aws-region
        description: The bucket's region.
        type: string
        default: us-east-1
      environment: &environment
        description: The environment that grants the role and the R2 secrets.
        type: string
      backup-bucket: &backup-bucket
        description: The bucket for backups and run records. The wheels' own if empty.
        type: string
      backup-prefix: &backup-prefix
        description: The folder for backups and run records. wheelmend/ if empty.
        type: string
      r2-backup-bucket: &r2-backup-bucket
        description: The bucket for R2's backups. The wheels' own if empty.
        type: string
      r2-backup-prefix: &r2-backup-prefix
        description: The folder for R2's backups. wheelmend/ if empty.
        type: string
  workflow_call:
    inputs:
      channel: *channel
      config: *config
      bucket: *bucket
      r2-bucket: *r2-bucket
      no-r2: *no-r2
      public-url: *public-url
      aws-role: *aws-role
      aws-region: *aws-region
      environment: *environment
      backup-bucket: *backup-bucket
      backup-prefix: *backup-prefix
      r2-backup-bucket: *r2-backup-bucket
      r2-backup-prefix: *r2-backup-prefix
    secrets:
      R2_ACCOUNT_ID:
        required: false
      R2_ACCESS_KEY_ID:
        required: false
      R2_SECRET_ACCESS_KEY:
        required: false
      CLOUDFLARE_API_TOKEN:
        required: false
    outputs:
      result:
        description: What doctor prints with --json.
        value: ${{ jobs.doctor.outputs.result }}

permissions: {}

# The action reads these. An empty one leaves what the site file says.
env:
  WHEELMEND_CONFIG: ${{ inputs.config }}
  WHEELMEND_BUCKET: ${{ inputs.bucket }}
  WHEELMEND_R2_BUCKET: ${{ inputs.r2-bucket }}
  WHEELMEND_NO_R2: ${{ inputs.no-r2 }}
  WHEELMEND_PUBLIC_URL: ${{ inputs.public-url }}
  WHEELMEND_BACKUP_BUCKET: ${{ inputs.backup-bucket }}
  WHEELMEND_BACKUP_PREFIX: ${{ inputs.backup-prefix }}
  WHEELMEND_R2_BACKUP_BUCKET: ${{ inputs.r2-backup-bucket }}
  WHEELMEND_R2_BACKUP_PREFIX: ${{ inputs.r2-backup-prefix }}

jobs:
  doctor:
    name: Doctor
    runs-on: ubuntu-latest
    timeout-minutes: 15
    environment: ${{ inputs.environment }}
    permissions:
      contents: read
      id-token: write # for the AWS role
    env:
      R2_ACCOUNT_ID: ${{ secrets.R2_ACCOUNT_ID }}
      R2_ACCESS_KEY_ID: ${{ secrets.R2_ACCESS_KEY_ID }}
      R2_SECRET_ACCESS_KEY: ${{ secrets.R2_SECRET_ACCESS_KEY }}
      CLOUDFLARE_API_TOKEN: ${{ secrets.CLOUDFLARE_API_TOKEN }}
    outputs:
      result: ${{ steps.doctor.outputs.result }}
    steps:
      - name: Check out the caller, for its site file
        if: inputs.config != ''
        uses: actions/checkout@3d3c42e5aac5ba805825da76410c181273ba90b1 # v7.0.1
        with:
          persist-credentials: false
      - name: Check out wheelmend at this workflow's commit
        uses: actions/checkout@3d3c42e5aac5ba805825da76410c181273ba90b1 # v7.0.1
        with:
          repository: ${{ job.workflow_repository }}
          ref: ${{ job.workflow_sha }}
          path: .wheelmend
          persist-credentials: false
      - name: Assume the role
        if: inputs.aws-role != ''
        uses: aws-actions/configure-aws-credentials@e6de054238d6b7531b4efff3b6587d9aade6a06c # v6.2.3
        with:
          role-to-assume: ${{ inputs.aws-role }}
          aws-region: ${{ inputs.aws-region }}
          unset-current-credentials: true
      - name: Rehearse
        id: doctor
        uses: ./.wheelmend
        with:
          command: doctor
          channel: ${{ inputs.channel }}
