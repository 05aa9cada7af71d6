"""Sites whose pages and files are odd, but ordinary. The generated sequences have more of them."""

import json
import os
from pathlib import Path

import pytest

from tests.support.checking import found
from tests.support.folders import files_in
from tests.support.two_channels import SITE, STORES, TwoChannels
from tests.support.wheels import sha256, wheel_bytes

NAME = "demo-1.0-py3-none-any.whl"
KEY, PAGE, STABLE = f"test/cpu/{NAME}", "test/cpu/demo/index.html", "stable/cpu/demo/index.html"
RELEASE = ("--package", "demo==1.0")
YANK = ("withdraw", "--channel", "test", *RELEASE, "--reason", "broken")
REMOVE = (*YANK, "--remove")
PROMOTE = ("promote", "--from", "test", "--to", "stable", *RELEASE)
CHECK = ("check", "--channel", "test")


@pytest.fixture
def site(tmp_path):
    with TwoChannels(tmp_path) as made:
        (recipe := tmp_path / "recipe.toml").write_text(
            'name = "more"\n[[fix]]\nkind = "add-requirement"\nrequirement = "x; os_name==\'y\'"\n'
        )
        made.fix = ("repackage", "--channel", "test", *RELEASE, "--recipe", recipe)
        yield made


def configure(site, *replacements):
    text = SITE.format(url=site.url, more="")
    for old, new in replacements:
        assert old in text
        text = text.replace(old, new)
    (site.root / "site.toml").write_text(text)


def list_on(site, page, key, attributes=""):
    url = f"{os.path.relpath(key, Path(page).parent)}#sha256={sha256(site.get(key))}"
    before = site.get(page) if (site.root / "main" / page).exists() else b""
    site.put(page, before + f'<a href="{url}"{attributes}>{Path(key).name}</a>\n'.encode())


def symlink(site, name, target):
    for store in STORES:
        (site.root / store / name).parent.mkdir(parents=True, exist_ok=True)
        (site.root / store / name).symlink_to(target)


def assert_rolled_back(site, *command):
    """Returns the command's result, and the files as it left them."""
    before, done = site.files(), site(*command)
    after = site.files()
    assert after != before
    site("rollback", done.json["run"])
    assert site.files() == before
    return done, after


def test_a_promotion_carries_the_signature_and_a_fix_drops_it_with_a_warning(site):
    site.publish(KEY, attributes=' data-gpg-sig="true" data-provenance="../demo.provenance"')
    site.put(f"{KEY}.asc", b"a signature")
    assert "does not hold for the changed bytes" in assert_rolled_back(site, *site.fix)[0].stderr
    assert f"main/{KEY}.asc" not in assert_rolled_back(site, *REMOVE)[1]
    site(*PROMOTE)
    assert site.get(f"stable/cpu/{NAME}.asc", "mirror") == b"a signature"
    assert b'data-gpg-sig="true"' in site.get(STABLE)
    assert f'data-provenance="{site.url}/test/cpu/demo.provenance"'.encode() in site.get(STABLE)
    site(*site.fix)
    assert b"data-" not in site.get(PAGE)


def test_an_sdist_is_taken_only_with_its_flag_and_is_checked_as_a_wheel_is(site):
    site.publish(KEY)
    site.put(sdist := "test/cpu/demo-1.0.zip", wheel_bytes(NAME, {}))
    list_on(site, PAGE, sdist)
    for command in (PROMOTE, YANK):
        assert "--sdists takes it too" in site(*command, "--dry-run").stderr
    assert "mirror/stable/cpu/demo-1.0.zip" in assert_rolled_back(site, *PROMOTE, "--sdists")[1]
    assert not assert_rolled_back(site, *REMOVE, "--sdists")[1]

    sound = site.get(PAGE)
    for wrong in (b"", b"#sha256=" + b"0" * 64):
        site.put(PAGE, sound.replace(f"#sha256={sha256(site.get(sdist))}".encode(), wrong))
        site(*CHECK, expect=4)
        site(*CHECK, "--fix")
        assert site.get(PAGE) == sound


def test_a_new_mirror_gets_the_sdists_and_the_lists(site):
    site.publish(KEY)
    site.put(sdist := "test/cpu/demo-1.0.tar.gz", b"sources")
    list_on(site, PAGE, sdist)
    site.put("test/cpu/index.html", b'<a href="demo/">demo</a>')
    site.put("test/index.html", b'<a href="cpu/">cpu</a>')
    (site.root / "mirror/test").rename(site.root / "lost")
    site(*CHECK, "--fix")
    assert files_in(site.root / "mirror") == files_in(site.root / "main")


