"""What a failed command still owes to a cache is made good by the next, whatever its flags."""

import pytest

from tests.support.generated.layout import Layout
from tests.support.generated.play import Play
from tests.support.generated.steps import Fix, Yank

WHEEL = "demo_pkg-1.1-py3-none-any.whl"
RELEASE = ("--channel", "test", "--package", "demo-pkg==1.1")


@pytest.fixture
def fixed(tmp_path):
    """Two wheels were fixed behind a cache, whose next purge will be refused."""
    with Play(Layout(cache="named", twin="plain"), tmp_path) as play:
        play.installers, play.original = (), play.seen
        Fix().play(play)
        play.site.cache.refusals = 1
        yield play


def test_a_rollback_with_other_flags_does_the_purge_that_failed(fixed):
    assert fixed.once("rollback", "last", "--wheel", WHEEL).status == 8
    assert fixed.once("rollback", "last").status == 0
    assert fixed.site.crawl() == fixed.original


def test_last_warns_of_an_unfinished_rollback_before_it(fixed):
    fix = fixed.newest_run()
    assert fixed.once("rollback", "last").status == 8
    fixed.once("withdraw", *RELEASE, "--reason=broken", "--save")
    advice = f"`wheelmend rollback {fix}` finishes it"
    assert advice in " ".join(fixed.once("rollback", "last").stderr.split())

    assert fixed.once("rollback", fix).status == 0
    assert fixed.site.crawl() == fixed.original
    Yank().play(fixed)
    assert "not finished" not in fixed.once("rollback", "last").stderr


def test_a_commit_that_is_repeated_lists_the_urls_to_purge_again(tmp_path):
    with Play(Layout(cache="unnamed"), tmp_path) as play:
        run = play.once("withdraw", *RELEASE, "--reason=broken", "--save").json["run"]
        first, again = (play.once("commit", "--run", run).json["purge"] for _ in range(2))
        assert set(again["manual"]) >= set(first["manual"]) > {f"{play.site.url}/test/demo-pkg/"}
