# Checks a channel, and keeps one issue up to date with the findings. It never fixes.
name: Check a channel

on:
  workflow_dispatch:
    inputs:
      channel: &channel
        description: The channel to check. The site's default if empty.
        type: string
      package: &package
        description: List of projects, each as NAME or NAME==VERSION. All if empty.
        type: string
      rocm: &rocm
        description: List of index folders, such as 7.2, cu130 or cpu. All if empty.
        type: string
      waive: &waive
        description: List of findings to accept, each CHECK or CHECK:GLOB.
        type: string
      rehash: &rehash
        description: Also read every wheel in full.
        type: boolean
        default: false
      session-seconds: &session-seconds
        description: How long the role's session lasts, and so the check. For more than an hour, raise the role's own limit too.
        type: number
        default: 3600
      issue: &issue
        description: The issue's title. It names the channel and the selection if empty.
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
      package: *package
      rocm: *rocm
      waive: *waive
      rehash: *rehash
      session-seconds: *session-seconds
      issue: *issue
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
    outputs:
      result:
        description: What the command prints with --json.
        value: ${{ jobs.check.outputs.result }}

permissions: {}

# Two checks of one thing at once could each open an issue.
concurrency:
  group: wheelmend-check-${{ inputs.config }}-${{ inputs.bucket }}-${{ inputs.channel }}-${{ inputs.package }}-${{ inputs.rocm }}
  cancel-in-progress: false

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
  check:
    name: Check
    runs-on: ubuntu-latest
    timeout-minutes: 360
    environment: ${{ inputs.environment }}
    permissions:
      contents: read
      id-token: write # for the AWS role
      issues: write # for the findings
    env:
      R2_ACCOUNT_ID: ${{ secrets.R2_ACCOUNT_ID }}
      R2_ACCESS_KEY_ID: ${{ secrets.R2_ACCESS_KEY_ID }}
      R2_SECRET_ACCESS_KEY: ${{ secrets.R2_SECRET_ACCESS_KEY }}
    outputs:
      result: ${{ steps.check.outputs.result }}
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
          role-duration-seconds: ${{ inputs.session-seconds }}
      - name: Fetch what earlier checks found sound
        uses: actions/cache/restore@27d5ce7f107fe9357f9df03efb73ab90386fccae # v5.0.5
        with:
          path: .wheelmend-cache
          key: wheelmend-check-${{ inputs.channel }}-${{ github.run_id }}-${{ github.run_attempt }}
          restore-keys: wheelmend-check-${{ inputs.channel }}-
      - name: Check, and update the issue
        id: check
        uses: ./.wheelmend
        with:
          command: check
          channel: ${{ inputs.channel }}
          package: ${{ inputs.package }}
          rocm: ${{ inputs.rocm }}
          waive: ${{ inputs.waive }}
          rehash: ${{ inputs.rehash }}
          cache-dir: .wheelmend-cache
          issue: ${{ inputs.issue || format('Index findings on the {0} channel {1} {2} {3} {4}', inputs.channel || 'default', inputs.package, inputs.rocm, inputs.bucket, inputs.config) }}
      - name: Keep that for the next check, also after findings
        if: ${{ !cancelled() }}
        uses: actions/cache/save@27d5ce7f107fe9357f9df03efb73ab90386fccae # v5.0.5
        with:
          path: .wheelmend-cache
          key: wheelmend-check-${{ inputs.channel }}-${{ github.run_id }}-${{ github.run_attempt }}
