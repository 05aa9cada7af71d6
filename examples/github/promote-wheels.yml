# For .github/workflows/ of pytorch/test-infra, in place of release-download-pytorch-org.yml.
# Placeholders: OWNER is where wheelmend lives, and the forty zeros are the commit to pin.
name: Promote wheels from test to release

on:
  workflow_dispatch:
    inputs:
      dry-run:
        description: Say what would happen, and write nothing.
        type: boolean
        default: true
      package:
        description: Projects, with spaces between them. release/release_versions.sh has their versions.
        type: string
        default: torch torchvision torchaudio triton triton_rocm triton_xpu
      variant:
        description: Index folders, such as cu130 or rocm7.2. All if empty.
        type: string
      check:
        description: Refuse if the release would not install, or has lost a platform or a fix.
        type: boolean
        default: true
      audit:
        description: Refuse if the audit finds an error. It reads every wheel.
        type: boolean
        default: true
      waive:
        description: Findings of those two to accept, each CHECK or CHECK:GLOB.
        type: string
        # A test program in torch's CPU wheel can't find libtorch.so. No user runs it.
        default: missing-library:torch/bin/test_shim
      like:
        description: The release to compare with. The one before if empty.
        type: string
      comment-on:
        description: The tracking issue in this repository.
        type: string

permissions: {}

# No concurrency group here: the called workflow has one, and the same group twice deadlocks.
jobs:
  versions:
    name: Look up the versions
    runs-on: ubuntu-latest
    timeout-minutes: 5
    permissions:
      contents: read
    outputs:
      pins: ${{ steps.versions.outputs.pins }}
    steps:
      - uses: actions/checkout@3d3c42e5aac5ba805825da76410c181273ba90b1 # v7.0.1
        with:
          persist-credentials: false
      - id: versions
        shell: bash
        env:
          PROJECTS: ${{ inputs.package }}
        run: |
          # shellcheck source=/dev/null
          source release/release_versions.sh
          if [[ $PROJECTS == *[=.]* ]]; then
            echo "::error::Name the projects without versions: release_versions.sh has those."
            exit 2
          fi
          pins=""
          for project in $(tr -cs 'A-Za-z0-9_-' ' ' <<< "$PROJECTS"); do
            variable="$(tr 'a-z-' 'A-Z_' <<< "$project")_VERSION"
            case $variable in
              TORCH_VERSION) variable=PYTORCH_VERSION ;;
              *TRITON_*) variable=TRITON_VERSION ;; # Its builds for ROCm and XPU share it.
            esac
            pins+=" $project==${!variable:?release_versions.sh has no $variable}"
          done
          echo "pins=$pins" >> "$GITHUB_OUTPUT"

  promote:
    name: Promote
    needs: versions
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
      command: promote
      from: test
      to: release
      package: ${{ needs.versions.outputs.pins }}
      # Its test builds with a date in their label are not for release.
      exclude: ${{ contains(inputs.package, 'flash') && 'flash_attn_3-*+*' || '' }}
      rocm: ${{ inputs.variant }}
      check: ${{ inputs.check }}
      audit: ${{ inputs.audit }}
      waive: ${{ (inputs.check || inputs.audit) && inputs.waive || '' }}
      like: ${{ inputs.like }}
      comment-on: ${{ inputs.comment-on }}
      # The role for promotions. It needs all of examples/iam-policy.json.
      aws-role: arn:aws:iam::749337293305:role/gha_workflow_promote_wheels
      environment: promote-env
      # For an approval between staging and going live, add approval-environment.
      test-infra-ref: ${{ github.sha }}
