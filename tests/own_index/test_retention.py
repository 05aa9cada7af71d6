"""`withdraw` by range, age and count."""

import random

import pytest

from tests.support.own_index import CHANNEL, MAIN, OwnIndex, file_of
from tests.support.sites import MINIMAL, StaticSite, page_of
from tests.support.wheels import File, wheel_bytes


def fill(site, ages):
    """`ages` has the days since each release was uploaded."""
    for release, days in ages.items():
        site.copy_in(
            file_of(*release) if isinstance(release, tuple) else file_of(release), days_old=days
        )
    site.run("index")


def retire(site, *flags, expect=0):
    return site.run("withdraw", "--remove", *flags, expect=expect)


def spared(result):
    return {
        f"{each['project']} {each['version']}": each["reason"] for each in result.json["spared"]
    }


@pytest.mark.parametrize(
    ("flags", "left"),
    [
        (["--package", "lib<3"], "3.0 4.0 5.0"),
        (["--package", "LIB >= 2, < 4"], "1.0 4.0 5.0"),
        (["--package", "lib==2.*"], "1.0 3.0 4.0 5.0"),
        (["--older-than", "15"], "2.0 4.0 5.0"),
        (["--keep-last", "3"], "3.0 4.0 5.0"),
        (["--keep-last", "3", "--older-than", "15"], "2.0 3.0 4.0 5.0"),
        (["--package", "lib>1", "--older-than", "15"], "1.0 2.0 4.0 5.0"),
        (["--keep-last", "0"], "5.0"),
        (["--older-than", "999999999"], "1.0 2.0 3.0 4.0 5.0"),
    ],
)
def test_a_version_goes_only_if_every_condition_selects_it(site, flags, left):
    site.copy_in(file_of("lib 2.0", tags=""), days_old=1)  # The newest file decides.
    site.copy_in(file_of("lib 1.0", tags=""), days_old=50)
    fill(site, {"lib 1.0": 50, "lib 2.0": 40, "lib 3.0": 30, "lib 4.0": 10, "lib 5.0": 0})
    retire(site, *flags)
    assert site.versions("lib") == left.split()
    assert {key.split("-")[1][:3] for key in site.files() if key.startswith("packages/")} == set(
        left.split()
    )
    assert not retire(site, *flags).json["run"]


def test_the_newest_and_the_newest_final_release_on_offer_are_spared(site):
    fill(site, dict.fromkeys(["lib 1.0", "lib 2.0", "lib 3.0", "lib 4.0rc1", "lib 4.0rc2"], 9))
    site.run("withdraw", "--package", "lib==3.0", "--reason", "broken")
    assert set(spared(retire(site, "--older-than", "1"))) == {"lib 2.0", "lib 4.0rc2"}
    assert site.gets("lib") == {"lib-2.0"}


def test_what_a_kept_wheel_needs_is_spared_however_indirectly(site):
    releases = [("app 1.0", "lib==1.0"), ("app 2.0", "lib<3"), "lib 1.0", ("lib 2.0", "base==1.0")]
    fill(
        site,
        dict.fromkeys([*releases, "lib 1.5", "lib 3.0", "base 0.1", "base 1.0", "base 2.0"], 9),
    )
    before = site.files()
    result = retire(site, "--keep-last", "1")
    assert spared(result) == {
        "base 1.0": "lib-2.0-py3-none-any.whl needs it",
        "lib 2.0": "app-2.0-py3-none-any.whl needs it",
    }
    assert site.gets("app") == {"app-2.0", "lib-2.0", "base-1.0"}
    assert site.versions("lib") == ["2.0", "3.0"]
    site.run("rollback", "last")
    assert site.files() == before


def test_a_dependency_stays_for_a_platform_that_its_newer_version_lacks(site):
    site.copy_in(
        file_of("lib 1.0", tags="py3-none-win_amd64"),
        file_of("lib 2.0", tags="py3-none-linux_x86_64"),
    )
    fill(site, {("app 1.0", "lib"): 0})
    assert list(spared(retire(site, "--keep-last", "1"))) == ["lib 1.0"]


def test_nothing_goes_if_a_kept_wheel_cannot_be_read(site):
    fill(site, {"app 1.0": 0, "lib 1.0": 9, "lib 2.0": 0})
    (site.root / "packages/app-1.0-py3-none-any.whl.metadata").unlink()
    site.put("packages/app-1.0-py3-none-any.whl", b"damaged")
    before = site.files()
    assert "Nothing goes" in retire(site, "--package", "lib<2", expect=7).stderr
    assert site.files() == before


