"""Lost fixes, names that were used before, and `runs --package`."""

import pytest

from tests.support.programs import wheelmend
from tests.support.week import KEY, NAME, RELEASED, module


def lost(week, channel="test"):
    findings = week("check", "--channel", channel).json["findings"]
    return [each["message"] for each in findings if each["check"] == "fix-lost"]


def test_a_fix_that_a_rebuild_has_lost_is_named_until_it_is_applied_again(week):
    fix = week.fix("a")
    assert not lost(week)
    week.rebuild()
    problem = f"Run {fix} applied the recipe set-a to an earlier build of {KEY}"
    assert lost(week) == [f"{problem}, and the new build still needs it"]
    assert problem in week(*week.promoting, "--dry-run").stderr
    assert problem in week.refused(*week.promoting, "--check", expect=4)
    assert problem in week(*week.fixing("b")).stderr
    assert len(lost(week)) == 1

    week.fix("a")
    assert not lost(week)
    assert "earlier build" not in week(*week.promoting, "--check").stderr
    assert week.gets("stable") == module(2, a=1, b=1)


@pytest.mark.parametrize("cure", ["upstream", "rolled back", "reissue"])
def test_a_fix_that_is_not_needed_any_more_is_not_lost(week, cure):
    fix = week.fix("a")
    if cure == "rolled back":
        week("rollback", fix)
    week.rebuild(a=int(cure == "upstream"))
    if cure == "reissue":
        week.reissue("a")
    assert not lost(week)
    assert "earlier build" not in week(*week.promoting, "--check").stderr


def test_a_reissue_of_the_rebuild_can_lack_the_fix_too(week):
    week.fix("a")
    week.rebuild()
    week.reissue("b")
    assert "set-a" in lost(week)[0]
    week.refused(*week.promoting, "--check", expect=4)


@pytest.mark.parametrize("way_out", ["--waive", "--recipe"])
def test_a_checked_promotion_can_waive_or_apply_a_lost_fix(week, way_out):
    week.fix("a")
    week.rebuild()
    week.promote("--check", way_out, "FIX_LOST:demo" if way_out == "--waive" else week.recipe("a"))
    assert week.gets("stable") == module(2, a=int(way_out == "--recipe"))


def test_a_stale_reissue_stops_a_checked_promotion(week):
    week.reissue("a")
    week.rebuild()
    assert "is stale" in week.refused(*week.promoting, "--check", expect=4)


def test_a_removed_release_is_promoted_again_with_a_warning(week):
    week.promote()
    removal = week.remove("It eats files", "stable")
    warning = f"in run {removal}, with the reason: It eats files"
    assert warning in week(*week.promoting).stderr
    assert week.gets("stable") == module()


@pytest.mark.parametrize("gone", ["removed", "rolled back"])
def test_other_bytes_take_a_released_name_only_with_consent(week, gone):
    promotion = week.promote()
    week.remove(channel="stable") if gone == "removed" else week("rollback", promotion)
    week.rebuild()
    assert "would refuse" in week(*week.promoting, "--dry-run").stderr
    error = week.refused(*week.promoting, expect=2)
    assert f"{RELEASED} was released before with other bytes" in error
    week.promote("--overwrite-release")
    assert week.gets("stable") == module(2)


def test_a_released_build_tag_keeps_its_bytes_too(week):
    week.promote()
    week("rollback", week.reissue("a", "stable"))
    week.refused(*week.fixing("b", "stable"), "--build-tag", "1", expect=2)
    week.reissue("a", "stable")
    assert week.gets("stable") == module(a=1)


def test_a_name_on_a_channel_that_is_not_immutable_is_free(week):
    week("rollback", week.reissue("a"))
    week.reissue("b")
    assert week.gets() == module(b=1)


@pytest.mark.parametrize("package", ["demo", "DEMO == 1.0.0", "demo==1.0"])
def test_runs_tells_what_happened_to_a_release(week, monkeypatch, package):
    monkeypatch.setenv("GITHUB_ACTOR", "release-bot")
    week.publish("test/cpu/other-1.0-py3-none-any.whl")
    week("withdraw", "--package", "other==1.0", "--channel", "test", "--reason", "not this one")
    fix = week.fix("a")
    week.rebuild()
    promotion, yank = week.promote(), week.yank("It <eats> files", "stable")
    undo, saved = week.run("rollback", yank), week.run(*week.withdrawing(), "--save")

    told = week("runs", "--package", package).json
    assert [(e["run"], e["action"], *(f["now"] for f in e["files"])) for e in told["history"]] == [
        (fix, "fixed", "overwritten by someone else"),
        (promotion, "promoted", "in force"),
        (yank, "yanked", f"rolled back by {undo}"),
        (undo, "unyanked", "in force"),
        (saved, "yanked", "not live yet"),
    ]
    assert [run["id"] for run in told["runs"]] == [saved, undo, yank, promotion, fix]
    text = wheelmend("runs", "--package", package, *week.flags[:2]).stdout
    assert all(each in text for each in ("by release-bot", "It <eats> files", "recipe set-a"))
    assert len(week("runs", "--package", package, "--limit", "2").json["history"]) == 2


def test_runs_says_when_nothing_happened_and_refuses_a_slip(week):
    week.fix()
    assert week("runs", "--package", "demo==2").json == {"runs": [], "history": []}
    for slip in ("demo>=1", "demo other", "demo==x", "", NAME.replace("-", "/")):
        week("runs", "--package", slip, expect=2)
    week("runs", "last", "--package", "demo", expect=2)


@pytest.mark.parametrize("is_rebuilt", [True, False])
def test_the_fix_of_a_withdrawn_reissue_is_lost_only_to_a_rebuild(week, is_rebuilt):
    week.reissue("a")
    if is_rebuilt:
        week.rebuild()
    reissue = ("--wheel", NAME.replace("-py3", "-1-py3"), "--variant", "cpu", "--channel", "test")
    week("withdraw", *reissue, "--reason", "stale")
    assert len(lost(week)) == is_rebuilt


def test_a_promoted_fix_can_be_lost_on_its_new_channel(week):
    fix = week.fix("a")
    week.promote()
    week.rebuild(RELEASED)
    for store in ("main", "mirror"):
        (week.root / store / f"{RELEASED}.metadata").unlink()
    assert fix in lost(week, "stable")[0]
