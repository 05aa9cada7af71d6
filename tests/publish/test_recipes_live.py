"""Recipes that rename a wheel, change its metadata or bring files, through both stores."""

import shutil

import pytest

from tests.support.libraries import broken_torch_files
from tests.support.programs import INSTALLERS, install, run_python
from tests.support.publishing import KEY, NAME, statuses
from tests.support.wheels import build_wheel, contents, wheel_bytes


@pytest.fixture
def recipe(tmp_path):
    def write(kind, keys, header=""):
        path = tmp_path / f"{kind}.toml"
        path.write_text(f'name = "test"\n{header}\n[[fix]]\nkind = "{kind}"\n{keys}\n')
        return "--recipe", path

    return write


@pytest.mark.any_store
def test_the_sidecar_follows_a_metadata_fix_and_its_rollback(release, mend, recipe):
    release.publish_broken()
    before = release.snapshot()
    run = mend("repackage", *recipe("add-requirement", 'requirement = "six"')).json["run"]
    assert b"Requires-Dist: six" in release.get(f"{KEY}.metadata", "r2")
    release.assert_agreement()
    mend("rollback", run)
    assert release.snapshot() == before


@pytest.mark.any_store
def test_a_build_tag_reissues_beside_the_original(release, mend, wire, tmp_path):
    release.channel = "whl"
    [(key, old)] = release.publish_broken().items()
    before = release.snapshot()
    command = ("repackage", "--channel", "release", "--build-tag", "1")

    report = mend(*command).json

    [wheel] = report["wheels"]
    assert (wheel["key"], wheel["renamed_from"]) == (key.replace("-py3", "-1-py3"), NAME)
    assert release.get(key) == old
    release.assert_agreement()
    for installer in INSTALLERS:
        index = f"{release.public_url}/whl/rocm7.2/"
        install(installer, tmp_path / installer, "--index-url", index, "torch==2.13.0")
        assert run_python(tmp_path / installer).returncode == 0
    wire.requests.clear()
    assert (
        statuses(mend(*command)) == statuses(mend(*command, "--wheel", NAME)) == ["already-fixed"]
    )
    assert not wire.writes()
    mend("rollback", report["run"])
    assert release.snapshot() == before


@pytest.mark.parametrize(
    ("kind", "keys", "new_key"),
    [
        ("relabel", 'local = "rocm7.3"', KEY.replace("rocm7.2", "rocm7.3")),
        ("relabel", 'public = "2.13.1"', KEY.replace("2.13.0", "2.13.1")),
        ("relabel", 'local = ""', KEY.replace("rocm7.2/", "").replace("+rocm7.2", "")),
        ("retag", 'python = "py311"', KEY.replace("py3", "py311")),
    ],
)
@pytest.mark.any_store
def test_a_renamed_wheel_gets_its_own_key_and_links(
    release, mend, wire, recipe, kind, keys, new_key
):
    old = release.publish_broken()[KEY]
    before = release.snapshot()
    run = mend("repackage", *recipe(kind, keys)).json["run"]

    assert release.wheel_keys() == sorted([KEY, new_key])
    assert release.get(KEY) == old
    release.assert_agreement()
    wire.requests.clear()
    assert statuses(mend("repackage", *recipe(kind, keys))) == ["already-fixed"]
    assert not wire.writes()
    mend("rollback", run)
    assert release.snapshot() == before


@pytest.mark.any_store
def test_a_collision_is_refused(release, mend, wire, recipe):
    release.publish_broken(["rocm7.1", "rocm7.2"])
    both = mend("repackage", *recipe("relabel", 'local = "rocm7.3"'), expect=5)
    assert "would all become" in both.stderr
    release.put_wheel(KEY, wheel_bytes(NAME, {"torch/other.py": ""}))
    taken = mend("repackage", "--rocm", "7.1", *recipe("relabel", 'local = "rocm7.2"'), expect=5)
    assert f"{KEY} exists already" in taken.stderr
    assert not wire.writes()


@pytest.mark.any_store
def test_a_name_taken_on_the_mirror_alone_is_a_collision(release, mend):
    release.publish_broken()
    release.put_wheel(KEY.replace("-py3", "-1-py3"), wheel_bytes(NAME, {}), ["r2"])
    assert "exists already" in mend("repackage", "--build-tag", "1", expect=5).stderr


