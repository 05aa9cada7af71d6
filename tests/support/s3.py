"""A local S3 server: MinIO where it is on PATH, else moto. WHEELMEND_TEST_SERVER chooses one."""

import os
import secrets
import shutil
import socket
import subprocess
import sys
import tempfile
import time
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import boto3
from botocore.config import Config
from botocore.exceptions import BotoCoreError, ClientError

from tests.support.programs import LOOPBACK_ONLY

_CHOSEN = os.environ.get("WHEELMEND_TEST_SERVER") or ("minio" if shutil.which("minio") else "moto")
if _CHOSEN not in ("minio", "moto"):
    raise ValueError(f"WHEELMEND_TEST_SERVER is {_CHOSEN!r}. Set it to minio or moto.")
HAS_MINIO = _CHOSEN == "minio"
_MOTO = Path(__file__).with_name("moto_server.py")
# For many small files beside busy test workers. Benchmarks leave MinIO as it comes.
_FRUGAL = {
    "GOGC": "400",
    "GOMAXPROCS": "1",
    "MINIO_API_ODIRECT": "off",
    "MINIO_SCANNER_SPEED": "slowest",
}
KMS_KEY = "dummy-kms-key"
KEY_ID, SECRET = LOOPBACK_ONLY["AWS_ACCESS_KEY_ID"], LOOPBACK_ONLY["AWS_SECRET_ACCESS_KEY"]


@dataclass
class S3Server:
    url: str
    is_minio: bool
    pid: int
    folder: str = ""
    """Where MinIO keeps its buckets."""

    def cpu_seconds(self):
        fields = Path(f"/proc/{self.pid}/stat").read_text().split()
        return (int(fields[13]) + int(fields[14])) / os.sysconf("SC_CLK_TCK")

    @cached_property
    def client(self):
        return boto3.Session(KEY_ID, SECRET, region_name="us-east-1").client(
            "s3",
            endpoint_url=self.url,
            config=Config(
                request_checksum_calculation="when_required",
                response_checksum_validation="when_required",
                max_pool_connections=32,
                read_timeout=600,
                s3={"payload_signing_enabled": False},
            ),
        )


def _free_port():
    """Below the kernel's own range, from which any other socket could take it meanwhile."""
    while True:
        port = 10_000 + secrets.randbelow(20_000)
        with socket.socket() as probe, suppress(OSError):
            probe.bind(("127.0.0.1", port))
            return port


@contextmanager
def s3_server(minio=HAS_MINIO, *, frugal=False):
    port = _free_port()
    environment = os.environ | {
        "MINIO_ROOT_USER": KEY_ID,
        "MINIO_ROOT_PASSWORD": SECRET,
        "MINIO_UPDATE": "off",
        "MINIO_BROWSER": "off",
        "MINIO_CALLHOME_ENABLE": "off",
        "MINIO_KMS_SECRET_KEY": f"{KMS_KEY}:{'A' * 43}=",
        # Deleted data would otherwise stay on the disk for five minutes.
        "MINIO_API_DELETE_CLEANUP_INTERVAL": "5s",
    }
    environment |= _FRUGAL if frugal else {}
    with tempfile.TemporaryDirectory(prefix="wheelmend-s3-") as folder:
        command = [sys.executable, "-P", _MOTO, "-H", "127.0.0.1", "-p", str(port)]
        if minio:
            command = ["minio", "server", f"{folder}/data", "--address", f"127.0.0.1:{port}"]
            command += ["--certs-dir", f"{folder}/certs"]
        quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
        with subprocess.Popen(command, env=environment, **quiet) as process:
            try:
                server = S3Server(f"http://127.0.0.1:{port}", minio, process.pid, f"{folder}/data")
                _wait_for(process, port, server.client)
                yield server
            finally:
                process.kill()


def _wait_for(process, port, client):
    for _ in range(1200):
        assert process.poll() is None, f"{process.args[0]} did not start"
        with socket.socket() as probe:
            if probe.connect_ex(("127.0.0.1", port)) == 0:
                # MinIO tries the port and closes it, then listens before it is ready.
                with suppress(BotoCoreError, ClientError):
                    client.list_buckets()
                    return
        time.sleep(0.05)
    raise TimeoutError(process.args[0])
