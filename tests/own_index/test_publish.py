"""`publish`, judged by what pip and uv then install."""

import gzip
import subprocess
import sys
from datetime import UTC, datetime, timedelta

import pytest

from tests.support.own_index import CHANNEL, MAIN, OwnIndex, file_of
from tests.support.programs import find_pip, install
from tests.support.sites import JSON_TYPE, MINIMAL, OLDER, StaticSite, dumb_pypi, publish
from tests.support.wheels import File, sha256, wheel_bytes
from wheelmend.transaction.ledger import Ledger
from wheelmend.wheel.source import LocalFile

APP, LIB = file_of("app 1.0", "lib>=1"), file_of("lib 1.0")
SDIST = file_of("app 1.0", tags="")


def statuses(result):
    return {each["filename"]: each["status"] for each in result.json["wheels"]}


def test_an_empty_bucket_becomes_an_index_and_is_empty_again(in_bucket):
    site = in_bucket
    folder = site.dist(APP, LIB, SDIST, ("build.log", b"x"), (".gitignore", b"*"))
    assert set(statuses(site.run("publish", folder, "--dry-run")).values()) == {"would-fix"}
    assert not site.bucket.keys()
    result = site.run("publish", folder)
    assert "build.log" in result.stderr
    assert site.gets("app") == {"app-1.0", "lib-1.0"}
    assert site.get(f"packages/{APP[0]}") == APP[1]
    types = {"index.html": "text/html", "index.v1_json": JSON_TYPE}
    for folder_key in ("simple", "simple/app"):
        for name, content_type in types.items():
            assert site.bucket.head(f"{folder_key}/{name}")["ContentType"] == content_type
    again = site.run("publish", folder)
    assert (set(statuses(again).values()), again.json["run"]) == ({"already-fixed"}, None)
    assert not site.run("check").json["findings"]
    assert not site.run("index").json["run"]
    site.run("rollback", result.json["run"])
    assert not site.files()


def test_an_s3_prefix_is_a_folder(in_bucket):
    site = in_bucket
    site.copy_in(APP, LIB, ("notes.txt", b"x"), folder="builds/7")
    site.copy_in(file_of("app 2.0"), folder="builds/77")
    site.run("publish", f"s3://{site.bucket.buckets['s3']}/builds/7/")
    assert site.gets("app") == {"app-1.0", "lib-1.0"}


@pytest.mark.parametrize(("days", "fails"), [(-1, True), (1, False)])
@pytest.mark.parametrize("is_taken_over", [False, True])
def test_installers_can_go_by_the_upload_time(site, tmp_path, is_taken_over, days, fails):
    if is_taken_over:
        dumb_pypi(site)
        site.run("index")
    else:
        site.publish(file_of("demo_pkg 1.0"))
    cutoff = (datetime.now(UTC) + timedelta(days)).isoformat()
    index = ("--index-url", f"{site.url}/simple/", "demo-pkg")
    uv = install("uv", tmp_path / "uv", "--exclude-newer", cutoff, *index, check=False)
    command = [sys.executable, "-S", find_pip("new"), "install", "--dry-run", "--no-cache-dir"]
    pip = subprocess.run([*command, "--uploaded-prior-to", cutoff, *index], capture_output=True)
    assert (bool(uv.returncode), bool(pip.returncode)) == (fails, fails), (uv.stderr, pip.stderr)


def test_other_bytes_need_replace_and_on_an_immutable_channel_consent(tmp_path):
    rebuilt = file_of("lib 1.0", text="new = 1", python=">=3.10")
    with OwnIndex(tmp_path, MAIN + "immutable = true\n") as site:
        site.publish(LIB)
        before = site.files()
        assert "--replace" in site.publish(rebuilt, APP, expect=5).stderr
        assert "--overwrite-release" in site.publish(rebuilt, flags=["--replace"], expect=2).stderr
        assert site.files() == before
        site.publish(rebuilt, flags=["--replace", "--overwrite-release"])
        entry = site.listed("lib")[LIB[0]]
        assert (entry["hashes"], entry["requires-python"]) == (
            {"sha256": sha256(rebuilt[1])},
            ">=3.10",
        )
        assert site.gets("lib") == {"lib-1.0"}
        site.run("rollback", "last")
        assert site.files() == before


