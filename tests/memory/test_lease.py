"""One writer at a time, in buckets and in folders."""

import json
import signal
import time
from email.utils import formatdate

import pytest

from tests.support.held import Held
from tests.support.programs import wheelmend
from tests.support.publishing import KEY, PAGE, assert_fixed
from tests.support.week import module
from wheelmend.transaction import lease

LEASE = "wheelmend/leases/torch.json"
REMOVE = ("withdraw", "--package", "torch==2.13.0", "--reason", "broken", "--remove")
QUICK = {"SECONDS_TO_EXPIRE": 3, "SECONDS_TO_RENEW": 0.3, "SECONDS_OF_TRUST": 0.2}


@pytest.fixture
def start(release):
    started = []

    def run(*args, **options):
        started.append(Held(*args, *release.flags, "--json", **options))
        return started[-1]

    yield run
    for each in started:
        each.process.kill()


def holder(release):
    return json.loads(release.get(LEASE))


def served_writes(held):
    return [url for url in held.writes if "wheelmend/" not in url]


@pytest.mark.minio
@pytest.mark.any_store
def test_a_second_writer_says_for_whom_it_waits_and_gives_up(release, mend, start, monkeypatch):
    release.publish_broken()
    monkeypatch.setenv("GITHUB_ACTOR", "release-bot")
    first = start("repackage", at=".whl")
    assert first.until_held()
    second = start(*REMOVE, SECONDS_TO_WAIT=0.3).result(5)
    assert f"Waiting for run {holder(release)['run']} (release-bot), which is" in second.stderr
    assert [run["state"] for run in mend("runs").json["runs"]] == ["planned", "committing"]
    first.result(0)
    assert_fixed(release)
    assert not holder(release)["token"]


@pytest.mark.minio
@pytest.mark.any_store
def test_a_stalled_holder_loses_its_lease_and_its_late_page_is_corrected(release, mend, start):
    old = release.publish_broken()[KEY]
    before, first = release.snapshot(), start("repackage", at=".html", **QUICK)
    assert first.until_held()
    second = start("rollback", "last", **QUICK)
    assert second.until_waiting()
    second.result(0)
    assert "was taken over" in first.result(5).stderr
    assert release.get(KEY) == old
    assert release.snapshot() == before


@pytest.mark.minio
def test_a_holder_that_makes_progress_keeps_its_lease(release, start, wire):
    release.publish_broken()
    run = wheelmend("stage", *release.flags, "--json").json["run"]

    def slow_down_the_first(request, _):
        if "leases/" not in request.key and "waiter" not in request.headers["authorization"]:
            time.sleep(0.25)

    wire.intercept = slow_down_the_first
    first = start("commit", "--run", run, **QUICK)
    while LEASE not in release.keys("s3", LEASE):
        time.sleep(0.01)
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("AWS_DEFAULT_REGION", "waiter")
        second = start(*REMOVE, **QUICK)
    assert second.until_waiting()
    assert "taken over" not in first.result(0).stderr
    assert sum(url.endswith(LEASE) for url in first.writes) > 4
    second.result()


@pytest.mark.minio
@pytest.mark.any_store
def test_a_killed_holder_delays_a_rollback_until_its_lease_expires(release, mend, start):
    release.publish_broken()
    before, first = release.snapshot(), start("repackage", at=".html")
    assert first.until_held()
    first.process.kill()
    # On a busy machine a short lease could expire before anyone has to wait for it.
    waiter = start("rollback", "last")
    assert waiter.until_waiting()
    waiter.process.kill()
    start("rollback", "last", **QUICK).result(0)
    assert release.snapshot() == before


def test_the_longest_wait_for_a_dead_holder_is_under_a_minute():
    assert lease.SECONDS_TO_RENEW + lease.SECONDS_TO_EXPIRE + lease.SECONDS_OF_TRUST < 58


@pytest.mark.minio
@pytest.mark.any_store
@pytest.mark.parametrize("command", ["repackage", "abort last"])
def test_a_rerun_and_an_abort_do_not_wait(release, mend, start, command):
    release.publish_broken()
    first = start("repackage", at=".html")
    assert first.until_held()
    first.process.kill()
    assert "Waiting" not in start(*command.split(), SECONDS_OF_TRUST=0).result(0).stderr
    assert_fixed(release)
    assert not holder(release)["token"]


@pytest.mark.minio
@pytest.mark.any_store
@pytest.mark.parametrize("command", ["abort", "rollback"])
def test_a_holder_that_lost_its_lease_stops_before_its_next_write(release, start, command):
    """Its deletion on the primary is under way, and lands. That on the mirror never begins."""
    release.publish_broken()
    first = start(*REMOVE, at=".whl", **QUICK)
    assert first.until_held()
    start(command, "last", **QUICK).result(0)
    assert b".whl" in release.get(PAGE)
    assert "another command ended it" in first.result(5).stderr
    assert release.keys("r2", KEY)
    assert not release.keys("s3", KEY) + release.keys("s3", PAGE)


@pytest.mark.minio
@pytest.mark.any_store
def test_a_stopped_holder_lets_go_and_a_stopped_waiter_writes_nothing(release, start):
    release.publish_broken()
    first = start("repackage", at=".html")
    assert first.until_held()
    second = start(*REMOVE)
    assert second.until_waiting()
    second.process.send_signal(signal.SIGINT)
    second.result(130)
    assert not served_writes(second)
    assert holder(release)["token"]
    first.process.send_signal(signal.SIGINT)
    first.result(130)
    assert not holder(release)["token"]
    assert_fixed(release)


@pytest.mark.minio
def test_a_lease_is_judged_by_the_clock_of_the_store(release, mend, wire):
    release.publish_broken()
    release.put(LEASE, b'{"token": "theirs"}', ["s3"])

    def a_minute_ahead(request, send):
        answer = send()
        answer.headers["Date"] = formatdate(time.time() + 60, usegmt=True)
        return answer

    wire.intercept = a_minute_ahead
    assert "Waiting" not in mend("repackage").stderr
    assert_fixed(release)


def test_a_damaged_lease_expires(week, monkeypatch):
    week.fix("a")
    (week.vault / "leases/demo.json").write_bytes(b"\xff")
    monkeypatch.setattr(lease, "SECONDS_TO_EXPIRE", 0.5)
    assert "Waiting for another command" in week(*week.fixing("b")).stderr
    assert week.gets() == module(a=1, b=1)


def test_a_mending_of_a_channel_holds_one_project_at_a_time(week):
    other = week.publish("test/cpu/other-1.0-py3-none-any.whl")
    for wheel in (week.root / "mirror").rglob("*.whl"):
        wheel.unlink()
    mending = Held(
        "check", "--fix", "--channel", "test", *week.flags, at="other-1.0-py3-none-any.whl"
    )
    assert mending.until_held()
    assert "Waiting" not in week(*week.withdrawing()).stderr
    mending.result(0)
    assert (week.gets(), week.get("test/cpu/other-1.0-py3-none-any.whl", "mirror")) == (None, other)
