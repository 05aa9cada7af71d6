"""A link to another host and a copy of that file are one file, in whatever order they come."""

import pytest

from tests.support.own_index import CHANNEL, OwnIndex, file_of
from tests.support.wheels import sha256

OLD, LIB = file_of("lib 0.9"), file_of("lib 1.0")
CHANNELS = "".join(CHANNEL.format(name=n, wheels=f"{n}-files", root=n) for n in ("test", "stable"))
STABLE = ("--channel", "stable")
WITHDRAWALS = pytest.mark.parametrize("how", [(), ("--remove",)], ids=["yank", "removal"])
COPIES = pytest.mark.parametrize("command", ["publish", "promote"])


@pytest.fixture
def site(tmp_path, upstream):
    upstream.add(OLD, LIB)
    with OwnIndex(tmp_path, CHANNELS) as running:
        yield running


def link(site, upstream, channel="stable"):
    source = ("--from-index", upstream.index, "--links-only", "--package", "lib")
    return site.run("publish", *source, "--channel", channel)


def copy(site, command, *flags, project="lib", file=LIB):
    if command == "publish":
        return site.publish(file, flags=(*STABLE, *flags))
    site.publish(file, flags=("--channel", "test"))
    release = ("--package", f"{project}==1.0")
    return site.run("promote", "--from", "test", "--to", "stable", *release, *flags)


def withdraw(site, *how):
    return site.run("withdraw", *STABLE, "--package", "lib==1.0", "--reason", "bad", *how)


def gets(site):
    return site.gets("lib", index="stable")


@COPIES
@WITHDRAWALS
def test_a_withdrawal_of_the_copy_holds_also_against_its_rollback(site, upstream, command, how):
    link(site, upstream)
    run = copy(site, command).json["run"]
    assert site.get("stable/lib/index.html").count(b">lib-1.0") == 1
    withdrawal = withdraw(site, *how).json["run"]
    assert withdrawal in site.run("rollback", run, "--cascade", expect=5).stderr
    assert gets(site) == {"lib-0.9"}
    site.run("rollback", withdrawal)
    site.run("rollback", run)
    assert site.listed("lib", "stable")[LIB[0]]["url"].startswith(upstream.url)


@COPIES
@pytest.mark.parametrize("is_saved_before", [False, True])
def test_the_copy_keeps_the_links_yank(site, upstream, command, is_saved_before):
    link(site, upstream)
    saved = is_saved_before and copy(site, command, "--save").json["run"]
    withdraw(site)
    if saved:
        site.run("stage", "--run", saved)
        assert "was yanked" in site.run("commit", "--run", saved, expect=5).stderr
    assert "will be too" in copy(site, command).stderr
    assert gets(site) == {"lib-0.9"}


@COPIES
def test_a_saved_copy_does_not_join_a_link_that_came_later(site, upstream, command):
    saved = copy(site, command, "--save").json["run"]
    link(site, upstream)
    site.run("stage", "--run", saved)
    assert "has come to link" in site.run("commit", "--run", saved, expect=5).stderr
    copy(site, command)
    assert site.get("stable/lib/index.html").count(b">lib-1.0") == 1


@WITHDRAWALS
def test_a_file_that_is_listed_both_ways_is_withdrawn_both_ways(site, upstream, how):
    site.publish(OLD, LIB, flags=STABLE)
    second = f'<a href="{upstream.url}/files/{LIB[0]}#sha256={sha256(LIB[1])}">{LIB[0]}</a>'
    page = site.get("stable/lib/index.html").replace(b"</body>", f"{second}</body>".encode())
    site.put("stable/lib/index.html", page)
    (site.root / "stable/lib/index.v1_json").unlink()
    withdraw(site, *how)
    assert gets(site) == {"lib-0.9"}


@COPIES
def test_a_strangers_higher_version_is_named(site, upstream, command):
    upstream.add(file_of("lib 9.0"))
    link(site, upstream)
    assert "lib-9.0-py3-none-any.whl, which installers may prefer" in copy(site, command).stderr


def test_index_names_a_file_that_a_link_keeps_off_the_page(site, upstream):
    link(site, upstream)
    site.copy_in(LIB, folder="stable-files")
    assert f"{LIB[0]} is not listed" in site.run("index", *STABLE).stderr
    copy(site, "publish")
    assert site.listed("lib", "stable")[LIB[0]]["url"].startswith("../")


def test_a_promotion_brings_back_no_link_that_was_taken_away(site, upstream):
    link(site, upstream, "test")
    copy(site, "promote", project="app", file=file_of("app 1.0", "lib"))
    withdraw(site, "--remove", "--package", "lib==0.9")
    copy(site, "promote", project="tool", file=file_of("tool 1.0", "lib"))
    assert not site.listed("lib", "stable")
