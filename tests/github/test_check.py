"""The issue that `check` keeps, from the action and from check.yml."""

import pytest

from tests.support.checking import KEY, NAME, demo, publish
from tests.support.github_act import Act
from tests.support.github_api import BOT, USER

TITLE = "Index findings"


@pytest.fixture
def check(release, step):
    def run(expect=0, **inputs):
        return step("check", expect, config=release.config, issue=TITLE, **inputs)

    return run


def states(github):
    return [issue["state"] for issue in github.issues]


@pytest.mark.parametrize("store_kind", ["folders"])
def test_one_issue_is_opened_rewritten_and_closed(release, github, check):
    publish(release)
    check()
    assert github.issues == []
    release.delete(KEY)
    check(expect=4)
    [issue] = github.issues
    assert (issue["title"], NAME in issue["body"], "link-dead" in issue["body"]) == (
        TITLE,
        True,
        True,
    )

    forged = github.add_issue("caller/releases", TITLE, issue["body"], USER)
    github.add_issue("caller/releases", "Another bot's", None, BOT)
    check(expect=3, package="no-such-project")  # A check that fails says nothing of the channel.
    assert (states(github), "link-dead" in issue["body"]) == (["open"] * 3, True)
    release.write_index()
    check()
    assert (states(github), "link-dead" in issue["body"]) == (["open"] * 3, False)
    assert "sidecar-orphaned" in issue["body"]

    check(fix="true")
    release.put_wheel(f"whl/test/cpu/{(pruned := NAME.replace('1.0', '0.1'))}", demo(pruned))
    assert [each["severity"] for each in check().result["findings"]] == ["note"]
    assert states(github) == ["closed", "open", "open"]
    assert "link-dead" in forged["body"]


@pytest.mark.parametrize("store_kind", ["folders"])
def test_an_issue_that_can_not_be_kept_fails_the_step(release, github, check, step):
    publish(release)
    github.intercept = lambda _, path: path != "/user" and (410, {"message": "Disabled"}, {})
    assert "Could not keep the issue" in check(expect=1).summary
    assert "does not take the input issue" in step("runs", 2, issue=TITLE).summary


@pytest.mark.minio
@pytest.mark.confined
def test_the_workflow_reports_and_never_fixes(release, wire, github, site, tmp_path):
    act = Act(tmp_path, {"R2_ACCOUNT_ID": "loopback"})
    inputs = site | {"r2-bucket": release.buckets["r2"], "aws-role": "arn:aws:iam::0:role/dummy"}
    publish(release)
    release.delete(KEY, ["r2"])
    act.call("check.yml", inputs | {"channel": "test"}, succeeds=False)
    assert list((tmp_path / "kept/check").iterdir())
    [issue] = github.issues
    assert issue["title"].startswith("Index findings on the test channel")
    assert "wheel-missing" in issue["body"]
    act.call("check.yml", inputs | {"channel": "test", "waive": "wheel-missing"})
    assert (states(github), wire.writes()) == (["closed"], [])