def test_a_reissue_with_another_patched_library_is_a_collision(release, mend, recipe):
    release.publish_broken()

    def reissue(rpath, expect=0):
        fix = recipe("set-rpath", f'path = "torch/lib/libnuma.so.1"\nrpath = "{rpath}"')
        return mend("repackage", "--wheel", NAME, "--build-tag", "1", *fix, expect=expect)

    reissue("$ORIGIN/wrong")
    assert statuses(reissue("$ORIGIN/wrong")) == ["already-fixed"]
    assert "exists already" in reissue("$ORIGIN/right", expect=5).stderr


@pytest.mark.any_store
def test_a_reissue_stops_if_its_source_was_rebuilt(release, mend):
    release.publish_broken()
    run = mend("stage", "--build-tag", "1").json["run"]
    release.put_wheel(KEY, wheel_bytes(NAME, {"torch/rebuilt.py": ""}))
    assert f"{KEY} was changed" in mend("commit", "--run", run, expect=5).stderr
    assert release.wheel_keys() == [KEY]


@pytest.mark.parametrize("form", ["name", "url"])
@pytest.mark.any_store
def test_a_label_that_is_no_variant_names_no_folder(release, mend, form):
    name = NAME.replace("rocm7.2", "git9844da95")
    key = f"whl/test/rocm7.2/{name}"
    release.put_wheel(key, wheel_bytes(name, broken_torch_files()))
    release.write_index()
    given = {"name": [name, "--rocm", "7.2"], "url": [f"{release.public_url}/{key}"]}[form]
    assert statuses(mend("repackage", "--wheel", *given)) == ["fixed"]
    assert release.wheel_keys() == [key]


@pytest.mark.minio
@pytest.mark.any_store
def test_a_key_taken_after_staging_is_not_overwritten(release, mend):
    release.publish_broken()
    [wheel] = mend("stage", "--build-tag", "1").json["wheels"]
    release.put(wheel["key"], b"someone else's", ["s3"])
    mend("commit", "--build-tag", "1", expect=5)
    assert release.get(wheel["key"]) == b"someone else's"


@pytest.mark.any_store
def test_a_stale_local_build_is_not_reissued_over_the_published_one(release, mend, tmp_path):
    release.publish_broken()
    stale = build_wheel(tmp_path, NAME, broken_torch_files() | {"torch/stale.py": ""})
    assert (
        "Hash mismatch" in mend("repackage", "--wheel", stale, "--build-tag", "1", expect=6).stderr
    )


@pytest.mark.any_store
def test_a_run_carries_its_recipe_and_files_to_other_jobs(release, mend, recipe, tmp_path):
    release.publish_broken()
    (tmp_path / "NOTICE").write_text("hello")
    run = mend("plan", "--save", *recipe("add-file", 'path = "torch/NOTICE"\nsource = "NOTICE"'))
    for path in list(tmp_path.iterdir()):
        path.unlink()
    mend("stage", "--run", run.json["run"])
    mend("commit", "--run", run.json["run"])
    assert contents(release.get(KEY))["torch/NOTICE"] == b"hello"


def test_a_failed_load_test_keeps_the_run_from_going_live(release, mend, recipe):
    release.publish_broken()
    before = release.snapshot()
    beside_the_point = recipe("add-requirement", 'requirement = "six"', 'smoke = "torch/lib/*.so"')
    assert "libnuma.so" in mend("stage", "--smoke", *beside_the_point, expect=6).stderr
    assert "not staged" in mend("commit", *beside_the_point, expect=1).stderr
    assert release.snapshot() == before
    assert statuses(mend("repackage", "--smoke")) == ["fixed"]


def test_a_saved_run_keeps_a_whole_folder(release, mend, recipe, tmp_path):
    release.publish_broken()
    (tmp_path / "more/deep").mkdir(parents=True)
    (tmp_path / "more/deep/a.py").write_text("a = 1\n")
    adding = recipe("add-file", 'path = "torch/more"\nsource = "more"')
    run = mend("plan", *adding, "--save").json["run"]
    shutil.rmtree(tmp_path / "more")
    mend("stage", "--run", run)
    mend("commit", "--run", run)
    assert contents(release.get(KEY))["torch/more/deep/a.py"] == b"a = 1\n"


def test_strict_stops_a_fix_and_a_promotion_before_any_write(release, mend, wire, recipe):
    release.publish_broken()
    missing = (*recipe("set-mode", 'path = "torch/absent"'), "--recipe", "rocm-bare-names")
    promote = ("promote", "--from", "test", "--to", "release", "--package", "torch==2.13.0")
    wire.requests.clear()
    for command in (("repackage",), promote):
        assert "skips its set-mode fix" in mend(*command, *missing, "--dry-run").stderr
        assert "allows no skip" in mend(*command, *missing, "--strict", expect=1).stderr
    assert not wire.writes()
