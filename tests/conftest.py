import gc
import os
import signal

import pytest
from hypothesis import HealthCheck, settings

from tests.support import forks, thrift
from tests.support.confine import MARKER
from tests.support.folders import FolderRelease, FolderWatch
from tests.support.programs import isolate_environment, wheelmend
from tests.support.proxy import Wire
from tests.support.release import Release
from tests.support.s3 import HAS_MINIO, s3_server

IS_LARGE = "WHEELMEND_LARGE" in os.environ

isolate_environment()
thrift.share_botocores_tables()
if not IS_LARGE:
    thrift.keep_to_one_core()
    thrift.switch_threads_seldom()
    thrift.keep_scratch_files_in_memory()
settings.register_profile(
    "seeded",
    derandomize=True,
    database=None,
    deadline=None,
    max_examples=100,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("seeded")


NEEDS = {
    "minio": (HAS_MINIO, "needs MinIO, since moto ignores conditional writes"),
    "confined": (MARKER in os.environ, "needs `make test`, and leave to run `unshare --net`"),
}


def pytest_configure(config):
    # Under nohup, children would ignore SIGHUP too, and the tests that send it would fail.
    signal.signal(signal.SIGHUP, signal.SIG_DFL)
    for marker, (_, reason) in NEEDS.items():
        config.addinivalue_line("markers", f"{marker}: {reason}")
    config.addinivalue_line("markers", "storage: uses the S3 server; set by the `server` fixture")
    config.addinivalue_line("markers", "any_store: `release` is in buckets, then in folders")
    if config.getoption("numprocesses", None):  # The workers inherit the addresses.
        for program in forks.PROGRAMS:
            forks.address_of(program)


def pytest_generate_tests(metafunc):
    if metafunc.definition.get_closest_marker("any_store"):
        metafunc.parametrize("store_kind", ["buckets", "folders"])


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    for item in items:
        parameters = item.callspec.params if hasattr(item, "callspec") else {}
        if "server" in item.fixturenames and parameters.get("store_kind") != "folders":
            item.add_marker("storage")


def pytest_collection_finish():
    gc.freeze()  # The modules and the tests stay to the end.


def pytest_runtest_setup(item):
    for marker, (is_met, reason) in NEEDS.items():
        if item.get_closest_marker(marker) and not is_met:
            (pytest.fail if os.environ.get("CI") else pytest.skip)(reason)


@pytest.fixture(scope="session")
def server():
    with s3_server(frugal=not IS_LARGE) as running:
        yield running


@pytest.fixture
def store_kind():
    return "buckets"


@pytest.fixture
def wire(server, store_kind, tmp_path_factory):
    if store_kind == "folders":
        yield FolderWatch(tmp_path_factory.mktemp("release"))
        return
    with Wire(server.url) as proxies:
        yield proxies
    assert not proxies.r2_rules.violations
    assert not proxies.unfired(), "no request met these faults, so they were not tested"


@pytest.fixture
def release(server, store_kind, wire, monkeypatch):
    """Two empty buckets, which wheelmend reaches through `wire`; or two folders."""
    with FolderRelease(wire.root) if store_kind == "folders" else Release(server) as published:
        for name, value in published.environment(wire.urls).items():
            monkeypatch.setenv(name, value)
        yield published


@pytest.fixture
def mend(release):
    """Runs a command against `release`."""

    def run(command, *args, expect=0):
        return wheelmend(command, *release.flags, "--json", *args, expect=expect)

    return run
