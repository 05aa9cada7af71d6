# Lists, rolls back, aborts or prunes the runs that repackage.yml recorded.
name: Manage runs

on:
  workflow_dispatch:
    inputs:
      command:
        description: runs, rollback, abort or prune.
        type: choice
        options: [runs, rollback, abort, prune]
        required: true
      dry-run: &dry-run
        description: Say what would happen, and write nothing.
        type: boolean
        default: true
      run: &run
        description: The run to roll back or abort.
        type: string
      wheel: &wheel
        description: List of file names to roll back. All of the run if empty.
        type: string
      cascade: &cascade
        description: Also roll back the later runs that built on this one.
        type: boolean
        default: false
      package: &package
        description: For runs, a project or NAME==VERSION whose history to show.
        type: string
      older-than: &older-than
        description: Prune the backups of ended runs that began this many days ago or more.
        type: string
      limit: &limit
        description: How many runs to list, or 0 for all. 50 if empty.
        type: string
      comment-on: &comment-on
        description: The issue or pull request that gets the summary, as a number or a URL.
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
      cdn-wait: &cdn-wait
        description: Seconds to wait for caches at the public URL. The pages' max-age plus 10 if empty.
        type: string
      sidecar-watch: &sidecar-watch
        description: Seconds to go on putting back deleted sidecars. If empty, 300 on PyTorch's bucket, which outlasts its lambda's retries, and elsewhere 0.
        type: string
      indexer-wait: &indexer-wait
        description: The most seconds to wait for the hourly indexer. 1800 if empty.
        type: string
  workflow_call:
    inputs:
      command:
        description: runs, rollback, abort or prune.
        type: string
        required: true
      dry-run: *dry-run
      run: *run
      wheel: *wheel
      cascade: *cascade
      package: *package
      older-than: *older-than
      limit: *limit
      comment-on: *comment-on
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
      cdn-wait: *cdn-wait
      sidecar-watch: *sidecar-watch
      indexer-wait: *indexer-wait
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
      run:
        description: The id of the rollback's own run, or of the run that was aborted.
        value: ${{ jobs.manage.outputs.run }}
      result:
        description: What the command prints with --json.
        value: ${{ jobs.manage.outputs.result }}

permissions: {}

# Not the channel's group: an undo must not queue behind a run that waits for its approval.
concurrency:
  group: wheelmend-runs-${{ !inputs.dry-run && inputs.run || github.run_id }}
  cancel-in-progress: false

# Every step of the action reads these. An empty one leaves what the site file says.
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
  COMMENT_KEY: ${{ inputs.config && format('{0}-', inputs.config) || '' }}${{ inputs.command }}-${{ inputs.run }}

jobs:
  manage:
    name: ${{ inputs.command }}
    runs-on: ubuntu-latest
    timeout-minutes: 180
    environment: ${{ inputs.environment }}
    permissions:
      actions: read # to see the hourly indexer's runs
      contents: read
      id-token: write # for the AWS role
      issues: write # for the comment
      pull-requests: write # for the comment
    env:
      R2_ACCOUNT_ID: ${{ secrets.R2_ACCOUNT_ID }}
      R2_ACCESS_KEY_ID: ${{ secrets.R2_ACCESS_KEY_ID }}
      R2_SECRET_ACCESS_KEY: ${{ secrets.R2_SECRET_ACCESS_KEY }}
      CLOUDFLARE_API_TOKEN: ${{ secrets.CLOUDFLARE_API_TOKEN }}
    outputs:
      run: ${{ steps.command.outputs.run }}
      result: ${{ steps.command.outputs.result }}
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
        with: &role
          role-to-assume: ${{ inputs.aws-role }}
          aws-region: ${{ inputs.aws-region }}
          unset-current-credentials: true
      - name: Run the command
        id: command
        uses: ./.wheelmend
        with:
          command: ${{ inputs.command }}
          dry-run: ${{ inputs.dry-run }}
          run: ${{ inputs.run }}
          wheel: ${{ inputs.wheel }}
          cascade: ${{ inputs.cascade }}
          package: ${{ inputs.package }}
          older-than: ${{ inputs.older-than }}
          limit: ${{ inputs.limit }}
          cdn-wait: ${{ inputs.command == 'rollback' && inputs.cdn-wait || '' }}
          comment-on: ${{ inputs.comment-on }}
          comment-key: ${{ env.COMMENT_KEY }}

      - name: Watch the sidecars, on a site with no indexer to wait for
        if: ${{ !cancelled() && steps.command.outputs.committed-at != '' && steps.command.outputs.indexer-prefix == '' && inputs.sidecar-watch != '' }}
        uses: ./.wheelmend
        with:
          command: refresh
          run: ${{ steps.command.outputs.run }}
          sidecar-watch: ${{ inputs.sidecar-watch }}
          summary: false

      # After a rollback too, the hourly indexer can write the wrong hashes back.
      - name: Wait for the hourly indexer, and watch the sidecars
        id: wait
        if: ${{ !cancelled() && steps.command.outputs.committed-at != '' && steps.command.outputs.indexer-prefix != '' }}
        uses: ./.wheelmend
        with:
          command: wait-for-indexer
          committed-at: ${{ steps.command.outputs.committed-at }}
          indexer-wait: ${{ inputs.indexer-wait }}
          run: ${{ steps.command.outputs.run }}
          sidecar-watch: ${{ inputs.sidecar-watch || '300' }}
          summary: false
      - name: Renew the credentials
        if: ${{ !cancelled() && steps.wait.outcome == 'success' && inputs.aws-role != '' }}
        uses: aws-actions/configure-aws-credentials@e6de054238d6b7531b4efff3b6587d9aade6a06c # v6.2.3
        with: *role
      - name: Refresh stale links
        if: ${{ !cancelled() && steps.wait.outcome == 'success' }}
        uses: ./.wheelmend
        with:
          command: refresh
          run: ${{ steps.command.outputs.run }}
          summary: false
      - name: Verify
        if: ${{ !cancelled() && steps.wait.outcome == 'success' }}
        uses: ./.wheelmend
        with:
          command: verify
          refresh: true
          run: ${{ steps.command.outputs.run }}
          cdn-wait: ${{ inputs.cdn-wait }}
          comment-on: ${{ inputs.comment-on }}
          comment-key: ${{ env.COMMENT_KEY }}
          note: ${{ steps.wait.outputs.warnings }}
