"""The tracking comment and the wait for the hourly indexer."""

from datetime import UTC, datetime, timedelta

import pytest

from tests.github.broken_wheel import broken_wheel
from tests.support.github_api import (
    BOT,
    JOB_TOKEN,
    USER,
    USER_TOKEN,
    primary_limit,
    secondary_limit,
)
from tests.support.wheels import build_wheel, torch_name

ISSUE = "caller/releases#7"
COMMIT = datetime(2026, 7, 7, 0, 10, tzinfo=UTC)
MINUTE = timedelta(minutes=1)
FAILURES = [
    primary_limit(3600),
    secondary_limit(3600),
    (403, {"message": "Resource not accessible by integration"}, {}),
    (404, {"message": "Not Found"}, {}),
    (502, b"<html>Bad gateway</html>", {}),
    (200, b"<html>Sign in to the proxy</html>", {}),
]


@pytest.fixture
def comment(step, github, tmp_path):
    wheel = broken_wheel(tmp_path)
    defaults = {"wheel": wheel, "output_dir": "out", "comment_on": "7"}
    return lambda **inputs: step("repackage", **defaults | inputs)


@pytest.mark.parametrize(("token", "author"), [(JOB_TOKEN, BOT), (USER_TOKEN, USER)])
def test_one_comment_is_kept_up_to_date_among_many(github, comment, token, author):
    stranger = {"login": "stranger", "type": "User"}
    for _ in range(250):
        github.add_comment(ISSUE, "<!-- wheelmend:default -->\npasted", stranger)

    comment(github_token=token, note="first")
    second = comment(github_token=token, note="second")

    *others, own = github.comments[ISSUE]
    assert [each["body"].endswith("pasted") for each in others] == [True] * 250
    assert own["user"] == author
    assert second.summary.strip() in own["body"]
    assert own["body"].endswith("/caller/releases/actions/runs/1)")
    comment(github_token=token, comment_key="other")
    assert len(github.comments[ISSUE]) == 252


@pytest.mark.parametrize(
    "typed", [" #7\r\n", "caller/releases#7", "http://host/caller/releases/pull/7/files#diff-1"]
)
def test_the_issue_may_be_named_in_any_way(github, comment, typed):
    comment(comment_on=typed)
    assert len(github.comments[ISSUE]) == 1


def test_a_long_report_fits_a_comment(github, step, tmp_path):
    old = build_wheel(tmp_path / "old", torch_name(), {})
    new = build_wheel(tmp_path, torch_name(), {f"{'x' * 100}{n}": "" for n in range(1000)})
    step("diff", old=old, new=new, comment_on="7")
    assert "1,000 added" in github.comments[ISSUE][0]["body"]


@pytest.mark.parametrize("method", ["GET", "POST"])
@pytest.mark.parametrize("limit", [primary_limit(0), secondary_limit(1), secondary_limit(1, 429)])
def test_a_short_rate_limit_is_waited_out(github, comment, method, limit):
    github.answer_once(method, limit)
    assert not comment().commands("warning")
    assert len(github.comments[ISSUE]) == 1


def test_a_post_that_may_have_worked_is_not_repeated(github, comment):
    github.answer_once("POST", (502, {"message": "Server Error"}, {}))
    assert "502" in comment().commands("warning")[0]
    assert [method for method, _ in github.requests].count("POST") == 1


@pytest.mark.parametrize("failure", FAILURES)
def test_an_api_failure_is_a_warning(github, comment, step, failure):
    github.intercept = lambda *_: failure
    assert "Could not comment on caller/releases#7" in comment().commands("warning")[0]
    assert "Could not tell whether" in step("wait-for-indexer").outputs["warnings"]


def test_a_publish_stands_although_github_is_out_of_reach(release, step, site):
    release.publish_broken()
    done = step("repackage", comment_on="7", rocm="7.2", **site)
    assert done.outputs["state"] == "committed"
    assert "no usable answer from GitHub" in done.commands("warning")[0]
    release.assert_agreement()


@pytest.mark.parametrize(
    "state", [{}, {"status": "queued"}, {"created": COMMIT - timedelta(days=9)}]
)
def test_the_wait_is_for_runs_that_began_before_the_commit(github, step, state):
    earlier = github.add_indexer_run(COMMIT - 20 * MINUTE, **state)
    for _ in range(120):
        github.add_indexer_run(COMMIT - 5 * MINUTE, "completed")
    github.add_indexer_run(COMMIT + MINUTE)
    committed_at = "2026-07-07T02:10:00+02:00"

    impatient = step("wait-for-indexer", committed_at=committed_at, indexer_wait="0")
    assert impatient.result["running"] == [earlier["html_url"]]
    assert "may write old hashes back" in impatient.outputs["warnings"]

    one_look = len(github.requests)

    def end_after_the_next_look(*_):
        if len(github.requests) > 2 * one_look:
            earlier["status"] = "completed"

    github.intercept = end_after_the_next_look
    patient = step("wait-for-indexer", committed_at=committed_at)
    assert f"Waiting for {earlier['html_url']}\n" in patient.log
    assert (patient.result, patient.outputs["warnings"]) == ({"running": []}, "")
