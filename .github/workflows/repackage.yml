# Carries out one run: plan, staging jobs, then one job that goes live.
# The run is a fix, unless a caller's input `command` makes it a promotion or a withdrawal.
name: Repackage wheels

on:
  workflow_dispatch:
    inputs:
      dry-run: &dry-run
        description: Show the changes and the new hashes, and write nothing.
        type: boolean
        default: true
      package: &package
        description: List of projects, each as NAME or NAME==VERSION. For a fix the site's default if empty, which is torch on PyTorch's.
        type: string
      version: &version
        description: The version of each project that is named without one. For a fix the site's default if empty, which is 2.13.0 on PyTorch's.
        type: string
      rocm: &rocm
        description: List of index folders, such as 7.2, cu130 or cpu, or the word all. If empty, all; but for a fix the site's default, which is rocm7.1 and rocm7.2 on PyTorch's.
        type: string
      python: &python
        description: List of interpreters, such as 3.12 or 3.14t. All that are found if empty.
        type: string
      channel: &channel
        description: One of the site's channels. PyTorch's has test, nightly and release, and test if empty.
        type: string
      selection: &selection
        description: A TOML file in the calling repository that selects the wheels, in place of rocm and python, and of package and version where it has them.
        type: string
      recipe: &recipe
        description: List of built-in names, or of TOML files in the calling repository. For a fix the site's default if empty, which is rocm-bare-names on PyTorch's.
        type: string
      build-tag: &build-tag
        description: Reissue beside the original under this build tag, so that lock files keep working.
        type: string
      overwrite-release: &overwrite-release
        description: Replace or remove wheels on the release channel, which breaks users' lock files. It also hides them from uv --exclude-newer with an earlier date, even after a rollback.
        type: boolean
        default: false
      accept-sha256: &accept-sha256
        description: List of hashes to trust although the published checksum differs.
        type: string
      smoke: &smoke
        description: Load the recipe's libraries from each fixed wheel before it can go live.
        type: boolean
        default: false
      max-parallel: &max-parallel
        description: How many staging jobs run at once.
        type: number
        default: 6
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
      approval-environment: &approval-environment
        description: An environment whose reviewers must approve between staging and going live.
        type: string
      dry-run-role: &dry-run-role
        description: ARN of a role for a dry run, assumed in no environment. It reads the public URL if empty.
        type: string
      test-infra-ref: &test-infra-ref
        description: The ref of pytorch/test-infra whose manage_v2.py is run.
        type: string
        default: main
  workflow_call:
    inputs:
      dry-run: *dry-run
      package: *package
      version: *version
      rocm: *rocm
      python: *python
      channel: *channel
      selection: *selection
      recipe: *recipe
      build-tag: *build-tag
      overwrite-release: *overwrite-release
      accept-sha256: *accept-sha256
      smoke: *smoke
      max-parallel: *max-parallel
      comment-on: *comment-on
      config: *config
      bucket: *bucket
      r2-bucket: *r2-bucket
      no-r2: *no-r2
      public-url: *public-url
      aws-role: *aws-role
      aws-region: *aws-region
      environment: *environment
      approval-environment: *approval-environment
      dry-run-role: *dry-run-role
      test-infra-ref: *test-infra-ref
      command:
        description: repackage, promote or withdraw. repackage if empty.
        type: string
      platform:
        description: List of patterns for platform tags, such as win*. All if empty.
        type: string
      exclude:
        description: List of patterns for the file names to leave out.
        type: string
      wheel:
        description: List of file names on the channel, in place of package and version.
        type: string
      from:
        description: For promote, the channel that has the wheels, in place of channel.
        type: string
      to:
        description: For promote, the channel that is to get them.
        type: string
      audit:
        description: For promote, refuse if the audit finds an error.
        type: boolean
        default: false
      check:
        description: For promote, refuse if the release would not install, or has lost a platform or a fix.
        type: boolean
        default: false
      like:
        description: For promote, the release to compare with. The one before if empty.
        type: string
      waive:
        description: With audit or check, list of findings to accept, each CHECK or CHECK:GLOB.
        type: string
      reason:
        description: For withdraw, what is wrong with the wheels.
        type: string
      remove:
        description: For withdraw, take the wheels away, with a backup, in place of a yank.
        type: boolean
        default: false
      sdists:
        description: For promote and withdraw, take the version's sdists too.
        type: boolean
        default: false
      backup-bucket:
        description: The bucket for backups and run records. The wheels' own if empty.
        type: string
      backup-prefix:
        description: The folder for backups and run records. wheelmend/ if empty.
        type: string
      r2-backup-bucket:
        description: The bucket for R2's backups. The wheels' own if empty.
        type: string
      r2-backup-prefix:
        description: The folder for R2's backups. wheelmend/ if empty.
        type: string
      cdn-wait:
        description: Seconds to wait for caches at the public URL. The pages' max-age plus 10 if empty.
        type: string
      sidecar-watch:
        description: Seconds to go on putting back deleted sidecars. If empty, 300 on PyTorch's bucket, which outlasts its lambda's retries, and elsewhere 0.
        type: string
      indexer-wait:
        description: The most seconds to wait for the hourly indexer. 1800 if empty.
        type: string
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
        description: The run's id. Empty after a dry run.
        value: ${{ jobs.plan.outputs.run }}
      wheels:
        description: JSON list with each wheel's filename, key, status, old_sha256 and sha256.
        value: ${{ inputs.dry-run && jobs.dry-run.outputs.wheels || jobs.publish.outputs.wheels }}