def test_wheels_with_variant_labels_are_reissued_and_take_their_list_along(site):
    for label in ("cpu", "cu130"):
        definition = json.dumps({"variants": {label: {}}})
        site.publish(
            KEY.replace(".whl", f"-{label}.whl"), {"demo-1.0.dist-info/variant.json": definition}
        )
    assert "lists no demo-1.0-variants.json" in site(*PROMOTE, "--dry-run").stderr
    site.put(variants := "test/cpu/demo-1.0-variants.json", b"{}")
    list_on(site, PAGE, variants)
    assert [w["status"] for w in site(*site.fix, "--build-tag=1").json["wheels"]] == ["fixed"] * 2
    assert len(site(*PROMOTE).json["wheels"]) == 5
    assert b"demo-1.0-variants.json" in site.get(STABLE)
    site(*REMOVE, "--exclude", "*-cpu.whl")
    assert f"main/{variants}" in site.files()
    site(*REMOVE)
    assert not [key for key in site.files() if "/test/" in key]


def test_a_file_that_can_not_be_named_is_counted(site):
    site.publish(KEY)
    site.put(egg := "test/cpu/demo-1.0-py3.11.egg", b"an egg")
    list_on(site, PAGE, egg)
    assert "demo-1.0-py3.11.egg" in site(*CHECK).json["unseen"][0]
    assert "Passing over 1 listed file" in site(*YANK).stderr


@pytest.mark.parametrize("damage", ["half yank", "lost link", "second file"])
def test_verify_and_check_give_the_same_verdict(site, damage):
    site.publish(KEY)
    sound = site.get(PAGE)
    site.publish(KEY.replace("py3", "py2"))
    if damage == "half yank":
        site.put(PAGE, site.get(PAGE).replace(b'">', b'" data-yanked>', 1), ["mirror"])
    elif damage == "lost link":
        site.put(PAGE, sound)
    else:
        site.put(f"test/cpu/old/{NAME}", b"other bytes")
        list_on(site, PAGE, f"test/cpu/old/{NAME}")
    checked = {(f["where"], f["message"]) for f in site(*CHECK, expect=4).json["findings"]}
    verified = site("verify", "--channel=test", *RELEASE, "--public-url=", expect=6).json
    assert {(m["where"], m["problem"]) for m in verified["verification"]["mismatches"]} <= checked


def test_a_copied_yank_is_rolled_back_and_a_fix_copies_none(site):
    site.publish(KEY)
    list_on(site, "test/cu130/demo/index.html", KEY, ' data-yanked="not here"')
    assert found(site(*CHECK, expect=4)) == ["link-yank-wrong:error"]
    assert_rolled_back(site, *CHECK, "--fix")
    site(*site.fix)
    assert b"yanked" not in site.get(PAGE)


@pytest.mark.parametrize("by", ["link", "symbolic link"])
@pytest.mark.parametrize("is_later", [False, True])
def test_a_file_that_an_immutable_channel_reaches_is_not_removed_unasked(site, by, is_later):
    configure(site, ("sidecars = true", ""))
    site.publish(KEY)
    if is_later:
        run = site(*REMOVE, "--save").json["run"]
        site("stage", "--run", run)
    if by == "symbolic link":
        symlink(site, f"stable/cpu/{NAME}", f"../../{KEY}")
    list_on(site, STABLE, KEY if by == "link" else f"stable/cpu/{NAME}")
    before = site.files()
    site(*(("commit", "--run", run) if is_later else REMOVE), expect=5 if is_later else 2)
    assert site.files() == before
    assert not assert_rolled_back(site, *REMOVE, "--overwrite-release")[1]


def test_a_page_that_can_not_be_read_elsewhere_holds_up_only_a_removal(site):
    site.publish(KEY)
    site.put(STABLE, b"\x1f\x8b\x08\x00")
    assert f"{STABLE} and 1 more stay as they are" in site(*site.fix).stderr
    assert "can't be read" in site(*REMOVE, expect=2).stderr
    site(*REMOVE, "--overwrite-release")


def test_a_shared_file_that_is_rebuilt_after_the_plan_is_not_promoted(site):
    configure(site, ('wheels = "stable/', 'wheels = "test/'))
    site.publish(KEY)
    run = site(*PROMOTE, "--save").json["run"]
    site.put(KEY, wheel_bytes(NAME, {"rebuilt.py": ""}))
    site("commit", "--run", run, expect=5)
    assert f"main/{STABLE}" not in site.files()


def test_a_yank_under_mistyped_pages_is_an_error(site):
    site.publish(KEY)
    configure(site, ("test/{variant}/{project}", "tset/{variant}/{project}"))
    assert 'Correct "pages"' in site(*YANK, expect=2).stderr


def test_a_yanked_reissue_stays_behind_even_if_its_original_is_yanked(site):
    site.publish(KEY)
    site(*site.fix, "--build-tag=1")
    site(*YANK)
    assert [each["filename"] for each in site(*PROMOTE).json["wheels"]] == [NAME]


def test_the_last_wheel_comes_back_beside_another_channels_list(site):
    site.publish(KEY)
    site.put("stable/index.html", b'<a href="cpu/">cpu</a>')
    assert_rolled_back(site, *REMOVE)


