"""Being told to stop, stalls, and output that can't be written."""

import fcntl
import json
import os
import signal
import subprocess
import sys
import threading
import time
from contextlib import contextmanager
from functools import partial
from pathlib import Path

import pytest

from tests.support.github_step import finished_step, run_step, step_environment
from tests.support.libraries import broken_torch_files
from tests.support.programs import fork_wheelmend, start_wheelmend, wheelmend
from tests.support.proxy import error
from tests.support.publishing import KEY, NAME, PAGE, assert_fixed, is_swap
from tests.support.web import QuietHandler, serving
from tests.support.wheels import File, build_wheel, wheel_bytes
from wheelmend.cli import process as supervising

IN_LINE = "The index is in line with what is live."


@pytest.fixture
def over():
    """A stalled request waits for this event, which is set when the test ends."""
    event = threading.Event()
    yield event
    event.set()


def ends_in_time(process):
    """Call it right after the first signal. Returns standard output and standard error."""
    try:
        stdout, stderr = process.communicate(timeout=7)
    finally:
        process.kill()
    assert process.returncode == 130, stderr
    assert "Traceback" not in f"{stdout}{stderr}"
    return stdout, stderr


def signalled_at(wire, matches, start, stalls=lambda request: False, over=None):
    """Starts a process, and sends it SIGTERM at the first request that matches."""
    arrived, signalled = threading.Event(), threading.Event()

    def intercept(request, send):
        if matches(request):
            arrived.set()
            signalled.wait(60)
        return arrived.is_set() and stalls(request) and over.wait(60) and error(500, "Late")

    wire.intercept = intercept
    process = start()
    assert arrived.wait(60)
    process.send_signal(signal.SIGTERM)
    signalled.set()
    return process


def is_page_write(request):
    return request.is_write and request.key.endswith(".html")


def test_ctrl_c_on_a_pipeline_whose_reader_dies_first(release, wire):
    release.publish_broken()

    def ctrl_c(*_):
        process.stdout.close()
        process.send_signal(signal.SIGINT)

    wire.once(is_swap, ctrl_c)
    process = start_wheelmend("repackage", *release.flags, stderr=subprocess.STDOUT)
    assert process.wait() == 130
    assert_fixed(release)


def test_more_signals_do_not_cut_the_step_short(release, wire, tmp_path):
    release.publish_broken()
    later = [signal.SIGTERM, signal.SIGHUP, signal.SIGINT]

    def signal_again_and_again(request, _):
        if is_swap(request):
            process.send_signal(signal.SIGQUIT)
        elif is_page_write(request):
            for number in later:
                process.send_signal(number)

    wire.intercept = signal_again_and_again
    site = {"bucket": release.buckets["s3"], "public-url": release.public_url}
    environment = os.environ | step_environment(tmp_path, {"command": "repackage"} | site)
    command = [sys.executable, "-m", "wheelmend.github"]
    process = subprocess.Popen(command, env=environment, stdout=subprocess.PIPE, text=True)
    log = process.communicate()[0]
    step = finished_step(tmp_path, process.returncode, log)
    assert (step.status, step.outputs["exit-status"]) == (130, "130")
    assert IN_LINE in log
    assert f"Run {step.outputs['run']} may be partly live" in step.outputs["warnings"]
    assert_fixed(release)


def test_a_stalled_mirror_holds_neither_the_primarys_index_nor_the_end(release, wire, over):
    old = release.publish_broken()[KEY]
    start = partial(fork_wheelmend, "repackage", *release.flags, "--json")
    process = signalled_at(wire, is_swap, start, lambda request: request.store == "r2", over)
    stdout, stderr = ends_in_time(process)
    assert release.get(KEY) != old == release.get(KEY, "r2")
    assert release.get(PAGE) == release.pages()[PAGE]
    [unseen] = [line for line in stderr.splitlines() if "Could not be checked" in line]
    assert f"r2://{release.buckets['r2']}/{PAGE}" in unseen
    assert "s3://" not in unseen
    assert f"May still go live, which would leave its links stale: {KEY}." in stderr
    assert f"rollback {json.loads(stdout)['run']}" in stderr


def test_a_page_that_stalls_is_named_and_the_others_are_written(release, wire, over):
    release.publish_broken()

    def is_stuck(request):
        return (request.store, request.key, request.is_write) == ("s3", PAGE, True)

    start = partial(fork_wheelmend, "repackage", *release.flags)
    _, stderr = ends_in_time(signalled_at(wire, is_swap, start, is_stuck, over))
    assert f"Still stale: s3://{release.buckets['s3']}/{PAGE}.\n" in stderr, stderr
    for store in ("s3", "r2"):
        for key, page in release.pages(store).items():
            assert (release.get(key, store) == page) == ((store, key) != ("s3", PAGE))


def test_a_stopped_refresh_gets_past_one_stuck_connection(release, wire, over):
    release.publish_broken()
    release.put_wheel(KEY, wheel_bytes(NAME, {"torch/__init__.py": ""}), sidecar=False)
    stuck, reads = [], []

    def is_one_of_the_first_two(request):  # The refresh's own, and the first after the signal.
        if is_page_read(request):
            stuck.append(request)
        return is_page_read(request) and len(stuck) <= 2

    def is_page_read(request):
        """The first two only find the pages, and that there is something to write."""
        if (request.store, request.operation, request.key) != ("r2", "GetObject", PAGE):
            return False
        reads.append(request)
        return not any(request is each for each in reads[:2])

    start = partial(fork_wheelmend, "refresh", *release.flags)
    process = signalled_at(wire, is_page_read, start, is_one_of_the_first_two, over)
    assert IN_LINE in ends_in_time(process)[1]
    release.assert_agreement()


