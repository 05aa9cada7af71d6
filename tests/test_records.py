"""What goes into a provenance record, and what `reproduce` makes of a damaged one."""

import base64
import json

import pytest

from tests.fixes.bench import fix
from tests.support.own_index import MAIN, OwnIndex, Upstream, file_of
from tests.support.programs import wheelmend
from tests.support.sites import RECIPE
from wheelmend.index import provenance
from wheelmend.wheel import sameness
from wheelmend.wheel.archive import Archive
from wheelmend.wheel.source import LocalFile

DEMO = file_of("demo 1.0", text="print('broken')\n")
REISSUE = "packages/demo-1.0-1-py3-none-any.whl"
ON, RECORDED = ("--package", "demo==1.0"), "provenance = true\n"


@pytest.fixture
def site(tmp_path):
    with OwnIndex(tmp_path, MAIN + RECORDED) as running:
        yield running


def reissue(site, *flags, command="repackage", expect=0):
    site.publish(DEMO)
    flags = ("--recipe", site.recipe, "--build-tag", "1", *flags)
    return site.run(command, *ON, *flags, expect=expect)


def steps(site, key=REISSUE):
    return json.loads(site.get(f"{key}.wheelmend"))["predicate"]["steps"]


def test_every_member_is_named_and_a_damaged_file_of_the_record_fails(site, tmp_path):
    (tmp_path / "more").mkdir()
    for n in range(120):
        (tmp_path / f"more/{n}.bin").write_bytes(b"\0")
    site.recipe.write_text(RECIPE + fix("add-file", path="more", source="more"))
    reissue(site)
    url = f"{site.url}/{REISSUE}"
    assert wheelmend("reproduce", url).stdout.count(".bin: added (no diff shown)") == 120
    assert len(wheelmend("reproduce", url, "--json").json["steps"][0]["members"]) == 122
    record = json.loads(site.get(f"{REISSUE}.wheelmend"))
    files = record["predicate"]["steps"][0]["recipes"][0]["files"]
    [(name, packed)] = files.items()
    for damaged in (base64.b64decode(packed)[:-1], b"\x7fELF"):
        files[name] = base64.b64encode(damaged).decode()
        site.put(f"{REISSUE}.wheelmend", json.dumps(record).encode())
        wheelmend("reproduce", url, expect=6)


def test_no_byte_of_a_header_may_differ_and_no_part_of_a_record_be_lost(site, tmp_path):
    reissue(site)
    good, ours = site.get(REISSUE), Archive(LocalFile(site.root / REISSUE))
    last, end = good.rfind(b"PK\1\2"), good.rfind(b"PK\5\6")
    for offset in (4, 7, 10, last + 29, last + 32, end + 4):
        altered = tmp_path / f"{offset}.whl"
        altered.write_bytes(good[:offset] + bytes([good[offset] ^ 1]) + good[offset + 1 :])
        assert list(sameness.differences(ours, Archive(LocalFile(altered)))), offset
    record, digest = site.get(f"{REISSUE}.wheelmend"), steps(site)[0]["result"]["digest"]
    assert provenance.is_of(record, digest["sha256"])
    assert not provenance.is_of(record.replace(b'"steps"', b'"stpes"'), digest["sha256"])


def test_another_wheels_recipe_stays_out_and_too_many_are_refused(site, tmp_path):
    other = tmp_path / "other.toml"
    other.write_text('name = "x"\napplies-to = { package = "y" }\n' + fix("repair"))
    many = []
    for n in range(provenance.MAX_RECIPES):
        (tmp_path / f"{n}.toml").write_text(f'name = "r{n}"\n' + fix("remove-file", path="absent"))
        many += ["--recipe", tmp_path / f"{n}.toml"]
    refusal = reissue(site, *many, command="plan", expect=7)
    assert "at most 100 recipes" in refusal.stderr
    reissue(site, "--recipe", other)
    assert len(steps(site)[0]["recipes"]) == 1


def test_a_dry_run_shows_the_sources_url_and_a_login_keeps_it_out(site, tmp_path, monkeypatch):
    with Upstream() as upstream:
        upstream.add(DEMO)
        command = ("publish", "--from-index", upstream.index, *ON, "--recipe", site.recipe)
        shown = wheelmend(*command, "--config", site.config, "--dry-run").stdout
        assert f"the source's URL in {upstream.url}/files/" in shown
        assert "source sha256" in shown
        (tmp_path / "netrc").write_text("machine 127.0.0.1 login bob password x\n")
        monkeypatch.setenv("NETRC", str(tmp_path / "netrc"))
        site.run(*command)
    assert "uri" not in steps(site, f"packages/{DEMO[0]}")[0]["source"]


def test_a_new_name_for_the_same_bytes_is_a_step(site, tmp_path):
    (original := tmp_path / DEMO[0].replace("py3", "py2")).write_bytes(DEMO[1])
    site.run("publish", original, "--recipe", site.recipe)
    site.recipe.write_text('name = "x"\n' + fix("retag", python="py3"))
    site.run("repackage", *ON, "--recipe", site.recipe)
    wheelmend("reproduce", f"{site.url}/packages/{DEMO[0]}", "--original", original)


def test_a_staged_record_is_not_committed_on_a_site_that_keeps_none(site):
    reissue(site, command="stage")
    site.config.write_text(site.config.read_text().replace(RECORDED, ""))
    assert "Put that key back" in site.run("commit", "--run", "last", expect=2).stderr
    assert REISSUE not in site.files()
