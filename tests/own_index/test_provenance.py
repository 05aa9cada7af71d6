"""Provenance records, and `reproduce`."""

import io
import json
import zipfile
import zlib
from urllib.parse import quote

import pytest

from tests.support import each_kind
from tests.support.own_index import CHANNEL, MAIN, OwnIndex, file_of
from tests.support.programs import wheelmend
from tests.support.sites import RECIPE
from tests.support.web import serve_folder
from tests.support.wheels import contents, sha256, wheel_bytes

DEMO = file_of("demo 1.0", text="print('broken')\n" + "# some text to compress\n" * 40)
KEY, REISSUE = f"packages/{DEMO[0]}", "packages/demo-1.0-1-py3-none-any.whl"
ON = ("--package", "demo==1.0", "--channel", "main")
RECORDED = "provenance = true\n"
CHANNELS = (
    MAIN
    + RECORDED
    + CHANNEL.format(name="stable", wheels="deep/down", root="stable")
    + RECORDED
    + CHANNEL.format(name="plain", wheels="plain/files", root="plain/simple")
)
MIRROR = '[[stores]]\nname = "mirror"\nurl = "mirror"\n'


@pytest.fixture
def site(tmp_path):
    with OwnIndex(tmp_path, MIRROR + CHANNELS) as running:
        (tmp_path / "mirror").mkdir()
        running.publish(DEMO, flags=ON[2:])
        yield running


def fix(site, *flags):
    return site.run("repackage", *ON, "--recipe", site.recipe, *flags)


def reproduce(site, key, *flags, expect=0):
    return wheelmend("reproduce", f"{site.url}/{quote(key)}", "--json", *flags, expect=expect)


def records(site):
    return sorted(key for key in site.files() if key.endswith(".wheelmend"))


def forge(site, data, key=REISSUE):
    """As someone would who can write both the wheel and its record."""
    text = site.get(f"{key}.wheelmend").replace(
        sha256(site.get(key)).encode(), sha256(data).encode()
    )
    site.put(key, data)
    site.put(f"{key}.wheelmend", text)


def test_a_stranger_repeats_a_reissue_and_sees_what_changed(site):
    assert not records(site)
    fix(site, "--build-tag", "1")
    found = reproduce(site, REISSUE).json
    assert found["outcome"] == "equal"
    assert found["source"] == {
        "filename": DEMO[0],
        "sha256": sha256(DEMO[1]),
        "from": f"{site.url}/{KEY}",
    }
    assert "+print('fixed')" in str(found["steps"][0]["diffs"])
    shown = wheelmend("reproduce", f" {site.url}/{REISSUE}.wheelmend ").stdout
    assert shown.index(KEY) < shown.index("+print('fixed')")
    wheelmend("reproduce", f"{site.url}/{REISSUE}#sha256={'0' * 64}", expect=6)
    assert "no record" in reproduce(site, KEY, expect=3).stderr


@pytest.mark.parametrize("case", [each for each in each_kind.CASES if each != "add-file, large"])
def test_each_kind_of_fix_is_reproduced(tmp_path, case):
    wheel = each_kind.wheel_for(case, tmp_path)
    with OwnIndex(tmp_path, MAIN + RECORDED) as site:
        site.recipe.write_text(f'name = "x"\n{each_kind.CASES[case]}')
        [published] = site.run("publish", wheel, "--recipe", site.recipe).json["wheels"]
        for name in each_kind.ATTACHED:
            (tmp_path / name).unlink()
        assert reproduce(site, published["key"], "--original", wheel).json["outcome"] == "equal"


def test_a_second_fix_adds_to_the_chain_and_a_rollback_takes_it_off(site, tmp_path):
    fix(site)
    first, once_fixed = site.files(), site.get(KEY)
    site.recipe.write_text(RECIPE.replace("fixed", "polished").replace("broken", "fixed"))
    fix(site)
    assert "--original" in reproduce(site, KEY, expect=3).stderr
    for copy, steps in ((DEMO[1], 2), (once_fixed, 1)):
        (tmp_path / "copy.whl").write_bytes(copy)
        found = reproduce(site, KEY, "--original", tmp_path / "copy.whl").json
        assert (len(found["steps"]), found["steps_left_out"]) == (steps, 2 - steps)
    reproduce(site, KEY, "--original", site.root / KEY, expect=6)
    site.run("rollback", "last")
    assert site.files() == first


