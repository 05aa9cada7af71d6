"""`--from-index`, `--links-only`, and files on other hosts."""

import hashlib

import pytest

from tests.support.own_index import Upstream, file_of
from tests.support.wheels import sha256

APP, LIB = file_of("app 1.0", "lib>=1"), file_of("lib 1.0")
DEMO = file_of("demo 1.0", text="print('broken')")


def copy(site, index, *flags, package="lib==1.0", expect=0):
    return site.run("publish", "--from-index", index, "--package", package, *flags, expect=expect)


def link(site, upstream, *flags, package="lib", expect=0):
    return copy(site, upstream.index, "--links-only", *flags, package=package, expect=expect)


def assert_nowhere(site, secret, *results):
    stored = str([each.read_bytes() for each in site.folder.rglob("*") if each.is_file()])
    assert secret not in stored + "".join(each.stdout + each.stderr for each in results)


@pytest.mark.parametrize("encoding", ["html", "json"])
def test_a_release_is_copied_from_another_index(site, encoding):
    with Upstream(encoding) as upstream:
        upstream.add(LIB, file_of("lib 2.0"), sdist := file_of("lib 1.0", tags=""))
        copy(site, f"{upstream.index}/ ", package="LIB == 1.0")
        assert list(site.listed("lib")) == [LIB[0]]
        copy(site, upstream.index, "--sdists")
    assert site.gets("lib") == {"lib-1.0"}
    assert site.get(f"packages/{sdist[0]}") == sdist[1]


@pytest.mark.parametrize("algorithm", ["sha256", "md5"])
def test_a_file_is_held_to_its_hash(site, upstream, algorithm):
    upstream.add(LIB, hashes={algorithm: hashlib.new(algorithm, b"other").hexdigest()})
    assert "Hash mismatch" in copy(site, upstream.index, expect=6).stderr
    assert not site.files()
    upstream.add(LIB, hashes={algorithm: hashlib.new(algorithm, LIB[1]).hexdigest()})
    copy(site, upstream.index)
    assert site.listed("lib")[LIB[0]]["hashes"] == {"sha256": sha256(LIB[1])}


def test_other_commands_select_there_too(site, upstream, tmp_path):
    upstream.add(DEMO)
    chosen = ("--from-index", upstream.index, "--package", "demo==1.0")
    assert site.run("audit", *chosen).json["wheels"]
    assert (
        site.run("status", *chosen, "--recipe", site.recipe).json["wheels"][0]["status"]
        == "still-needed"
    )
    site.run("repackage", *chosen, "--recipe", site.recipe)
    assert site.installed("pip", "demo") == "fixed"
    upstream.add(DEMO, hashes={"sha256": "0" * 64})
    site.run(
        "repackage", *chosen, "--recipe", site.recipe, "--output-dir", tmp_path / "out", expect=6
    )


def test_a_login_reaches_only_its_own_host(site, upstream, tmp_path_factory, monkeypatch):
    netrc = tmp_path_factory.mktemp("home") / "netrc"
    netrc.write_text("machine localhost login me password hush\ndefault login all password open\n")
    monkeypatch.setenv("NETRC", str(netrc))
    with Upstream() as storage:
        upstream.login, upstream.moved_to = "me:hush", storage.url
        for each in (upstream, storage):
            each.add(LIB)
        assert ".netrc" in copy(site, upstream.index, expect=8).stderr
        result = copy(site, upstream.index.replace("127.0.0.1", "localhost"), "--verbose")
    assert {login for host, _, login in (*storage.seen, *upstream.seen) if host != "localhost"} == {
        ""
    }
    assert storage.seen
    assert_nowhere(site, "hush", result)


def test_a_password_or_a_signed_query_is_never_kept(site, upstream):
    upstream.add(LIB, DEMO)
    upstream.login, upstream.query = "me:hush", "?signature=hush"
    upstream.files_at = f"{upstream.url}/files"
    index = upstream.index.replace("//", "//me:hush@")
    results = [
        copy(site, index, "--save", expect=2),
        copy(site, index, "--links-only", expect=2),
        copy(site, index, "--verbose"),
        site.run(
            "repackage", "--from-index", index, "--package", "demo==1.0", "--recipe", site.recipe
        ),
        copy(site, index, package="absent==1", expect=3),
    ]
    upstream.query = ""
    upstream.add(APP)
    results.append(copy(site, index, "--links-only", package="app"))
    assert_nowhere(site, "hush", *results)
    assert site.gets("lib", "demo") == {"lib-1.0", "demo-1.0"}


@pytest.mark.parametrize("encoding", ["html", "json"])
def test_links_follow_upstream_but_never_change_a_hash_or_go(site, encoding):
    with Upstream(encoding) as upstream:
        upstream.add(LIB)
        first = link(site, upstream).json["run"]
        site.publish(APP)
        assert site.gets("app") == {"app-1.0", "lib-1.0"}
        assert not any(key.startswith("packages/lib") for key in site.files())
        assert not link(site, upstream).json["run"]
        upstream.add(LIB, hashes={"sha256": "0" * 64})
        upstream.add(newer := file_of("lib 2.0"))
        assert "hash has changed" in link(site, upstream).stderr
        assert site.listed("lib")[LIB[0]]["hashes"] == {"sha256": sha256(LIB[1])}
        assert site.gets("app") == {"app-1.0", "lib-2.0"}
        upstream.add(newer, yanked="broken")
        link(site, upstream)
        assert site.gets("app") == {"app-1.0", "lib-1.0"}
        before, upstream.is_down = site.files(), True
        link(site, upstream, expect=8)
        upstream.is_down = False
        del upstream.files[LIB[0]]
        link(site, upstream)
        assert site.files() == before
        site.run("rollback", first)
        assert site.versions("lib") == ["2.0"]