def test_each_variant_is_counted_by_itself(with_variants):
    site = with_variants
    site.copy_in(file_of("lib 1.0+cpu"), file_of("lib 2.0+cpu"), folder="test/cpu")
    site.copy_in(file_of("lib 0.9+cu1"), file_of("lib 1.0+cu1"), folder="test/cu1")
    site.run("index", "--channel", "test")
    retire(site, "--channel", "test", "--keep-last", "1")
    assert [site.versions("lib", f"test/{each}") for each in ("cpu", "cu1")] == [
        ["2.0+cpu"],
        ["1.0+cu1"],
    ]


def test_what_another_channel_links_to_is_spared_even_since_the_plan(tmp_path):
    with OwnIndex(
        tmp_path, MAIN + CHANNEL.format(name="stable", wheels="packages", root="stable")
    ) as site:
        site.publish(*(file_of(f"lib {n}.0") for n in (1, 2, 3)), flags=["--channel", "main"])
        flags = ("--channel", "main", "--keep-last", "1")
        run = retire(site, *flags, "--save").json["run"]
        site.run("stage", "--run", run)
        site.run("promote", "--from", "main", "--to", "stable", "--package", "lib==1.0")
        assert "stable channel" in site.run("commit", "--run", run, expect=5).stderr
        assert spared(retire(site, *flags)) == {"lib 1.0": "the stable channel links to it"}
        assert site.gets("lib", index="stable") == {"lib-1.0"}


def test_a_saved_run_does_not_take_the_last_version(site):
    fill(site, {"lib 1.0": 0, "lib 2.0": 0})
    run = retire(site, "--keep-last", "1", "--save").json["run"]
    site.run("stage", "--run", run)
    site.run("withdraw", "--package", "lib==2.0", "--remove", "--reason", "broken")
    site.run("commit", "--run", run, expect=5)
    assert site.gets("lib") == {"lib-1.0"}


@pytest.mark.parametrize(("needed", "status"), [("lib<2", 5), ("lib", 0), ("lib<1", 0)])
@pytest.mark.parametrize("is_saved_first", [False, True])
def test_a_saved_run_does_not_take_what_a_new_wheel_needs(site, needed, status, is_saved_first):
    fill(site, {"lib 1.0": 0, "lib 2.0": 0})
    publish = ("publish", site.dist(file_of("app 1.0", needed)))
    if is_saved_first:
        site.run(*publish, "--save")
    run = retire(site, "--keep-last", "1", "--save").json["run"]
    site.run("stage", "--run", run)
    site.run(*publish)
    site.run("commit", "--run", run, expect=status)
    assert len(site.listed("lib")) == (2 if status else 1)
    if status:
        assert spared(retire(site, "--keep-last", "1")).keys() == {"lib 1.0"}
        assert site.gets("app") == {"app-1.0", "lib-1.0"}


@pytest.mark.parametrize("is_linked", [False, True])
def test_a_saved_run_judges_a_new_wheel_as_its_plan_would(site, upstream, is_linked):
    site.publish(file_of("lib 1.0"), file_of("lib 2.0", python=">=3.99"))
    run = retire(site, "--keep-last", "1", "--save").json["run"]
    upstream.add(app := file_of("app 1.0", "lib"))
    linking = ("--from-index", upstream.index, "--links-only", "--package", "app")
    site.run("publish", *(linking if is_linked else [site.dist(app)]))
    site.run("stage", "--run", run)
    assert f"{app[0]} needs it" in site.run("commit", "--run", run, expect=5).stderr
    assert site.gets("app") == {"app-1.0", "lib-1.0"}


def test_without_remove_it_yanks(site):
    fill(site, {"lib 1.0": 0, "lib 2.0": 0})
    site.run("withdraw", "--package", "lib<2")
    assert [each.get("yanked") for each in site.listed("lib").values()] == [
        "retention: lib<2",
        None,
    ]