def test_it_follows_its_wheel_through_promotion_removal_and_rollback(site):
    fix(site, "--build-tag", "1")
    before = site.files()
    for channel in ("stable", "plain"):
        site.run("promote", "--from", "main", "--to", channel, *ON[:2])
    promoted = REISSUE.replace("packages", "deep/down")
    assert records(site) == [f"{promoted}.wheelmend", f"{REISSUE}.wheelmend"]
    removal = site.run("withdraw", *ON, "--remove", "--reason", "x").json
    assert f"{site.url}/{REISSUE}.wheelmend" in removal["purge"]["manual"]
    assert records(site) == [f"{promoted}.wheelmend"]
    assert reproduce(site, promoted).json["source"]["from"].endswith(f"/deep/down/{DEMO[0]}")
    site.run("rollback", "last")
    assert site.get(f"{REISSUE}.wheelmend") == before[f"{REISSUE}.wheelmend"][0]
    assert (site.folder / "mirror" / f"{REISSUE}.wheelmend").read_bytes() == site.get(
        f"{REISSUE}.wheelmend"
    )


def test_it_does_not_outlive_its_bytes(site):
    fix(site)
    site.publish(file_of("demo 1.0"), flags=[*ON[2:], "--replace"])
    assert not records(site)
    site.run("rollback", "last")
    assert records(site)


def test_check_mends_a_missing_and_a_stale_record(site):
    run = fix(site, "--build-tag", "1").json["run"]
    site.run("check", *ON)
    (site.folder / "mirror" / f"{REISSUE}.wheelmend").unlink()
    site.put(f"{KEY}.wheelmend", site.get(f"{REISSUE}.wheelmend"))
    found = site.run("check", *ON, expect=4).json["findings"]
    assert [each["check"] for each in found] == ["provenance-missing", "provenance-wrong"]
    damaged = site.files()
    site.run("check", *ON, "--fix")
    assert records(site) == [f"{REISSUE}.wheelmend"]
    site.run("rollback", "last")
    assert site.files() == damaged
    (site.root / f"{REISSUE}.wheelmend").unlink()
    site.run("verify", "--run", run, expect=6)
    site.run("refresh", "--run", run)
    reproduce(site, REISSUE)


def test_it_holds_no_comment_path_or_store(in_bucket, tmp_path):
    site = in_bucket
    site.config.write_text(site.config.read_text() + RECORDED)
    (tmp_path / "NOTICE").write_text("hello")
    add = f'[[fix]]  # ask Kim\nkind = "add-file"\npath = "NOTICE"\nsource = "{tmp_path}/NOTICE"\n'
    site.recipe.write_text(RECIPE + add)
    [planned] = site.publish(DEMO, flags=["--recipe", site.recipe, "--dry-run"]).json["wheels"]
    assert (
        planned["changes"][-1] == f"make public in its record: the recipe cure, {tmp_path}/NOTICE"
    )
    site.publish(DEMO, flags=["--recipe", site.recipe])
    record = site.get(f"{KEY}.wheelmend").decode()
    assert not [
        each for each in ("Kim", tmp_path.name, site.bucket.buckets["s3"]) if each in record
    ]
    assert json.loads(record)["subject"] == [
        {"name": DEMO[0], "digest": {"sha256": sha256(site.get(KEY))}}
    ]


def repacked(data, change=lambda member, content: content, level=6, order=list):
    with zipfile.ZipFile(io.BytesIO(data)) as old, zipfile.ZipFile(out := io.BytesIO(), "w") as new:
        for member in order(old.infolist()):
            new.writestr(member, change(member, old.read(member)), compresslevel=level)
    return out.getvalue()


@pytest.mark.parametrize("position", range(3))
def test_one_more_byte_in_any_member_fails_although_all_hashes_fit(site, position):
    fix(site, "--build-tag", "1")
    members = contents(site.root / REISSUE)
    name = [each for each in members if not each.endswith("RECORD")][position]
    files = {path: data for path, data in members.items() if not path.endswith("RECORD")}
    forge(site, wheel_bytes(REISSUE.partition("/")[2], files | {name: files[name] + b"\n"}))
    found = reproduce(site, REISSUE, expect=6).json["differences"]
    assert {"member": name, "problem": "has other content"} in found


