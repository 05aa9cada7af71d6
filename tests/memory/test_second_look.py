"""Hours pass between a plan and its commit."""

import pytest

from tests.support.week import KEY, NAME, module

REISSUE = KEY.replace("-py3", "-1-py3")


def staged(week, *command):
    if command[0] == "repackage":
        return week.run("stage", *command[1:])
    return week.run("stage", "--run", week.run(*command, "--save"))


def assert_conflict(week, run, says):
    assert says in week.refused("commit", "--run", run)
    assert week.states()[run] == "conflicted"


MEANWHILE = {
    "yanked": lambda week: week.yank(),
    "reissued": lambda week: week.reissue(),
    "reissued as": lambda week: week.publish(REISSUE, {"demo.py": module(2)}),
    "taken off its pages": lambda week: week.remove(),
    "changed by someone else": lambda week: week.fix(),
}


@pytest.mark.parametrize("what", MEANWHILE)
def test_a_promotion_stops_if_its_source_has_changed(week, what):
    run = staged(week, *week.promoting)
    MEANWHILE[what](week)
    assert_conflict(week, run, what)
    assert week.gets("stable") is None


@pytest.mark.parametrize("flags", [(), ("--remove",)])
@pytest.mark.parametrize("what", ["reissued", "reissued as", "taken off its pages"])
def test_a_withdrawal_stops_if_it_would_miss_a_file(week, what, flags):
    run = staged(week, *week.withdrawing("saved"), *flags)
    MEANWHILE[what](week)
    assert_conflict(week, run, what)


def test_a_fix_stops_if_it_would_now_reach_no_one(week):
    run = staged(week, *week.fixing("a"))
    week.reissue("b")
    assert_conflict(week, run, "would reach no one")


def test_what_does_not_concern_a_run_does_not_stop_it(week):
    promotion, yank = staged(week, *week.promoting), staged(week, *week.withdrawing())
    week.publish(KEY.replace("1.0", "1.1"), {"demo.py": module(2)})
    week.publish(KEY.replace("any", "win_amd64"))
    week("commit", "--run", promotion)
    fix = staged(week, *week.fixing("a"))
    week("commit", "--run", yank)
    week("commit", "--run", fix)
    assert week.gets("stable") == module()
    assert week.gets(requirement="demo==1.0") == module(a=1)


def test_a_name_that_was_released_and_taken_back_meanwhile(week):
    week.promote()
    run = staged(week, *week.fixing("a", "stable"), "--build-tag", "1")
    week("rollback", week.reissue("b", "stable"))
    assert_conflict(week, run, f"other bytes were released as stable/cpu/{NAME[:9]}1-")


def test_the_same_command_again_plans_on_what_is_there_now(week):
    run = staged(week, *week.promoting)
    week.yank()
    assert week.promote() == run
    assert week.gets("stable") == module()


def test_a_saved_promotion_does_not_bring_back_what_was_removed_meanwhile(week):
    run = staged(week, *week.promoting)
    week("promote", "--package", "demo==1.0", "--from", "test", "--to", "stable")
    week.remove("malware", "stable")
    assert_conflict(week, run, "with the reason: malware")


def test_a_saved_reissue_does_not_hide_another(week):
    run = staged(week, *week.fixing("a"), "--build-tag", "2")
    week.reissue("b")
    assert_conflict(week, run, "was reissued as")


def test_a_saved_withdrawal_names_the_wheels_that_have_come_since(week):
    run = staged(week, *week.withdrawing())
    week.publish(newcomer := KEY.replace("any", "win_amd64"))
    assert f"{newcomer} came after run {run}" in week("commit", "--run", run).stderr