permissions: {}

# Runs on a channel take turns, since each ends with the indexer. A dry run waits for none.
# A promotion queues for the channel that it writes to.
# A site file has one queue, since an empty channel may stand for any of its channels.
concurrency:
  group: wheelmend-${{ inputs.config && format('site-{0}', inputs.config) || inputs.to || inputs.channel || 'test' }}${{ inputs.dry-run && format('-dry-run-{0}', github.run_id) || '' }}
  cancel-in-progress: false
  queue: max # Else a third run would cancel the second.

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
  # With a site file, only wheelmend knows what an empty input stands for.
  COMMENT_KEY: >-
    ${{ (inputs.selection || inputs.wheel || inputs.to || inputs.reason)
    && format('{0}-{1}-{2}-{3}-{4}', inputs.config, inputs.command, inputs.to || inputs.channel, inputs.selection || inputs.wheel || inputs.package, inputs.version)
    || inputs.config
    && format('{0}-{1}-{2}-{3}', inputs.config, inputs.package, inputs.version, inputs.channel)
    || format('{0}-{1}-{2}', inputs.package || 'torch', inputs.version || '2.13.0', inputs.channel || 'test') }}

jobs:
  # In no environment, so that it waits for no approval.
  dry-run:
    name: Dry run
    if: inputs.dry-run
    runs-on: ubuntu-latest
    timeout-minutes: 60
    permissions:
      contents: read
      id-token: write # for the AWS role
      issues: write # for the comment
      pull-requests: write # for the comment
    env: &r2-secrets
      R2_ACCOUNT_ID: ${{ secrets.R2_ACCOUNT_ID }}
      R2_ACCESS_KEY_ID: ${{ secrets.R2_ACCESS_KEY_ID }}
      R2_SECRET_ACCESS_KEY: ${{ secrets.R2_SECRET_ACCESS_KEY }}
    outputs:
      wheels: ${{ steps.dry-run.outputs.wheels }}
    steps:
      - &check-out-caller
        name: Check out the caller, for its recipes, selection and site file
        uses: actions/checkout@3d3c42e5aac5ba805825da76410c181273ba90b1 # v7.0.1
        with:
          persist-credentials: false
      - &check-out-wheelmend
        name: Check out wheelmend at this workflow's commit
        uses: actions/checkout@3d3c42e5aac5ba805825da76410c181273ba90b1 # v7.0.1
        with:
          repository: ${{ job.workflow_repository }}
          ref: ${{ job.workflow_sha }}
          path: .wheelmend
          persist-credentials: false
      - name: Assume the role for dry runs
        if: inputs.dry-run-role != ''
        uses: aws-actions/configure-aws-credentials@e6de054238d6b7531b4efff3b6587d9aade6a06c # v6.2.3
        with:
          role-to-assume: ${{ inputs.dry-run-role }}
          aws-region: ${{ inputs.aws-region }}
          unset-current-credentials: true
      - name: Work out the changes
        id: dry-run
        uses: ./.wheelmend
        with:
          command: ${{ inputs.command || 'repackage' }}
          dry-run: true
          package: ${{ inputs.package }}
          version: ${{ inputs.version }}
          rocm: ${{ inputs.rocm }}
          python: ${{ inputs.python }}
          channel: ${{ inputs.channel }}
          selection: ${{ inputs.selection }}
          platform: ${{ inputs.platform }}
          exclude: ${{ inputs.exclude }}
          wheel: ${{ inputs.wheel }}
          from: ${{ inputs.from }}
          to: ${{ inputs.to }}
          audit: ${{ inputs.audit }}
          check: ${{ inputs.check }}
          like: ${{ inputs.like }}
          waive: ${{ inputs.waive }}
          reason: ${{ inputs.reason }}
          remove: ${{ inputs.remove }}
          sdists: ${{ inputs.sdists }}
          recipe: ${{ inputs.recipe }}
          build-tag: ${{ inputs.build-tag }}
          overwrite-release: ${{ inputs.overwrite-release }}
          accept-sha256: ${{ inputs.accept-sha256 }}
          smoke: ${{ inputs.smoke }}
          comment-on: ${{ inputs.comment-on }}
          comment-key: ${{ env.COMMENT_KEY }}-dry-run

  plan:
    name: Plan
    if: ${{ !inputs.dry-run }}
    runs-on: ubuntu-latest
    timeout-minutes: 60
    environment: ${{ inputs.environment }}
    permissions:
      contents: read
      id-token: write # for the AWS role
      issues: write # for the comment
      pull-requests: write # for the comment
    env: *r2-secrets
    outputs:
      run: ${{ steps.plan.outputs.run }}
      matrix: ${{ steps.plan.outputs.matrix }}
      matrix-size: ${{ steps.plan.outputs.matrix-size }}
      indexer-prefix: ${{ steps.plan.outputs.indexer-prefix }}
      indexer-r2-bucket: ${{ steps.plan.outputs.indexer-r2-bucket }}
      indexer-skip-reason: ${{ steps.plan.outputs.indexer-skip-reason }}
    steps:
      - *check-out-caller
      - *check-out-wheelmend
      - &assume-role
        name: Assume the role
        if: inputs.aws-role != ''
        uses: aws-actions/configure-aws-credentials@e6de054238d6b7531b4efff3b6587d9aade6a06c # v6.2.3
        with: &role
          role-to-assume: ${{ inputs.aws-role }}
          aws-region: ${{ inputs.aws-region }}
          unset-current-credentials: true
      - name: Find the wheels and record the run
        id: plan
        uses: ./.wheelmend
        with:
          command: ${{ (inputs.command || 'repackage') == 'repackage' && 'plan' || inputs.command }}
          save: true
          package: ${{ inputs.package }}
          version: ${{ inputs.version }}
          rocm: ${{ inputs.rocm }}
          python: ${{ inputs.python }}
          channel: ${{ inputs.channel }}
          selection: ${{ inputs.selection }}
          platform: ${{ inputs.platform }}
          exclude: ${{ inputs.exclude }}
          wheel: ${{ inputs.wheel }}
          from: ${{ inputs.from }}
          to: ${{ inputs.to }}
          audit: ${{ inputs.audit }}
          check: ${{ inputs.check }}
          like: ${{ inputs.like }}
          waive: ${{ inputs.waive }}
          reason: ${{ inputs.reason }}
          remove: ${{ inputs.remove }}
          sdists: ${{ inputs.sdists }}
          recipe: ${{ inputs.recipe }}
          build-tag: ${{ inputs.build-tag }}
          overwrite-release: ${{ inputs.overwrite-release }}
          accept-sha256: ${{ inputs.accept-sha256 }}
          comment-on: ${{ inputs.comment-on }}
          comment-key: ${{ env.COMMENT_KEY }}

  stage:
    name: Stage ${{ matrix.name }}
    needs: plan
    if: needs.plan.outputs.matrix-size > 0
    runs-on: ubuntu-latest
    timeout-minutes: 60
    environment: ${{ inputs.environment }}
    permissions:
      contents: read
      id-token: write # for the AWS role
    strategy:
      fail-fast: false
      max-parallel: ${{ fromJSON(inputs.max-parallel) }}
      matrix: ${{ fromJSON(needs.plan.outputs.matrix) }}
    env: *r2-secrets
    steps:
      - &check-out-site-file
        name: Check out the caller, for its site file
        if: inputs.config != ''
        uses: actions/checkout@3d3c42e5aac5ba805825da76410c181273ba90b1 # v7.0.1
        with:
          persist-credentials: false
      - *check-out-wheelmend
      - *assume-role
      - name: Back up the wheels and stage the new ones
        uses: ./.wheelmend
        with:
          command: stage
          run: ${{ needs.plan.outputs.run }}
          wheel: ${{ matrix.wheel }}
          smoke: ${{ inputs.smoke }}
          github-token: ""

  # A job of its own, so that the Stage jobs, which may run a wheel's code, hold no token.
  stage-failed:
    name: Report the failed staging
    needs: [plan, stage]
    if: ${{ !cancelled() && needs.stage.result == 'failure' && inputs.comment-on != '' }}
    runs-on: ubuntu-latest
    timeout-minutes: 10
    environment: ${{ inputs.environment }}
    permissions:
      contents: read
      id-token: write # for the AWS role
      issues: write # for the comment
      pull-requests: write # for the comment
    env: *r2-secrets
    steps:
      - *check-out-site-file
      - *check-out-wheelmend
      - *assume-role
      - name: Show which wheels are staged
        if: ${{ !cancelled() }}
        uses: ./.wheelmend
        with:
          command: runs
          run: ${{ needs.plan.outputs.run }}
          comment-on: ${{ inputs.comment-on }}
          comment-key: ${{ env.COMMENT_KEY }}
          note: A Stage job failed, so nothing went live. Read its summary, then use "Re-run failed jobs".

  approve:
    name: Approve going live
    needs: [plan, stage]
    if: >-
      !cancelled() && inputs.approval-environment != '' && needs.plan.result == 'success'
      && (needs.stage.result == 'success' || needs.plan.outputs.matrix-size == '0')
    runs-on: ubuntu-latest
    timeout-minutes: 5
    environment: ${{ inputs.approval-environment }}
    steps:
      - run: echo "Approved."

  # Also with nothing to stage, since the index may be stale.
  publish:
    name: Go live
    needs: [plan, stage, approve]
    if: >-
      !cancelled() && needs.plan.result == 'success'
      && (needs.stage.result == 'success' || needs.plan.outputs.matrix-size == '0')
      && (needs.approve.result == 'success' || inputs.approval-environment == '')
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
      # manage_v2.py leaves R2 alone only if it has no credentials for it.
      R2_ACCOUNT_ID: ${{ !inputs.no-r2 && secrets.R2_ACCOUNT_ID || '' }}
      R2_ACCESS_KEY_ID: ${{ !inputs.no-r2 && secrets.R2_ACCESS_KEY_ID || '' }}
      R2_SECRET_ACCESS_KEY: ${{ !inputs.no-r2 && secrets.R2_SECRET_ACCESS_KEY || '' }}
      CLOUDFLARE_API_TOKEN: ${{ secrets.CLOUDFLARE_API_TOKEN }}
    outputs:
      wheels: ${{ steps.commit.outputs.wheels }}
    steps:
      - *check-out-site-file
      - *check-out-wheelmend

      # Before the commit, so that a wrong ref stops the job while nothing is live.
      - name: Check out pytorch/test-infra
        if: needs.plan.outputs.indexer-prefix != ''
        uses: actions/checkout@3d3c42e5aac5ba805825da76410c181273ba90b1 # v7.0.1
        with:
          repository: pytorch/test-infra
          ref: ${{ inputs.test-infra-ref }}
          path: .test-infra
          sparse-checkout: s3_management
          persist-credentials: false
      - name: Set up Python for manage_v2.py
        if: needs.plan.outputs.indexer-prefix != ''
        uses: actions/setup-python@5fda3b95a4ea91299a34e894583c3862153e4b97 # v7.0.0
        with:
          python-version: "3.11"
      - name: Install the requirements of manage_v2.py
        if: needs.plan.outputs.indexer-prefix != ''
        run: |
          python -m venv "$RUNNER_TEMP/manage_v2"
          "$RUNNER_TEMP/manage_v2/bin/pip" install -r .test-infra/s3_management/requirements.txt

      - *assume-role
      - name: Commit
        id: commit
        uses: ./.wheelmend
        with:
          command: commit
          run: ${{ needs.plan.outputs.run }}
          sidecar-watch: ${{ needs.plan.outputs.indexer-prefix == '' && inputs.sidecar-watch || '' }}
          comment-on: ${{ inputs.comment-on }}
          comment-key: ${{ env.COMMENT_KEY }}
          summary: false
      # Also after a failed purge, which fails the commit although the wheels are live.
      - name: Wait for the hourly indexer, and watch the sidecars
        id: wait
        if: ${{ !cancelled() && steps.commit.outputs.committed-at != '' && needs.plan.outputs.indexer-prefix != '' }}
        uses: ./.wheelmend
        with:
          command: wait-for-indexer
          committed-at: ${{ steps.commit.outputs.committed-at }}
          indexer-wait: ${{ inputs.indexer-wait }}
          run: ${{ needs.plan.outputs.run }}
          sidecar-watch: ${{ inputs.sidecar-watch || '300' }}
          summary: false
      - name: Renew the credentials
        if: inputs.aws-role != ''
        uses: aws-actions/configure-aws-credentials@e6de054238d6b7531b4efff3b6587d9aade6a06c # v6.2.3
        with: *role
      - name: Restore missing sidecars
        uses: ./.wheelmend
        with: &refresh
          command: refresh
          run: ${{ needs.plan.outputs.run }}
          summary: false
      - name: Run manage_v2.py
        id: manage-v2
        if: needs.plan.outputs.indexer-prefix != ''
        timeout-minutes: 60
        env:
          PREFIX: ${{ needs.plan.outputs.indexer-prefix }}
          R2_BUCKET_NAME: ${{ needs.plan.outputs.indexer-r2-bucket }}
        run: |
          "$RUNNER_TEMP/manage_v2/bin/python" .test-infra/s3_management/manage_v2.py "$PREFIX"

      # The wheels are live, so these three run even if a step since the commit has failed.
      - name: Renew the credentials again
        if: ${{ !cancelled() && steps.commit.outputs.committed-at != '' && inputs.aws-role != '' }}
        uses: aws-actions/configure-aws-credentials@e6de054238d6b7531b4efff3b6587d9aade6a06c # v6.2.3
        with: *role
      - name: Refresh stale links
        if: ${{ !cancelled() && steps.commit.outputs.committed-at != '' }}
        uses: ./.wheelmend
        with: *refresh
      - name: Verify
        if: ${{ !cancelled() && steps.commit.outputs.committed-at != '' }}
        uses: ./.wheelmend
        with:
          command: verify
          refresh: true
          run: ${{ needs.plan.outputs.run }}
          cdn-wait: ${{ inputs.cdn-wait }}
          comment-on: ${{ inputs.comment-on }}
          comment-key: ${{ env.COMMENT_KEY }}
          note: |
            ${{ needs.plan.outputs.indexer-skip-reason || format('manage_v2.py {0} at {1}: {2}.', needs.plan.outputs.indexer-prefix, inputs.test-infra-ref, steps.manage-v2.outcome) }}
            ${{ steps.wait.outputs.warnings }}
