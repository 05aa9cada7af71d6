"""Which wheels a command finds, where it puts one, and when it knows that it does not know."""

from urllib.parse import quote

import pytest

from tests.support.libraries import broken_torch_files
from tests.support.programs import INSTALLERS, install, run_python
from tests.support.publishing import KEY, NAME, PAGE, statuses
from tests.support.wheels import build_wheel, contents, sha256, wheel_bytes


def without_credentials(monkeypatch):
    for name in ("AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY"):
        monkeypatch.delenv(name)


@pytest.mark.any_store
@pytest.mark.parametrize("variant", ["cpu", "none"])
def test_every_spelling_of_a_projects_name_is_fixed(release, mend, variant):
    folder = "whl/test" if variant == "none" else "whl/test/cpu"
    names = ["Markup.Safe-3.0-cp311", "markup_safe-3.0.0-cp314", "MARKUP_SAFE-3-cp313"]
    for name in (f"{each}-abi3-any.whl" for each in (*names, "markup_safer-3.0-cp311")):
        release.put_wheel(f"{folder}/{name}", wheel_bytes(name, broken_torch_files()))
    found = mend("plan", "--package", "markup-safe", "--version", "3.0", "--variant", variant)
    assert statuses(found) == ["would-fix"] * 3


@pytest.mark.any_store
@pytest.mark.parametrize("form", ["path", "name"])
def test_the_variant_flag_beats_the_label(release, mend, tmp_path, form):
    wheel = build_wheel(tmp_path, NAME.replace("rocm7.2", "cpu.cxx11.abi"), broken_torch_files())
    key = f"whl/test/cpu-cxx11-abi/{wheel.name}"
    release.put_wheel(key, wheel.read_bytes())
    release.write_index()
    mend(
        "repackage",
        "--wheel",
        wheel if form == "path" else wheel.name,
        "--variant",
        "cpu-cxx11-abi",
    )
    assert release.wheel_keys() == [key]
    assert "torch/lib/libnuma.so" in contents(release.get(key))


@pytest.mark.any_store
def test_a_url_of_another_channel_needs_the_channel_named(release, mend):
    release.channel = "whl/nightly"
    [key] = release.publish_broken()
    before, url = release.snapshot(), f"{release.public_url}/{quote(key)}"
    assert "--channel nightly" in mend("repackage", "--wheel", url, expect=2).stderr
    assert release.snapshot() == before
    assert statuses(mend("repackage", "--wheel", url, "--channel", "nightly")) == ["fixed"]
    assert release.wheel_keys() == [key]


def test_a_dry_run_has_the_same_verdict_without_credentials(release, mend, monkeypatch):
    release.channel = "whl"
    release.publish_broken()
    command = ("repackage", "--dry-run", "--channel", "release", "--no-r2")
    with_them = mend(*command)
    without_credentials(monkeypatch)
    without = mend(*command)
    assert without.json == with_them.json | {k: without.json[k] for k in ("unseen", "warnings")}
    assert "there is no history" in without.json["unseen"][0]
    assert without.json["wheels"][0]["stores"] == {"s3": "to replace"}
    assert "A real run would refuse. Overwriting" in without.stderr


@pytest.mark.parametrize(
    ("wheel_key", "page_key"),
    [
        (f"torch/{NAME}", "torch/"),
        (f"torch/{NAME}", "torch/index.html"),
        (f"packages/{NAME}", "simple/torch/index.html"),
        (KEY, "simple/torch/index.html"),
    ],
)
def test_another_kind_of_index_is_refused_without_its_site_file(
    release, mend, wire, tmp_path, wheel_key, page_key
):
    wheel = build_wheel(tmp_path, NAME, broken_torch_files())
    release.put_wheel(wheel_key, wheel.read_bytes(), ["s3"], sidecar=False)
    release.put(page_key, f'<a href="/{wheel_key}#sha256={sha256(wheel)}">x</a>'.encode(), ["s3"])
    assert "site file" in mend("repackage", "--wheel", wheel, expect=2).stderr
    assert "site file" in mend("repackage", expect=2 if wheel_key == KEY else 3).stderr
    assert not wire.writes()


@pytest.mark.any_store
def test_a_reissue_links_as_its_original_does(release, mend, tmp_path):
    release.publish_broken()
    foreign = b'<a href="https://elsewhere.example/whl/torch-1.0-py3-none-any.whl">old</a>\n'
    page = release.get(PAGE).replace(b"/whl/test/rocm7.2/", b"../")
    release.put(PAGE, page.replace(b"    <a", foreign + b"    <a"), ContentType="text/html")
    [wheel] = mend("repackage", "--build-tag", "1").json["wheels"]
    assert f'href="../{quote(wheel["filename"])}#'.encode() in release.get(PAGE)
    install(
        "uv", tmp_path / "uv", "--index-url", f"{release.public_url}/whl/test/rocm7.2/", "torch"
    )
    assert run_python(tmp_path / "uv").returncode == 0


@pytest.mark.any_store
def test_a_wheel_whose_link_leads_to_an_unknown_host_is_not_published(release, mend):
    release.link_host = "https://elsewhere.example"
    release.publish_broken()
    before = release.snapshot()
    assert "to elsewhere.example" in mend("repackage", expect=2).stderr
    assert release.snapshot() == before


@pytest.mark.any_store
def test_comments_and_the_base_are_read_as_pip_reads_them(release, mend, tmp_path):
    release.publish_broken()
    [link] = [line for line in release.get(PAGE).splitlines() if b"<a" in line]
    comment = b"<!--\n" + link + b"\n-->\n"
    page = (
        f'<!DOCTYPE html><base href="{release.public_url}/whl/">\n'.encode()
        + comment
        + link.replace(b"/whl/", b"")
    )
    release.put(PAGE, page, ContentType="text/html")
    mend("repackage")
    assert comment in release.get(PAGE)
    for installer in INSTALLERS:
        index = f"{release.public_url}/whl/test/rocm7.2/"
        install(installer, tmp_path / installer, "--index-url", index, "torch")
        assert run_python(tmp_path / installer).returncode == 0


@pytest.mark.any_store
@pytest.mark.parametrize(
    ("channel", "prefix"),
    [("test-variant", "whl/test/variant"), ("preview-forge", "whl/preview/forge")],
)
def test_the_indexers_other_prefixes_are_channels(release, mend, channel, prefix):
    release.channel = prefix
    release.publish_broken()
    assert statuses(mend("repackage", "--channel", channel)) == ["fixed"]
    release.assert_agreement()
