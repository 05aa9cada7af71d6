"""A run that was killed, and is resumed or rolled back after others have come."""

import pytest

from tests.support.held import Held
from tests.support.week import module
from wheelmend.transaction import lease


@pytest.fixture
def killed(week, monkeypatch):
    """Kills a command at a write, and returns its run. Its lease has expired at once."""
    monkeypatch.setattr(lease, "SECONDS_TO_EXPIRE", 0)

    def run(*command, at):
        held = Held(*command, *week.flags, at=at)
        assert held.until_held()
        held.process.kill()
        held.result()
        return next(iter(week.states()))

    return run


def test_a_resumed_promotion_does_not_bring_back_what_was_removed(week, killed):
    run = killed(*week.promoting, at=".html")
    removal = week.remove(channel="stable")
    assert f"run {removal} has since removed" in week.refused("commit", "--run", run)
    assert (week.gets("stable"), week.states()[run]) == (None, "conflicted")


def test_a_resumed_yank_does_not_miss_a_reissue(week, killed):
    killed(*week.withdrawing(), at=".html")
    week.reissue()
    assert "has since reissued" in week.refused(*week.withdrawing())
    week.yank()
    assert week.gets() is None


def test_a_promotion_that_wrote_nothing_does_not_use_up_the_name(week, killed):
    week("rollback", killed(*week.promoting, at=".whl"))
    week.fix()
    week.promote()
    assert week.gets("stable") == module(a=1)


def test_a_cascade_does_not_miss_a_promotion_that_overtakes_it(week):
    fix = week.fix()
    cascade = Held("rollback", fix, "--cascade", *week.flags, at="run.json")
    assert cascade.until_held()
    assert week.promote() in cascade.result(5).stderr
    assert week.gets() == week.gets("stable") == module(a=1)