@pytest.mark.minio
def test_a_removal_reads_no_file_and_prune_frees_what_the_dry_run_said(release, wire, mend):
    filler = {"big": File(random.Random(0).randbytes(300_000), stored=True)}
    names = [f"torch-{n}.0+cpu-py3-none-any.whl" for n in (1, 2, 3)]
    for name in names:
        release.put_wheel(f"{release.channel}/cpu/{name}", wheel_bytes(name, filler))
    unhashed = f"{release.channel}/cpu/{names[0]}"
    release.put(unhashed, release.get(unhashed))
    release.write_index()
    before, flags = release.snapshot(), ("--keep-last", "1", "--remove")
    promised = mend("withdraw", *flags, "--dry-run").json["bytes_to_free"]
    run = mend("withdraw", *flags).json["run"]
    assert not [
        r for r in wire.requests if r.operation == "GetObject" and r.key.endswith((".whl", ".bak"))
    ]
    backups = mend("prune", "--older-than", "0", "--dry-run").json["backups"]
    assert promised == sum(each["size"] for each in backups) > 4 * 300_000
    mend("rollback", run)
    assert release.get(unhashed) == wheel_bytes(names[0], filler)
    assert release.snapshot().keys() == before.keys()


def test_a_file_with_no_hash_anywhere_comes_back(tmp_path):
    with StaticSite(tmp_path, MINIMAL) as site:
        files = dict([file_of("lib 1.0"), file_of("lib 2.0")])
        for name, data in files.items():
            site.put(f"files/{name}", data)
        site.put(
            "simple/lib/index.html", page_of(*(f'<a href="/files/{n}">{n}</a>' for n in files))
        )
        before = site.files()
        [gone] = retire(site, "--keep-last", "1").json["wheels"]
        assert (gone["filename"], gone["old_sha256"]) == ("lib-1.0-py3-none-any.whl", None)
        site.run("rollback", "last")
        assert site.files() == before


@pytest.mark.parametrize(
    ("flags", "status", "said"),
    [
        (["--package", "lib<"], 2, "range of versions"),
        (["--package", "lib<2", "lib>3"], 2, "named twice"),
        (["--package", "absent<2"], 3, "no file of absent"),
        (["--keep-last", "1", "--wheel", "lib-1.0-py3-none-any.whl"], 2, "whole versions"),
        (["--package", "lib==1.0"], 2, "--reason"),
    ],
)
def test_refusals(site, flags, status, said):
    fill(site, {"lib 1.0": 0})
    assert said in retire(site, *flags, expect=status).stderr


@pytest.mark.parametrize(
    "newer",
    [{"python": ">=3.99"}, {"tags": "cp39-none-win_amd64"}, {"tags": "py3-none-win_amd64"}],
    ids=str,
)
def test_a_newer_version_stands_in_only_where_it_installs(site, newer):
    site.publish(file_of("app 1.0", "lib"), file_of("lib 0.5"), file_of("lib 1.0"))
    site.publish(file_of("lib 2.0", **newer))
    retire(site, "--keep-last", "1")
    assert site.versions("lib") == ["1.0", "2.0"]


def test_requirements_must_hold_together(site):
    pairs = [file_of(f"vision {n}", f"torch=={n}") for n in ("0.5", "1.0", "2.0")]
    torches = [file_of(f"torch {n}") for n in ("0.5", "1.0", "2.0")]
    libs = [file_of(f"lib {n}") for n in ("1.0", "2.0", "3.0")]
    app = file_of("app 1.0", "torch==1.0", "vision", "lib<3", "mid")
    site.publish(app, file_of("mid 1.0", "lib!=2.0"), *pairs, *torches, *libs)
    retire(site, "--keep-last", "1")
    assert site.versions("vision") == site.versions("torch") == ["1.0", "2.0"]
    assert site.gets("app")


def test_a_file_stands_in_only_on_the_pages_that_list_it(with_variants):
    site, libs = with_variants, (file_of("lib 1.0"), file_of("lib 3.0"))
    on = ("--channel", "test", "--variant")
    site.publish(file_of("app 1.0", "lib<3"), *libs, flags=[*on, "cu130"])
    site.publish(file_of("lib 2.0"), flags=[*on, "none"])
    assert "lib 1.0" in spared(retire(site, "--channel", "test", "--keep-last", "1"))


def test_a_yank_keeps_its_reason_and_a_range_names_what_it_spares(site):
    fill(site, {"lib 1.0": 1, "lib 2.0": 1, "lib 3.0": 1, "other 1.0": 1})
    site.run("withdraw", "--package", "lib==1.0", "--reason", "CVE")
    result = site.run("withdraw", "--package", "lib>=1", "--reason", "old")
    assert [each.get("yanked") for each in site.listed("lib").values()] == ["CVE", "old", None]
    assert list(spared(result)) == ["lib 3.0"]
    assert "--package lib==3.0" in result.stderr
