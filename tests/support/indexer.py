"""Runs PyTorch's real manage_v2.py, from the checkout that WHEELMEND_TEST_INFRA names."""

import os
import subprocess
import sys
from pathlib import Path

TEST_INFRA = os.environ.get("WHEELMEND_TEST_INFRA")
# An environment with the script's own pins, where there is one.
PYTHON = os.environ.get("WHEELMEND_TEST_INFRA_PYTHON", sys.executable)

# The script spells ChecksumMode in a way that only AWS accepts, and its R2 endpoint is fixed.
SITECUSTOMIZE = """\
import os
try:
    import botocore.client, botocore.session
except ImportError:
    pass
else:
    call = botocore.client.BaseClient._make_api_call
    create = botocore.session.Session.create_client

    def make_api_call(self, operation, arguments):
        if "ChecksumMode" in arguments:
            arguments = {**arguments, "ChecksumMode": arguments["ChecksumMode"].upper()}
        return call(self, operation, arguments)

    def create_client(self, *args, **options):
        if "r2.cloudflarestorage.com" in (options.get("endpoint_url") or ""):
            options["endpoint_url"] = os.environ["LOOPBACK_R2_URL"]
        return create(self, *args, **options)

    botocore.client.BaseClient._make_api_call = make_api_call
    botocore.session.Session.create_client = create_client
"""


def shim_environment(release, folder):
    """What makes the script talk to the release's server and to nothing else."""
    Path(folder).mkdir(parents=True, exist_ok=True)
    Path(folder, "sitecustomize.py").write_text(SITECUSTOMIZE)
    return release.environment() | {
        "PYTHONPATH": str(folder),
        "LOOPBACK_R2_URL": release.server.url,
        "R2_ACCOUNT_ID": "loopback",
    }


def manage_v2_command(release):
    return [PYTHON, Path(TEST_INFRA, "s3_management/manage_v2.py").resolve(), release.channel]


def run_manage_v2(release, folder):
    environment = os.environ | shim_environment(release, folder)
    done = subprocess.run(
        manage_v2_command(release), env=environment, cwd=folder, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stdout + done.stderr
