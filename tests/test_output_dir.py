"""`--output-dir` in a folder and in a bucket: staging for PyPI, and what must not be replaced."""

import os
import shutil
import tempfile
from pathlib import Path
from types import SimpleNamespace

import pytest

from tests.support.programs import INSTALLERS, install, repackage, run_python, wheelmend
from tests.support.proxy import error
from tests.support.two_channels import TwoChannels
from tests.support.wheels import File, build_wheel, contents, sha256, wheel_bytes

EXAMPLES = Path(__file__).parents[1] / "examples"
FOR_PYPI = ("--recipe", EXAMPLES / "recipes/prepare-for-pypi.toml")
NAME = "demo-1.0-py3-none-any.whl"


def demo(folder, label, tag="py3-none-any"):
    files = {"demo/__init__.py": f"print({label!r})"}
    return build_wheel(folder / "in", f"demo-1.0+{label}-{tag}.whl", files)


def in_bucket(release, prefix="staging/"):
    def files():
        return {key.removeprefix(prefix): release.get(key) for key in release.keys("s3", prefix)}

    def put(name, data):
        release.put(prefix + name, data, ["s3"])

    return SimpleNamespace(url=release.url(prefix), files=files, put=put)


@pytest.fixture(params=["folder", pytest.param("bucket", marks=pytest.mark.storage)])
def out(request, tmp_path):
    if request.param == "bucket":
        return in_bucket(request.getfixturevalue("release"))
    (folder := tmp_path / "out").mkdir()
    return SimpleNamespace(
        url=folder,
        files=lambda: {path.name: path.read_bytes() for path in folder.iterdir()},
        put=lambda name, data: (folder / name).write_bytes(data),
    )


def stage(out, *wheels, more=(), expect=0):
    flags = ("--wheel", *wheels, "--output-dir", out.url, *FOR_PYPI, *more)
    return wheelmend("repackage", *flags, expect=expect)


def test_cpu_wheels_never_replace_cuda_ones(out, tmp_path):
    cuda, cpu = demo(tmp_path, "cu130"), demo(tmp_path, "cpu")
    harmless = demo(tmp_path, "cpu", "py3-none-win_amd64")
    message = stage(out, harmless, cuda, cpu, expect=2).stderr
    assert (cuda.name in message, cpu.name in message, out.files()) == (True, True, {})

    stage(out, cuda)
    staged = out.files()
    for wheels, more in (([cpu], []), ([harmless, cpu], []), ([cpu], ["--dry-run"])):
        message = stage(out, *wheels, more=more, expect=5).stderr
        assert f"another input wheel, whose SHA-256 is {sha256(cuda)}" in message
        assert out.files() == staged
    assert list(staged) == [NAME]
    assert contents(staged[NAME])["demo/__init__.py"] == b"print('cu130')"


@pytest.mark.parametrize("tags", [["py3-none-any"], ["py3-none-any", "py3-none-win32"]])
def test_the_same_input_may_come_again_with_a_corrected_recipe(out, tmp_path, tags):
    wheels = [demo(tmp_path, "cu130", tag) for tag in tags]
    stage(out, *wheels)
    first = out.files()
    stage(out, *wheels)
    assert out.files() == first

    recipe = tmp_path / "more.toml"
    recipe.write_text('name = "more"\n[[fix]]\nkind = "add-requirement"\nrequirement = "six"\n')
    moved = [shutil.move(wheel, tmp_path) for wheel in wheels]
    stage(out, *moved, more=["--recipe", recipe])
    assert out.files().keys() == first.keys()
    assert all(b"six" in contents(f)["demo-1.0.dist-info/METADATA"] for f in out.files().values())