def test_a_rebuild_that_lacks_a_fix_is_named(site):
    broken, rebuilt = (file_of("demo 1.0", text=f"print('broken') # {n}") for n in (1, 2))
    site.publish(broken, flags=["--recipe", site.recipe])
    assert site.installed("uv", "demo") == "fixed"
    assert "cure" in site.publish(rebuilt, flags=["--replace", "--check"], expect=4).stderr
    site.publish(rebuilt, flags=["--replace", "--check", "--recipe", site.recipe])
    assert site.installed("uv", "demo") == "fixed"


def test_check_and_audit_refuse_before_anything_is_live(tmp_path):
    with OwnIndex(tmp_path, MAIN + "self-contained = true\n") as site:
        assert "app -> lib" in site.publish(APP, flags=["--check"], expect=4).stderr
        unsound = file_of("lib 1.0", "not a requirement")
        assert "audit" in site.publish(unsound, flags=["--audit"], expect=4).stderr
        assert not site.files()
        site.publish(APP, LIB, flags=["--check", "--audit"])


@pytest.mark.parametrize(
    ("files", "status", "said"),
    [
        ([LIB, (APP[0], APP[1][:-30])], 7, APP[0]),
        ([LIB, (APP[0].replace("1.0", "2.0"), APP[1])], 7, "2.0"),
        ([LIB, ("app.whl", APP[1])], 2, "app.whl"),
        ([LIB, (SDIST[0], b"")], 7, "is empty"),
        ([("notes.txt", b"x")], 3, "holds no wheel"),
    ],
)
def test_one_bad_file_holds_up_all(site, files, status, said):
    assert said in site.publish(*files, expect=status).stderr
    assert not site.files()


def test_paths_as_people_and_workflows_give_them(site):
    one, other = site.dist(APP), site.dist(LIB)
    spaced = one.rename(one.with_name("my dist, 1"))
    result = site.run("publish", f"{spaced}\r\n{other}/*.whl\n", other / LIB[0], f"{other},{other}")
    assert statuses(result) == {APP[0]: "fixed", LIB[0]: "fixed"}
    rival = site.dist(file_of("lib 1.0", text="other"))
    assert "both become" in site.run("publish", other, rival, expect=5).stderr


def test_a_signature_goes_with_its_file(site):
    site.publish(LIB, (f"{LIB[0]}.asc", b"signed"), (f"{APP[0]}.asc", b"stray"))
    assert site.listed("lib")[LIB[0]]["gpg-sig"] is True
    assert [key for key in site.files() if key.endswith(".asc")] == [f"packages/{LIB[0]}.asc"]


def test_variants(with_variants):
    site, labelled = with_variants, file_of("app 1.0+cpu", "lib")
    assert "--variant" in site.publish(labelled, flags=["--channel", "test"], expect=2).stderr
    site.run("publish", "--channel", "test", "--variant", "cpu", "cu130", site.dist(LIB))
    site.publish(labelled, flags=["--channel", "test"])
    assert site.gets("app", index="test/cpu") == {"app-1.0+cpu", "lib-1.0"}
    assert list(site.listed("lib", "test/cu130")) == [LIB[0]]
    assert b'href="cu130/"' in site.get("test/index.html")


def test_another_generators_pages_keep_their_form(tmp_path):
    with StaticSite(tmp_path, MINIMAL) as site:
        publish(site, OLDER)
        before = site.files()
        (wheel := tmp_path / "demo_pkg-2.0-py3-none-any.whl").write_bytes(
            file_of("demo_pkg 2.0")[1]
        )
        site.run("publish", wheel)
        assert site.installed("uv", "demo-pkg==2.0") is not None
        assert b"wheelmend" not in site.get("simple/demo-pkg/index.html")
        site.run("rollback", "last")
        assert site.files() == before


def test_repackage_points_to_publish(site):
    wheel = site.dist(LIB) / LIB[0]
    assert "wheelmend publish" in site.run("repackage", "--wheel", wheel, expect=2).stderr
    assert (
        "wheelmend publish"
        in site.run("repackage", "--wheel", wheel, "--recipe", site.recipe).stderr
    )