def executable(member, content):
    member.external_attr |= 0o111 << 16
    return content


def with_bytes_after_a_stream(data):
    class Padded:
        def __init__(self, *args):
            self._real = real(*args)
            self.compress = self._real.compress

        def flush(self):
            return self._real.flush() + b"hidden"

    real = zlib.compressobj
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(zlib, "compressobj", Padded)
        return repacked(data)


@pytest.mark.parametrize(
    ("change", "said"),
    [
        (lambda data: repacked(data, level=0), None),
        (lambda data: repacked(data, executable), "mode"),
        (lambda data: repacked(data, order=reversed), "order"),
        (lambda data: data + b"x", "after the end"),
        (lambda data: data[:-2] + b"\x01\x00x", "outside its members"),
        (with_bytes_after_a_stream, "stray bytes"),
        (lambda data: data[:100], "can't be read"),
    ],
)
def test_only_the_compression_may_differ(site, change, said):
    fix(site, "--build-tag", "1")
    forge(site, change(site.get(REISSUE)))
    found = reproduce(site, REISSUE, expect=6 if said else 0).json
    assert said in str(found["differences"]) if said else found["outcome"] == "recompressed"


@pytest.mark.parametrize(
    ("edit", "said"),
    [
        (lambda step, local: step["source"].update(uri=f"file://{local}"), "no HTTP"),
        (lambda step, local: step["source"].update(name="../../x"), "can't be repeated"),
        (lambda step, local: step.update(buildTag="../1"), "can't be repeated"),
        (lambda step, local: step.update(recipes=step["recipes"] * 101), "no record that"),
        (lambda step, local: step["result"].update(name=DEMO[0]), "do not lead"),
        (
            lambda step, local: step["recipes"][0].update(
                text=f'name = "x"\n[[fix]]\nkind = "add-file"\npath = "a"\nsource = "{local}"'
            ),
            "lacks the file",
        ),
    ],
)
def test_the_record_is_a_strangers_input(site, edit, said):
    fix(site, "--build-tag", "1")
    record = json.loads(site.get(f"{REISSUE}.wheelmend"))
    edit(record["predicate"]["steps"][0], site.root / KEY)
    site.put(f"{REISSUE}.wheelmend", json.dumps(record).encode())
    assert said in reproduce(site, REISSUE, expect=6).json["error"]["cause"]


def test_once_it_is_turned_off_the_next_fix_takes_the_old_record_away(site, tmp_path):
    fix(site)
    site.config.write_text(site.config.read_text().replace(RECORDED, "provenance = false\n"))
    (recipe := tmp_path / "more.toml").write_text(
        'name = "more"\n[[fix]]\nkind = "add-requirement"\nrequirement = "lib"\n'
    )
    site.run("repackage", *ON, "--recipe", recipe)
    assert not records(site)


@pytest.mark.parametrize(
    ("folder", "is_public"),
    [
        ("Dao-AILab/flash-attention-prebuilt-wheels/releases/download/v2.8.3", True),
        (f"packages/ab/cd/{sha256(b'')[:60]}", True),
        ("manylinux2014_x86_64/rocm-rel-6.4.1", True),
        ("k7QxN2pLw9ZrT4vB/org/python", False),
        ("t/ab-3f2b9c1e-7d4a-4e8b-9a6c-5d1e0f7a2b3c/simple", False),
    ],
)
def test_a_token_in_the_path_of_a_source_stays_private(tmp_path, folder, is_public):
    (path := tmp_path / "upstream" / folder / DEMO[0]).parent.mkdir(parents=True)
    path.write_bytes(DEMO[1])
    with OwnIndex(tmp_path, MAIN + RECORDED) as site, serve_folder(tmp_path / "upstream") as url:
        done = site.run("publish", f"{url}/{folder}/{DEMO[0]}", "--recipe", site.recipe)
        assert (folder.encode() in site.get(f"{KEY}.wheelmend")) == is_public
        assert ("--original" not in done.stderr) == is_public
        reproduce(site, KEY, *["--original", path] * (not is_public))
