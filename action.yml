name: wheelmend
description: Fix published Python wheels in place, provably and reversibly
branding:
  icon: package
  color: orange

# An empty input leaves the command's own default. `make docs` writes docs/reference.md from this file.
inputs:
  command:
    description: repackage, plan, stage, commit, refresh, verify, publish, index, promote, withdraw, check, runs, rollback, abort, prune, audit, diff, reproduce, status, doctor or wait-for-indexer.
    required: true
  package:
    description: List of projects, each as NAME or NAME==VERSION, or for withdraw with a range. The site's default if empty.
  version:
    description: The version of each project that is named without one. The site's default if empty.
  variant:
    description: List of index folders, such as cpu or cu130, or the word all. The site's default if empty.
  rocm:
    description: Another name for variant. A bare number such as 7.2 is a ROCm version.
  python:
    description: List of interpreters, such as 3.12 or 3.14t. All that are found if empty.
  channel:
    description: A channel of the site, such as test, nightly or release. The site's default if empty.
  wheel:
    description: List of wheels, each a path, a URL or a file name on the channel.
  platform:
    description: List of patterns for platform tags, such as win* or manylinux*_aarch64. All if empty.
  exclude:
    description: List of patterns for the file names to leave out.
  selection:
    description: A TOML file that selects the wheels, in place of variant, python, platform and wheel, and of package and version where it has them.
  paths:
    description: List of wheels, sdists, their folders or s3://BUCKET/PREFIX, to publish. A path with a space needs a line of its own.
  from-index:
    description: The URL of another index, on which to make the selection.
  links-only:
    description: true lists that index's files, and copies none.
  replace:
    description: true lets publish give other bytes a name that is in use.
  from:
    description: The channel to promote from.
  to:
    description: The channel to promote to.
  audit:
    description: true refuses to promote or publish if the audit finds an error.
  check:
    description: true refuses to promote or publish if the release would not install, or has lost a platform or a fix.
  like:
    description: The release to compare with, for completeness. The one before if empty.
  no-resolve:
    description: true does not ask uv whether the releases install.
  cache-dir:
    description: A folder in which check and index remember sound files, for the next time.
  no-cache:
    description: true makes check or index read every file anew, and remember nothing.
  cascade:
    description: true also undoes the later runs that built on the one that is rolled back.
  reason:
    description: Why the wheels are withdrawn. Installers show it for a yank.
  remove:
    description: true takes the wheels away, with a backup, in place of a yank.
  sdists:
    description: true takes the version's sdists too.
  recipe:
    description: List of built-in names or TOML files. A path with a space needs a line of its own.
  dry-run:
    description: true writes nothing. A command that can't honour it fails.
  fix:
    description: true mends the findings that need no new wheel, as one run.
  strict:
    description: true refuses unless every part of every fix applies, or is applied already.
  build-tag:
    description: Reissue beside the original under this build tag, so that lock files keep working.
  overwrite-release:
    description: true replaces or removes wheels on an immutable channel, which breaks users' lock files. It also hides them from uv --exclude-newer with an earlier date, even after a rollback.
  accept-sha256:
    description: List of hashes to trust although the published checksum differs.
  smoke:
    description: true loads the recipe's libraries from the fixed wheel before it can go live.
  rehash:
    description: true reads the live wheels in full to check their hashes.
  cdn-wait:
    description: Seconds to wait for caches at the public URL. The pages' max-age plus 10 if empty.
  sidecar-watch:
    description: Seconds to go on putting back sidecars that something deletes. 0 if empty.
  refresh:
    description: true makes verify refresh first, and put back a sidecar that is deleted during the check.
  output-dir:
    description: Write the fixed wheels to this folder or s3://BUCKET/PREFIX, and publish nothing.
  verbose:
    description: true logs each request, with its timing.
  work-dir:
    description: Scratch space.
  save:
    description: true records the plan as a run, for other jobs to carry on.
  run:
    description: A recorded run's id, a unique part of it, or the word last.
  limit:
    description: How many runs to list, or 0 for all. 50 if empty.
  older-than:
    description: For prune, delete the backups of ended runs that began this many days ago or more. For withdraw, select the versions whose files are all older than this many days.
  keep-last:
    description: For withdraw, select all versions but each variant's newest so many.
  waive:
    description: List of findings to accept, each CHECK or CHECK:GLOB.
  for-pypi:
    description: true also reports what PyPI would refuse.
  save-recipe:
    description: A folder for one recipe file a wheel, with every cure that the audit knows.
  old:
    description: The wheel to compare from.
  new:
    description: The wheel to compare to.
  url:
    description: The link of the wheel to reproduce.
  original:
    description: A copy of that wheel's source, where the source is not public.
  branch:
    description: The branch in which to look for each recipe's upstream pull request.
  config:
    description: The site file, as a path in the calling repository. PyTorch's site if empty.
  bucket:
    description: The S3 bucket, in place of the site's. PyTorch's is pytorch.
  r2-bucket:
    description: The R2 bucket, in place of the site's. PyTorch's is pytorch-downloads.
  no-r2:
    description: Leave the mirror alone.
  public-url:
    description: Where users fetch from, in place of the site's URL, or the word none.
  backup-bucket:
    description: The bucket for backups and run records. The wheels' own if empty.
  backup-prefix:
    description: The folder for backups and run records. wheelmend/ if empty.
  r2-backup-bucket:
    description: The bucket for R2's backups. The wheels' own if empty.
  r2-backup-prefix:
    description: The folder for R2's backups. wheelmend/ if empty.
  committed-at:
    description: Wait for the indexer runs that began before this time. Now if empty.
  indexer-wait:
    description: The most seconds to wait for them. 1800 if empty.
  github-token:
    description: For the comment, the indexer wait and upstream pull requests. The job's own by default.
    default: ${{ github.token }}
  comment-on:
    description: The issue or pull request that gets the summary, as a number, owner/repo#number or a URL.
  comment-key:
    description: Names the comment, to keep more than one on an issue.
  issue:
    description: For check only, the title of an issue to keep up to date with the findings, and to close when there are none.
  summary:
    description: false writes a job summary only on failure.
  note:
    description: Plain text to add to the summary and the comment.
  result-file:
    description: Also write the result, as JSON, to this file.

outputs:
  run:
    description: The run's id. Empty if none was recorded.
  state:
    description: The run's state, such as planned or committed.
  wheels:
    description: JSON list with each wheel's filename, key, status, old_sha256 and sha256. Empty past 450,000 characters.
  undo:
    description: The command that undoes the run.
  matrix:
    description: From a plan, a job matrix with the name, wheel, variant and python of each staging job. Where a job has several wheels, the last three are lists.
  matrix-size:
    description: From a plan, the number of jobs in it. GitHub refuses a matrix of 0.
  committed-at:
    description: A time just after the wheels went live.
  indexer-prefix:
    description: The argument for manage_v2.py, such as whl/test. Empty if it is to be skipped.
  indexer-r2-bucket:
    description: The R2_BUCKET_NAME for manage_v2.py.
  indexer-skip-reason:
    description: Why manage_v2.py is to be skipped.
  warnings:
    description: The command's warnings, one a line.
  result:
    description: What the command prints with --json. Empty past 300,000 characters.
  exit-status:
    description: The command's exit status.

runs:
  using: docker
  image: Dockerfile