def test_a_project_whose_files_we_hold_gets_no_links(site, upstream):
    site.publish(LIB)
    upstream.add(file_of("lib 99.0"))
    assert "holds files of lib" in link(site, upstream, expect=5).stderr


def test_a_file_elsewhere_is_yanked_unlisted_audited_and_checked(site, upstream):
    upstream.add(LIB, newer := file_of("lib 2.0"))
    link(site, upstream)
    before, newest = site.files(), ("--package", "lib==2.0")
    site.run("withdraw", *newest, "--reason", "broken")
    assert site.gets("lib") == {"lib-1.0"}
    site.run("rollback", "last")
    assert site.files() == before
    run = site.run("withdraw", *newest, "--reason", "broken", "--remove").json["run"]
    assert "took off" in link(site, upstream).stderr
    assert site.gets("lib==2.0") is None
    site.run("withdraw", *newest, "--reason", "broken", "--remove")
    site.run("rollback", run)
    site.run("refresh", "--run", "last")
    assert site.files() == before
    assert (
        "can't be changed"
        in site.run("repackage", *newest, "--recipe", site.recipe, expect=3).stderr
    )
    assert site.run("audit", *newest).json["wheels"]
    assert not site.run("check").json["findings"]
    upstream.files[LIB[0]] += b"x"
    assert [f["check"] for f in site.run("check", "--rehash", expect=4).json["findings"]] == [
        "link-hash-wrong"
    ]
    del upstream.files[newer[0]]
    assert [f["check"] for f in site.run("check", expect=4).json["findings"]] == ["file-not-served"]


def test_a_link_is_withdrawn_only_where_that_is_asked_for(with_variants, upstream):
    site = with_variants
    upstream.add(LIB)
    for channel in ("test", "stable"):
        link(site, upstream, "--channel", channel, "--variant", "cpu,cu130")
    chosen = ("--package", "lib==1.0", "--channel", "test", "--variant", "cpu")
    site.run("withdraw", *chosen, "--reason", "x", "--remove")
    indexes = ("test/cpu", "test/cu130", "stable/cpu")
    assert [site.versions("lib", each) for each in indexes] == [[], ["1.0"], ["1.0"]]


def test_a_new_variant_brings_the_links_that_it_needs(with_variants, upstream):
    site, where = with_variants, ("--channel", "test", "--variant", "cu130")
    upstream.add(
        file_of("lib 1.0", "base", "idle; extra == 'x'"), file_of("base 1.0"), file_of("idle 1.0")
    )
    link(site, upstream, *where, package="lib base idle")
    site.publish(APP, flags=where)
    site.run("promote", "--from", "test", "--to", "stable", "--package", "app==1.0", "--check")
    assert site.gets("app", index="stable/cu130") == {"app-1.0", "lib-1.0", "base-1.0"}
    assert not site.listed("idle", "stable/cu130")
    site.run("rollback", "last")
    assert not [key for key in site.files() if key.startswith("stable/")]


def test_a_copy_takes_the_place_of_its_link(site, upstream):
    upstream.add(file_of("lib 1.0"), file_of("lib 2.0"))
    source = ("publish", "--from-index", upstream.index, "--package")
    site.run(*source, "lib", "--links-only")
    before = site.files()
    run = site.run(*source, "lib==2.0").json["run"]
    assert site.get("simple/lib/index.html").count(b">lib-2.0") == 1
    assert site.listed("lib")["lib-2.0-py3-none-any.whl"]["url"].startswith("../../packages/")
    site.run("rollback", run)
    assert site.files() == before
    site.run("withdraw", "--package", "lib==2.0", "--reason", "CVE")
    site.run(*source, "lib==2.0")
    assert site.listed("lib")["lib-2.0-py3-none-any.whl"]["yanked"] == "CVE"


def test_a_strangers_higher_version_does_not_push_ours_out(site, upstream):
    upstream.add(file_of("lib 9.0"), file_of("dep 9.0"))
    linking = ("publish", "--from-index", upstream.index, "--links-only", "--package")
    site.run(*linking, "lib")
    saved = site.run(*linking, "dep", "--save").json["run"]
    ours = (file_of("lib 1.0"), file_of("lib 2.0"), file_of("dep 1.0"))
    assert "lib-9.0-py3-none-any.whl, which installers may prefer" in site.publish(*ours).stderr
    assert "has come to hold" in site.run("commit", "--run", saved, expect=5).stderr
    site.run("withdraw", "--keep-last", "1", "--remove")
    assert site.versions("lib") == ["2.0", "9.0"]


def test_a_malformed_hash_is_not_listed(site, upstream):
    upstream.add(file_of("lib 1.0"))
    upstream.add(file_of("lib 2.0"), hashes={"sha256": "abc"})
    done = site.run("publish", "--from-index", upstream.index, "--links-only", "--package", "lib")
    assert "malformed" in done.stderr
    assert site.versions("lib") == ["1.0"]


def test_a_misplaced_flag_does_not_show_its_password(site):
    said = site.run("index", "--from-index=http://me:s3cr3t@127.0.0.1/x?s3cr3t", expect=2)
    assert "127.0.0.1/x" in said.stderr
    assert "s3cr3t" not in said.stderr + said.stdout
