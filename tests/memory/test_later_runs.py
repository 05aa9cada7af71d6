"""Rollbacks under later runs, and ended runs that are touched again."""

import pytest

from tests.support.programs import wheelmend
from tests.support.week import KEY, NAME, RELEASED, module


def test_a_promotion_under_a_reissue_is_undone_only_with_it(week):
    week.publish("test/cpu/helper-1.0-py3-none-any.whl")
    before = week.files()
    both = ("--package", "demo==1.0", "helper==1.0", "--from", "test", "--to", "stable")
    promotion, reissue = week.run("promote", *both), week.reissue("b", "stable")
    released = week.files()

    error = week.refused("rollback", promotion)
    assert reissue in error
    assert "Pass --cascade" in error
    assert reissue in week.refused("rollback", promotion, "--cascade", "--dry-run", expect=0)

    undo = week.run("rollback", promotion, "--cascade")
    assert week.files() == before
    assert week.gets("stable") is None
    assert week.states() == {promotion: "rolled-back", reissue: "rolled-back", undo: "committed"}
    assert week.run("rollback", promotion, "--cascade") is None

    week("rollback", undo)
    assert week.files() == released
    assert week.gets("stable") == module(b=1)
    assert reissue in week.refused("rollback", promotion)


def test_wheels_that_nothing_built_on_can_be_undone_alone(week):
    week.publish("test/cpu/helper-1.0-py3-none-any.whl")
    both = ("--package", "demo==1.0", "helper==1.0", "--from", "test", "--to", "stable")
    promotion = week.run("promote", *both)
    week.reissue("b", "stable")
    week("rollback", promotion, "--wheel", "helper-1.0-py3-none-any.whl")
    assert week.installed("stable/cpu", "helper") is None
    assert week.gets("stable") == module(b=1)


def test_a_cascade_goes_through_fixes_reissues_and_other_channels(week):
    before = week.files()
    runs = [week.fix("a"), week.fix("b"), week.promote()]
    (recipe := week.root / "tag.toml").write_text('name="t"\n[[fix]]\nkind="relabel"\nlocal="cpu"')
    runs.append(week.run(*week.fixing("a", "stable")[:-1], recipe))
    error = week.refused("rollback", runs[0])
    assert all(run in error for run in runs)

    week("rollback", runs[0], "--cascade")
    assert week.files() == before
    assert (week.gets(), week.gets("stable")) == (module(), None)
    assert [week.states()[run] for run in runs] == ["rolled-back"] * 4


def test_a_promoted_copy_blocks_no_rollback_but_is_named(week):
    fix, promotion = week.fix(), week.promote()
    assert f"stays as it is: {promotion} promoted {RELEASED}" in week("rollback", fix).stderr
    assert (week.gets(), week.gets("stable")) == (module(), module(a=1))


@pytest.mark.parametrize(
    ("first", "then"), [("fix", "remove"), ("yank", "yank"), ("yank", "remove")]
)
def test_a_cascade_never_takes_back_a_withdrawal(week, first, then):
    run, withdrawal = getattr(week, first)(), getattr(week, then)("worse")
    error = week.refused("rollback", run, "--cascade")
    assert f"first: {withdrawal}. --cascade does not, since it never makes a withdrawn" in error
    assert week.gets() is None


def test_a_cascade_keeps_a_later_yank(week):
    fix, _, yank = week.fix("a"), week.fix("b"), week.yank()
    week("rollback", fix, "--cascade")
    assert (week.gets(), week.states()[yank]) == (None, "committed")
    assert week.gets(requirement="demo==1.0") == module()


def test_a_cascade_that_cannot_go_all_the_way_changes_nothing(week):
    first = week.fix("a")
    week.rebuild()
    week.fix("b")
    assert "upload would be lost" in week.refused("rollback", first, "--cascade")

    promotion, _ = week.promote(), week.reissue("a", "stable")
    week.put(RELEASED, week.rebuild(build=3))
    assert "was changed after" in week.refused("rollback", promotion, "--cascade")


def test_what_was_undone_or_removed_since_blocks_nothing(week):
    promotion = week.promote()
    week("rollback", week.reissue("a", "stable"))
    week.reissue("b", "stable", tag=2)
    reissued = NAME.replace("-py3", "-2-py3")
    remove = ("--channel", "stable", "--reason", "bad", "--remove", "--overwrite-release")
    week("withdraw", "--wheel", reissued, "--variant", "cpu", *remove)
    week("rollback", promotion)
    assert week.gets("stable") is None