def test_a_folder_of_pages_that_can_not_be_written_stops_the_run_before_it_begins(
    site, monkeypatch
):
    site.publish(KEY)
    before, folder = site.files(), site.root / "main/test/cpu/demo"
    monkeypatch.setattr(os, "access", lambda path, _: path != folder)  # Root may write anywhere.
    assert f"may not write to {folder}." in site(*site.fix, expect=8).stderr
    assert site.files() == before


@pytest.mark.parametrize("name", ["test/latest", "test/cu130/demo"])
def test_a_folder_with_a_second_name_comes_back_after_its_last_file_went(site, name):
    site.publish(KEY)
    symlink(site, name, {"test/latest": "cpu", "test/cu130/demo": "../cpu/demo"}[name])
    if name == "test/latest":
        list_on(site, "test/xpu/demo/index.html", f"test/latest/{NAME}")
    assert_rolled_back(site, *REMOVE)


def test_flat_pages_are_made_for_each_variant_and_stay_when_they_are_empty(site):
    configure(site, ("{variant}/{project}/index.html", "{variant}.html"))
    site.put(KEY, wheel_bytes(NAME, {}))
    for variant in ("cpu", "cu130"):
        list_on(site, f"test/{variant}.html", KEY)
    site.put("stable/cpu.html", b'<a href="https://example.org/x-1.tar.gz">x</a>\n')
    assert "main/stable/cu130.html" in assert_rolled_back(site, *PROMOTE)[1]
    assert "uv ignores yanks on test/cpu.html" in site(*YANK).stderr
    site(*REMOVE)
    assert site.get("test/cpu.html") == b""


def test_the_page_of_another_version_is_corrected_too(site):
    configure(site, ("test/{variant}/{project}", "test/{variant}/{version}/{project}"))
    site.put(KEY, wheel_bytes(NAME, {}))
    for version in ("01.0", "1.1"):
        list_on(site, f"test/cpu/{version}/demo/index.html", KEY)
    site(*site.fix)
    for version in ("01.0", "1.1"):
        assert sha256(site.get(KEY)).encode() in site.get(f"test/cpu/{version}/demo/index.html")


def test_two_links_to_one_file_each_come_back_as_they_were(site):
    site.publish(KEY)
    list_on(site, PAGE, KEY, ' data-requires-python="&gt;=3.9" data-yanked="old"')
    for command in (site.fix, YANK, REMOVE):
        assert_rolled_back(site, *command)


def test_text_and_names_at_the_edge(site):
    site.publish(KEY)
    os.mkdir(os.fsencode(site.root / "main/test") + b"/\xff")  # noqa: PTH102 - it is no text
    assert_rolled_back(site, *YANK[:-1], "\N{PILE OF POO}" * 450)
    assert site(*CHECK).json["findings"] == []
    assert "is not a version" in site(*CHECK, f"--package=demo=={'1' * 5000}", expect=2).stderr
    file = {"filename": NAME, "url": f"../{NAME}", "hashes": {}, "yanked": "\ud800"}
    site.put(PAGE, json.dumps({"files": [file]}).encode())
    assert "is no list of files" in site(*YANK, expect=1).stderr


def test_a_refresh_does_not_carry_out_a_run_that_never_began_to_commit(site):
    configure(site, ('wheels = "stable/', 'wheels = "test/'), ("sidecars = true", ""))
    site.publish(KEY)
    before = site.files()
    for command in (PROMOTE, YANK):
        site("refresh", "--run", site(*command, "--save").json["run"])
    assert site.files() == before


def test_check_follows_a_file_to_every_variant_and_channel_that_lists_it(site):
    site.publish(KEY)
    for page in (STABLE, "test/cu130/demo/index.html"):
        list_on(site, page, KEY)
    site.put(KEY, wheel_bytes(NAME, {"rebuilt.py": ""}))
    assert found(site(*CHECK, "--variant=cu130", expect=4)) == ["link-hash-wrong:error"]
    assert_rolled_back(site, *CHECK, "--variant=cu130", "--fix")
    site(*CHECK, "--variant=cu130", "--fix")
    for index in ("test/cpu", "stable/cpu"):
        assert site.installed(index, "demo") == {"demo-1.0"}


@pytest.mark.parametrize(("command", "page"), [(PROMOTE, STABLE), (YANK, PAGE), (REMOVE, PAGE)])
def test_a_commit_stops_if_the_name_has_come_to_lead_to_another_file(site, command, page):
    site.publish(KEY)
    run = site(*command, "--save").json["run"]
    site("stage", "--run", run)
    site.put(other := f"elsewhere/{NAME}", b"other bytes")
    site.put(page, b"")
    list_on(site, page, other)
    before = site.files()
    site("commit", "--run", run, expect=5)
    assert site.files() == before