@contextmanager
def stalling_wheel(over, stalled):
    """Serves the end of a wheel, and goes silent in the middle of any body from its start."""
    data = wheel_bytes(
        NAME, {"torch/big": File(bytes(3 << 20), stored=True)} | broken_torch_files()
    )

    class Handler(QuietHandler):
        def do_GET(self):
            first, last = map(int, self.headers["Range"][6:].split("-"))
            self.send_response(206)
            self.send_header("Content-Range", f"bytes {first}-{last}/{len(data)}")
            self.send_header("Content-Length", str(last + 1 - first))
            self.end_headers()
            if first == 0 and last > 1 << 20:
                stalled.set()
                over.wait(60)
            self.wfile.write(data[first : last + 1])

    with serving(Handler) as url:
        yield f"{url}/{NAME}"


def test_a_stalled_url_does_not_hold_the_end_and_leaves_no_file(tmp_path, over):
    stalled = threading.Event()
    with stalling_wheel(over, stalled) as url:
        process = start_wheelmend("repackage", "--wheel", url, "--output-dir", tmp_path)
        assert stalled.wait(60)
        assert list(tmp_path.iterdir())
        process.send_signal(signal.SIGHUP)
        assert "Interrupted." in ends_in_time(process)[1]
    assert not list(tmp_path.iterdir())


@pytest.fixture
def over_once_reported(monkeypatch, over):
    """A stall ends only when wheelmend has spoken of it."""
    monkeypatch.setattr(supervising, "STALL_SECONDS", 0.3)

    def watch(where):
        for _ in range(1200):
            if where in getattr(sys.stderr, "getvalue", str)().partition("No answer about")[2]:
                break
            time.sleep(0.02)
        over.set()

    return lambda where: threading.Thread(target=watch, args=[where], daemon=True).start()


def test_a_stalled_url_is_reported_without_its_secret(tmp_path, over, over_once_reported):
    with stalling_wheel(over, threading.Event()) as url:
        over_once_reported(url)
        done = wheelmend("repackage", "--wheel", f"{url}?token=hush", "--output-dir", tmp_path)
    assert f"No answer about {url} for " in done.stderr
    assert "hush" not in done.stderr


def test_a_stalled_store_is_reported(release, mend, wire, over, over_once_reported):
    release.publish_broken()
    where = f"s3://{release.buckets['s3']}/wheelmend/runs/"
    wire.once(lambda _: True, lambda *_: (over_once_reported(where), over.wait(60), None)[-1])
    assert f"No answer about {where} for " in mend("runs").stderr


def test_nohup_keeps_a_hang_up_from_stopping_it(tmp_path, over):
    stalled = threading.Event()
    with stalling_wheel(over, stalled) as url:
        command = ["-m", "wheelmend", "repackage", "--wheel", url, "--output-dir", tmp_path]
        process = subprocess.Popen(["nohup", sys.executable, *command], stdout=subprocess.DEVNULL)
        assert stalled.wait(60)
        process.send_signal(signal.SIGHUP)
        over.set()
        assert process.wait() == 0
    assert (tmp_path / NAME).exists()


@pytest.mark.parametrize(
    ("redirection", "status", "message"),
    [
        ("> /dev/full", 1, "could not be written to standard output: No space left on device"),
        ("--json > /dev/full 2>&1", 1, ""),
        ("2> /dev/full", 0, ""),
        (">&- 2>&-", 0, ""),
        ("2>&1 | true", 0, ""),
    ],
)
def test_output_that_fails_does_not_change_the_work(tmp_path, redirection, status, message):
    wheel = build_wheel(tmp_path, NAME, broken_torch_files())
    wheelmend("repackage", "--wheel", wheel, "--output-dir", tmp_path / "expected")
    script = (
        f'set -o pipefail; "$0" -m wheelmend repackage --wheel "$1" --output-dir out {redirection}'
    )
    command = ["bash", "-c", script, sys.executable, wheel]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert (done.returncode, message in done.stderr) == (status, True), done.stderr
    assert "Traceback" not in done.stderr
    assert "Exception ignored" not in done.stderr
    assert Path(tmp_path, "out", NAME).read_bytes() == Path(tmp_path, "expected", NAME).read_bytes()


@pytest.mark.parametrize(
    ("variable", "status", "message"),
    [
        ("GITHUB_STEP_SUMMARY", 0, "summary was not written"),
        ("GITHUB_OUTPUT", 1, "outputs were not"),
    ],
)
def test_a_step_on_a_full_disk(tmp_path, variable, status, message):
    wheel = build_wheel(tmp_path, NAME, broken_torch_files())
    inputs = {"command": "repackage", "wheel": wheel, "output-dir": "out"}
    step = run_step(tmp_path, inputs, expect=status, **{variable: "/dev/full"})
    assert message in step.log
    assert "The disk is full" in step.log
    assert (tmp_path / "out" / NAME).exists()


def test_a_pipe_that_is_full_does_not_hold_the_end(tmp_path, over):
    stalled, (reader, writer) = threading.Event(), os.pipe()
    os.write(writer, bytes(fcntl.fcntl(writer, fcntl.F_GETPIPE_SZ)))
    with stalling_wheel(over, stalled) as url, os.fdopen(reader), os.fdopen(writer, "w") as full:
        process = start_wheelmend(
            "repackage", "--wheel", url, "--output-dir", tmp_path, stdout=full, stderr=full
        )
        assert stalled.wait(60)
        process.send_signal(signal.SIGTERM)
        # It gives up at the last moment, so a busy machine needs some leeway.
        assert process.wait(timeout=10) == 130
    assert not list(tmp_path.iterdir())