@pytest.mark.parametrize("operation", ["fix", "reissue", "promote", "yank"])
def test_a_later_mending_blocks_no_rollback(week, operation):
    before, run = week.files(), getattr(week, operation)()
    channel = "stable" if operation == "promote" else "test"
    for wheel in (week.root / "mirror" / channel).rglob("*.whl"):
        wheel.unlink()
    assert week("check", "--fix", "--channel", channel).json["run"]
    week("rollback", run)
    assert week.files() == before


@pytest.mark.parametrize("again", ["refresh --run", "verify --refresh --run", "commit --run"])
def test_an_ended_run_never_overrides_a_later_one(week, again):
    undo = week.run("rollback", week.yank())
    newer = week.yank()
    assert f"Run {newer} (withdraw) has changed {KEY}" in week.refused(
        *again.split(), undo, expect=0
    )
    assert week.gets() is None


def test_the_first_of_two_yanks_does_not_bring_its_reason_back(week):
    first = week.yank("first")
    week.yank("second")
    week.refused("refresh", "--run", first, expect=0)


@pytest.mark.parametrize("operation", ["yank", "promote", "remove"])
def test_a_second_rollback_does_not_undo_the_repeated_run(week, operation):
    first = getattr(week, operation)()
    week("rollback", first)
    assert getattr(week, operation)() in week.refused("rollback", first)


def test_a_refresh_of_a_yank_still_outlasts_an_indexer(week):
    page, yank = week.get("test/cpu/demo/index.html"), week.yank()
    week.put("test/cpu/demo/index.html", page)
    week("refresh", "--run", yank)
    assert week.gets() is None


def test_a_saved_run_counts_from_when_it_went_live(week):
    saved = week.run(*week.withdrawing("saved"), "--save")
    other = week.yank("other")
    week("commit", "--run", saved)
    assert saved in week.refused("rollback", other)
    week("rollback", saved)
    assert b"other" in week.get("test/cpu/demo/index.html")


def test_last_passes_over_runs_that_a_schedule_started(week, monkeypatch):
    fix = week.fix()
    (week.root / "mirror" / KEY).unlink()
    with monkeypatch.context() as nightly:
        nightly.setenv("GITHUB_EVENT_NAME", "schedule")
        mending = week.run("check", "--fix", "--channel", "test")
        assert week("runs", "last").json["runs"][0]["id"] == mending
    done = week("rollback", "last")
    assert f"passes over 1 run that a schedule started, the newest being {mending}" in done.stderr
    assert (week.states()[fix], week.gets()) == ("rolled-back", module())


@pytest.mark.parametrize("between", ["fix", "reissue"])
def test_a_cascade_reaches_a_promotion_through_a_step_that_was_undone(week, between):
    fix, step = week.fix("a"), getattr(week, between)("b")
    week.promote()
    week("rollback", step)
    week("rollback", fix, "--cascade")
    assert (week.gets(), week.gets("stable")) == (module(), None)


def test_a_cascade_shows_each_channel_by_itself(week):
    fix = week.fix()
    week.promote()
    shown = wheelmend("rollback", fix, "--cascade", "--config", week.root / "site.toml").stdout
    assert f"{KEY}\nstatus: rolled back" in shown
    assert f"{RELEASED}\nstatus: rolled back" in shown


def test_a_rollback_is_refused_where_a_symbolic_link_has_come_to_lead_to_the_file(week):
    fix = week.fix()
    week.put("stable/cpu/demo/index.html", week.get("test/cpu/demo/index.html"))
    for store in ("main", "mirror"):
        (week.root / store / RELEASED).symlink_to(week.root / store / KEY)
    assert "through a symbolic link" in week.refused("rollback", fix, expect=2)
    assert week.gets("stable") == module(a=1)


def test_a_reissue_that_inherited_a_yank_is_named_both_times(week):
    yank = week.yank()
    assert "is yanked, so" in week(*week.fixing(), "--build-tag", "1").stderr
    assert "That reissue stays yanked" in week("rollback", yank).stderr
    week.reissue("a", tag=2)
    assert week.gets() == module(a=1)
