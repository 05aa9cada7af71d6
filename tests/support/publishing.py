"""The names in a broken release, and what the publishing tests do to it."""

import sys

from tests.support.libraries import broken_torch_files
from tests.support.release import NO_CACHE
from tests.support.wheels import contents, sha256, torch_name, wheel_bytes

HERE = "cp{0}{1}-cp{0}{1}".format(*sys.version_info)
PYTHONS = (HERE, "cp310-cp310", "cp314-cp314t")
VARIANTS = ("rocm7.1", "rocm7.2")
NAME = torch_name()
KEY = f"whl/test/rocm7.2/{NAME}"
PAGE = "whl/test/rocm7.2/torch/index.html"


def statuses(result):
    return [wheel["status"] for wheel in result.json["wheels"]]


def rebuilt():
    return wheel_bytes(NAME, broken_torch_files() | {"torch/rebuilt.py": ""})


def is_swap(request, store="s3"):
    return (request.store, request.operation, request.key) == (
        store,
        "CompleteMultipartUpload",
        KEY,
    )


def assert_fixed(release):
    release.assert_agreement()
    assert all("torch/lib/libnuma.so" in contents(release.get(key)) for key in release.wheel_keys())


def put_page(release, key, data, store):
    release.put(key, data, [store], ContentType="text/html", CacheControl=NO_CACHE)


def flip_a_bit(release, store):
    data = release.get(KEY)
    damaged = data[:200] + bytes([data[200] ^ 1]) + data[201:]
    release.put_wheel(KEY, damaged, [store], checksum=sha256(data))


MIRRORS = {
    "missing": lambda release, old: release.delete(KEY, ["r2"]),
    "stale": lambda release, old: release.put_wheel(KEY, old, ["r2"]),
    "truncated": lambda release, old: release.put_wheel(
        KEY, old[:99], ["r2"], sha256(release.get(KEY)), sidecar=False
    ),
    "empty": lambda release, old: release.put(KEY, b"", ["r2"]),
    "corrupt": lambda release, old: flip_a_bit(release, "r2"),
}