def test_a_file_of_unknown_origin_gives_way_only_to_its_own_bytes(out, tmp_path):
    wheel = demo(tmp_path, "cu130")
    stage(out, wheel)
    ours = out.files()[NAME]
    theirs = ours.replace(b"PK", b"pk")
    out.put(NAME, theirs)  # In a folder the file keeps its attribute, as under `cp`.
    message = stage(out, wheel, expect=5).stderr
    assert "not known what it was made from" in message
    assert "delete it first" in message
    assert out.files() == {NAME: theirs}

    out.put(NAME, ours)
    stage(out, wheel)
    assert out.files() == {NAME: ours}


@pytest.mark.parametrize(
    "url", ["gs://b/p", "https://u:hunter2@h/p", "file:///p", "s3:/b/p", "s3://", "s3://b/../p"]
)
def test_other_urls_are_refused_and_make_no_folder(tmp_path, monkeypatch, url):
    wheel = demo(tmp_path, "cpu")
    monkeypatch.chdir(tmp_path)
    message = repackage(wheel, url, *FOR_PYPI, expect=2).stderr
    assert ("s3://BUCKET/PREFIX" in message, "hunter2" in message) == (True, False)
    assert [path.name for path in tmp_path.iterdir()] == ["in"]


def test_an_empty_output_dir_is_the_current_folder_and_publishes_nothing(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert repackage(demo(tmp_path, "cpu"), "", *FOR_PYPI)["sha256"] == sha256(tmp_path / NAME)


def test_the_example_stages_one_variant_a_platform(release, mend, wire, tmp_path, monkeypatch):
    wanted = {
        "manylinux_2_28_x86_64": "cu130",
        "manylinux_2_28_aarch64": "cu130",
        "win_amd64": "cpu",
        "macosx_14_0_arm64": "cpu",
    }
    big = {"torch/big": File(os.urandom(9 << 20), stored=True)}
    for platform in wanted:
        for variant in ("cpu",) if "mac" in platform else ("cpu", "cu130"):
            for python in ("py3-none", "cp315-cp315t"):
                label = "" if "mac" in platform else f"+{variant}"
                name = f"torch-2.13.0{label}-{python}-{platform}.whl"
                files = {"torch/__init__.py": f"print({variant!r})"}
                files |= big if "cpu-py3-none-win" in name else {}
                release.put_wheel(f"whl/test/{variant}/{name}", wheel_bytes(name, files), ["s3"])
    out = in_bucket(release)
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path / "no such folder"))
    command = ("--selection", EXAMPLES / "selections/for-pypi.toml", *FOR_PYPI)
    command += ("--package", "torch", "--version", "2.13.0")
    command += ("--output-dir", f" S3{out.url[2:]}")

    results = mend("repackage", *command).json["wheels"]

    staged = out.files()
    assert not list(tmp_path.iterdir())
    assert {name: contents(data)["torch/__init__.py"] for name, data in staged.items()} == {
        f"torch-2.13.0-py3-none-{platform}.whl": f"print({variant!r})".encode()
        for platform, variant in wanted.items()
    }
    assert {w["output"]: w["sha256"] for w in results} == {
        out.url + name: sha256(data) for name, data in staged.items()
    }
    assert all(each.key.startswith("staging/") for each in wire.writes())
    assert not any("acl" in name or "grant" in name for w in wire.writes() for name in w.headers)
    wire.requests.clear()
    mend("repackage", *command)
    assert not wire.writes()

    monkeypatch.setattr(tempfile, "tempdir", None)
    for name, data in staged.items():
        (tmp_path / name).write_bytes(data)
    wheelmend("audit", "--for-pypi", *staged)
    for installer in INSTALLERS:
        install(installer, tmp_path / installer, "--find-links", tmp_path, "torch===2.13.0")
        assert run_python(tmp_path / installer).stdout == "cu130\n"


def test_a_channel_is_no_output_dir(release, mend, wire):
    release.publish_broken()
    url = release.url("whl/test/rocm7.2")
    assert "test channel" in mend("repackage", "--output-dir", url, expect=2).stderr
    assert not wire.writes()