def test_a_file_that_changes_after_the_plan_does_not_go_live(site):
    folder = site.dist(LIB)
    run = site.run("publish", folder, "--save").json["run"]
    (folder / LIB[0]).write_bytes(file_of("lib 1.0", text="other")[1])
    assert "Hash mismatch" in site.run("stage", "--run", run, expect=6).stderr
    assert not site.files()


def test_a_top_level_project_is_not_taken_for_a_variant(tmp_path):
    channel = CHANNEL.format(name="main", wheels="test/{variant}", root="test/{variant}")
    with OwnIndex(tmp_path, f"{channel}top-level-everywhere = true\n") as site:
        site.publish(file_of("demo 1.0"))
        site.publish(file_of("demo 2.0"), file_of("lib 1.0"))
        assert "a new variant" in site.publish(file_of("app 1.0"), flags=["--variant=cpu"]).stderr
        site.publish(file_of("all 1.0"), flags=["--variant=all"])
        site.run("index")
        assert site.versions("demo", "test") == site.versions("demo", "test/cpu") == ["1.0", "2.0"]
        assert not [key for key in site.files() if key.startswith("test/demo/all")]
        for release, variant in (("x 1.0", "demo"), ("cpu 1.0", "none")):
            refusal = site.publish(file_of(release), flags=["--variant", variant], expect=2)
            assert "both a variant and a top-level project" in refusal.stderr


def test_damage_inside_a_file_keeps_it_off_the_index(site):
    name = "demo-1.0-py3-none-any.whl"
    damaged = wheel_bytes(name, {"demo.dat": File(b"good", stored=True)}).replace(b"good", b"evil")
    logs = wheel_bytes(name, {"today.log": ""})
    for file in ((name, damaged), ("demo-1.0.tar.gz", b"<html>404"), ("logs-2024.zip", logs)):
        site.publish(file, expect=7)
    site.copy_in((name, damaged))
    site.run("index", expect=4)
    assert not site.listed("demo")


def test_the_rollback_of_a_replacement_lists_nothing_new(site):
    site.publish(file_of("other 1.0"))
    site.copy_in(file_of("demo 1.0"))
    before = site.files()
    run = site.publish(file_of("demo 1.0", text="new"), flags=["--replace"]).json["run"]
    site.run("rollback", run)
    assert site.files() == before


@pytest.mark.minio
@pytest.mark.parametrize("keeps_its_times", [False, True])
def test_a_file_that_changes_between_plan_and_upload_does_not_go_live(
    in_bucket, monkeypatch, keeps_its_times
):
    folder, record = in_bucket.dist(file_of("lib 1.0", text="a")), Ledger.record

    def record_and_rebuild(*args):
        record(*args)
        (folder / LIB[0]).write_bytes(file_of("lib 1.0", text="b")[1])

    monkeypatch.setattr(Ledger, "record", record_and_rebuild)
    if keeps_its_times:  # As on a network disk, whose client has cached them.
        stamp = ((folder / LIB[0]).stat().st_size, 0)
        monkeypatch.setattr(LocalFile, "_stamp", lambda _: stamp)
    status, said = (8, "not those that were hashed") if keeps_its_times else (6, "Hash mismatch")
    assert said in in_bucket.run("publish", folder, expect=status).stderr
    assert not in_bucket.files()


def test_an_sdist_must_be_compressed_as_its_name_says(site):
    assert "is damaged" in site.publish((SDIST[0], gzip.decompress(SDIST[1])), expect=7).stderr


def test_no_page_goes_among_those_of_a_channel_that_lies_within(tmp_path):
    inner = CHANNEL.format(name="test", wheels="candidates", root="simple/test")
    with OwnIndex(tmp_path, MAIN + inner) as site:
        refusal = site.publish(file_of("test 1.0"), flags=("--channel", "main"), expect=2)
        assert "of the test channel" in refusal.stderr
        assert not site.files()
        site.publish(file_of("test 1.0"), flags=("--channel", "test"))
        site.publish(file_of("tests 1.0"), flags=("--channel", "main"))


def test_a_rollback_names_the_other_channel_that_loses_the_file(tmp_path):
    with OwnIndex(tmp_path, MAIN + CHANNEL.format(name="b", wheels="packages", root="b")) as site:
        run = site.publish(LIB, flags=("--channel", "main")).json["run"]
        site.publish(LIB, flags=("--channel", "b"))
        assert "The b channel lists the very same files" in site.run("rollback", run).stderr