@pytest.mark.minio
def test_a_wheel_that_arrives_meanwhile_stays_and_no_upload_is_left(release, wire, tmp_path):
    out, wheel = in_bucket(release), demo(tmp_path, "cpu")
    wire.once(lambda each: each.operation == "UploadPart", lambda *_: error(403, "AccessDenied"))
    stage(out, wheel, expect=8)
    assert (out.files(), release.open_uploads(also=[f"staging/{NAME}"])) == ({}, [])

    def arrive(_, send):
        out.put(NAME, b"theirs")
        return send()

    wire.once(lambda each: each.operation == "UploadPart", arrive)
    stage(out, wheel, expect=5)
    assert (out.files(), release.open_uploads()) == ({NAME: b"theirs"}, [])


@pytest.mark.parametrize(
    ("variant", "old", "new", "warning"),
    [
        ("cu130", "cu130", "", "No label will say which build lies in test/"),
        ("cu130", "cu130", "mine", "The label +mine does not match the folder test/cu130/"),
        ("cu130", "cu130", "cu130.fixed", None),
        ("cu130", "git1234", "git5678", None),
        ("cpu-cxx11-abi", "cpu.cxx11.abi", "cpu.cxx11.abi.2", None),
    ],
)
def test_a_label_that_leaves_its_folder_draws_a_warning(tmp_path, variant, old, new, warning):
    recipe = tmp_path / "relabel.toml"
    recipe.write_text(f'name = "r"\n[[fix]]\nkind = "relabel"\nlocal = "{new}"\n')
    with TwoChannels(tmp_path) as site:
        site.configure(r"variant-pattern = 'cu\d+|cpu'")
        site.publish(f"test/{variant}/demo-1.0+{old}-py3-none-any.whl")
        flags = ("--package", "demo==1.0", "--channel", "test", "--recipe", recipe)
        result = site("plan", *flags)
    assert result.json["wheels"][0]["status"] == "would-fix"
    assert warning in result.stderr if warning else "label" not in result.stderr


def test_a_label_of_another_variant_draws_a_warning(release, mend, tmp_path):
    release.publish_broken()
    flags = ("--wheel", demo(tmp_path, "cu130"), "--recipe", tmp_path / "r.toml")
    flags[-1].write_text('name = "r"\n[[fix]]\nkind = "add-requirement"\nrequirement = "six"\n')
    warning = "The label +cu130 does not match the folder whl/test/cpu/"
    assert warning in mend("repackage", *flags, "--variant", "cpu").stderr
    assert "label" not in mend("plan", *flags).stderr


def test_the_audit_reads_what_was_staged(out, tmp_path):
    stage(out, demo(tmp_path, "cu130"))
    assert wheelmend("audit", "--for-pypi", "--json", out.url).json["findings"] == []
    labelled = demo(tmp_path, "cpu")
    out.put(labelled.name, labelled.read_bytes())
    found = wheelmend("audit", "--for-pypi", "--json", out.url, expect=4).json["findings"]
    assert [each["check"] for each in found] == ["pypi-local-label"]


@pytest.mark.parametrize("store_kind", ["folders"])
def test_staging_warns_of_a_yank_and_of_the_build_that_a_reissue_replaces(release, mend, tmp_path):
    [key] = release.publish_broken()
    to_stage = ("repackage", "--rocm=7.2", "--output-dir", tmp_path / "out", *FOR_PYPI)
    assert "another build" not in mend(*to_stage).stderr
    mend("repackage", "--build-tag=1")
    assert "2.13.0-py3-none-manylinux_2_28_x86_64.whl is another build" in mend(*to_stage).stderr
    mend("rollback", "last")
    assert "2.13.0-1-py3-none-manylinux_2_28_x86_64.whl is another" in mend(*to_stage).stderr
    mend("repackage", "--build-tag=1")
    pages = {k: release.get(k).replace(b"<a ", b"<a data-yanked ") for k in release.pages()}
    release.write_index(pages)
    assert f"{key.replace('-py3', '-1-py3')} is yanked" in mend(*to_stage).stderr
