"""Results can be read at a glance, in a terminal and in a log, and help tells the truth."""

import glob
import io
import json
import re
import shlex
from contextlib import redirect_stderr, redirect_stdout
from itertools import product

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.support.github_step import run_step
from tests.support.libraries import broken_torch_files
from tests.support.own_index import MAIN, Upstream, file_of
from tests.support.programs import INSTALLERS, install, wheelmend
from tests.support.proxy import error
from tests.support.publishing import NAME, VARIANTS, is_swap
from tests.support.s3 import KEY_ID, SECRET
from tests.support.wheels import build_wheel, wheel_bytes
from wheelmend.cli.layout import table_lines
from wheelmend.cli.main import command_parser, main
from wheelmend.cli.overview import COMMANDS
from wheelmend.cli.view import Table
from wheelmend.cli.warnings_view import each_once

PYTHONS = [f"cp3{minor}-cp3{minor}" for minor in range(9, 15)] + ["cp314-cp314t"]
PURE = "demo-1.0-py3-none-any.whl"
folders = pytest.mark.parametrize("store_kind", ["folders"])


def shown(release, *args):
    return wheelmend(*args, *release.flags).stdout


@folders
def test_a_release_is_a_grid_with_what_it_shares_said_once(release):
    release.publish_broken(VARIANTS, PYTHONS)
    shown(release, "repackage", "--variant", "7.1", "--python", "3.9", "3.10")
    text = shown(release, "repackage")
    assert text.count("add torch/lib/libnuma.so") == text.count("manylinux") == 1
    assert re.search(r"Python +3\.9 +3\.10 +3\.11 +3\.12 +3\.13 +3\.14 +3\.14t\n", text)
    assert re.search(r"rocm7\.1 +already-fixed +already-fixed( +fixed){5}\n", text)
    assert "For the 12 fixed\nchange: add" in text
    assert not re.search(r"[0-9a-f]{13}", text)
    grid = text[text.index("Python") : text.index("For the")]
    assert max(map(len, grid.splitlines())) <= 120

    undone = shown(release, "rollback", "last")
    assert "12 rolled back" in undone
    assert "fixed" not in undone


def test_many_stale_urls_are_counted_in_a_plan_and_give_way_to_a_command_after_the_run(release):
    release.publish_broken(VARIANTS)
    stale = f"{release.public_url}/whl/test/rocm7.2/{NAME}"
    planned = shown(release, "plan")
    assert re.search(r"purge \d+ URLs", planned)
    assert stale not in planned

    [command] = re.findall(r"(?m)^wheelmend (verify .*)", shown(release, "repackage"))
    assert stale in wheelmend(*shlex.split(command)).json["purge"]["manual"]


@pytest.fixture
def six_hundred(release):
    """Four projects in ten variants. No wheel has a link, and so each draws the same warning."""
    variants, platforms = [f"cu{n}" for n in range(120, 130)], ["any", "win_amd64", "win_arm64"]
    for project, variant, python, platform in product("abcd", variants, PYTHONS[:5], platforms):
        name = f"{project}-1.0+{variant}-{python}-{platform}.whl"
        release.put(f"whl/test/{variant}/{name}", wheel_bytes(name, {}), ["s3"])
    pins = [f"{project}==1.0" for project in "abcd"]
    return ["promote", "--from=test", "--to=release", "--dry-run", "--package", *pins]


@folders
def test_a_release_of_600_wheels_fits_a_screen_with_its_warnings_last(release, six_hundred):
    screen = io.StringIO()
    with redirect_stdout(screen), redirect_stderr(screen):
        assert main([*six_hundred, *map(str, release.flags)]) == 0
    lines = screen.getvalue().splitlines()
    assert len(lines) <= 30, "\n".join(lines)
    assert re.search(
        r"variant +a 1.0 +b 1.0 +c 1.0 +d 1.0\n.*\ncu120( +15){4}\n", screen.getvalue()
    )
    assert "600 to promote." in lines
    assert re.fullmatch(r"warning: .* no published checksum .*\(600 like this.*", lines[-1])


@folders
def test_a_summary_folds_the_rest_away_and_json_has_it(release, six_hundred, tmp_path):
    inputs = {"command": "promote", "from": "test", "to": "release", "dry-run": "true"}
    inputs |= {"package": "a==1.0", "config": release.flags[1], "result-file": "result.json"}
    summary = run_step(tmp_path, inputs, 0).summary
    unfolded = re.sub(r"(?s)<details>.*?</details>", "", summary)
    assert len(unfolded.split("\n|")) < 20
    assert (unfolded.count("published checksum"), summary.count("published checksum")) == (1, 151)
    assert len(json.loads((tmp_path / "result.json").read_text())["warnings"]) == 150


@pytest.mark.minio
def test_a_variant_shows_the_top_level_and_a_default_says_what_it_left_out(release, mend):
    release.publish_broken([*VARIANTS, "cpu", "cu130"])
    release.put_wheel(f"whl/test/{PURE}", wheel_bytes(PURE, {"demo.py": ""}))
    release.write_index()
    audited = mend("audit", "--package=torch==2.13.0", expect=4).stderr
    assert "default variants leave out 2 wheels of torch 2.13.0, in cpu, cu130" in audited

    both = ("--package", "torch==2.13.0", "demo==1.0", "--variant=cu130")
    assert "--variant none" in mend("withdraw", *both, "--remove", "--reason=x", expect=3).stderr
    assert len(mend("promote", "--from=test", "--to=release", *both).json["wheels"]) == 2
    assert "whl/cu130/demo/index.html" in release.keys("s3")
    yank = mend("withdraw", *both[:2], "--channel=release", "--reason=x", expect=2).stderr
    assert "Pass --remove and --overwrite-release" in yank


@folders
def test_a_variant_stands_only_for_what_its_pages_show_and_it_lacks(release, mend):
    release.publish_broken(["cpu"])
    for name in (PURE, mac := "torch-2.13.0-py3-none-macosx_14_0_arm64.whl"):
        release.put_wheel(f"whl/test/{name}", wheel_bytes(name, {"demo.py": ""}))
    release.write_index()
    promote = ("promote", "--from=test", "--to=release")

    mend(*promote, "--package=demo==1.0", "--variant=cu999", expect=3)
    audited = mend("audit", "--package=demo==1.0", "--variant=cpu").json
    assert (audited["findings"], audited.get("warnings")) == ([], None)
    mend(*promote, "--package=demo==1.0", "--variant=cpu")  # The target has no such variant yet.
    assert PURE.encode() in release.get("whl/cpu/demo/index.html")

    torch = (*promote, "--package=torch==2.13.0", "--variant=cpu", "--dry-run")
    assert f"such as whl/test/{mac}. The variant `none`" in mend(*torch).stderr
    gone = ("withdraw", *torch[3:], "--reason=x", "--remove")
    assert f"such as whl/test/{mac}." in mend(*gone).stderr
    both = mend(*torch, "--package=demo==1.0", "--platform", "macosx*", "manylinux*", "any")
    assert mac in [each["filename"] for each in both.json["wheels"]]
    assert "--platform macosx* matches none of the selected wheels of demo." in both.stderr


@folders
def test_a_new_variant_shows_what_the_top_level_has_of_its_release_and_its_needs(
    release, mend, tmp_path
):
    user, reissue = "app-1.0+cpu-py3-none-any.whl", PURE.replace("-py3", "-1-py3")
    needs = "Requires-Dist: demo==1.0\n"
    release.put_wheel(f"whl/test/cpu/{user}", wheel_bytes(user, {"app.py": ""}, metadata=needs))
    release.put_wheel(f"whl/test/{PURE}", wheel_bytes(PURE, {"demo.py": "a = 0"}))
    release.write_index()
    fix = 'name = "x"\n[[fix]]\nkind = "patch-text"\npath = "demo.py"\nfind = "0"\nreplace = "1"'
    (recipe := tmp_path / "fix.toml").write_text(fix)
    promote = ("promote", "--from=test", "--to=release", "--check", "--package")
    mend(*promote, "demo==1.0")
    flags = ("--channel=release", "--variant=none", "--recipe", recipe, "--build-tag=1")
    mend("repackage", "--package=demo==1.0", *flags)
    before = release.snapshot()

    for also in ([], ["demo==1.0"]):
        run = mend(*promote, "app==1.0", *also, "--variant=cpu").json["run"]
        assert reissue.encode() in release.get("whl/cpu/demo/index.html")
        for installer in INSTALLERS:
            index, target = f"{release.public_url}/whl/cpu/", tmp_path / f"{installer}{len(also)}"
            install(installer, target, "--index-url", index, "app", deps=True)
            assert (target / "demo.py").read_text() == "a = 1"
        mend("check", "--channel=release")
        mend("rollback", run)
        assert release.snapshot() == before

    mend(*promote, "app==1.0")
    gone = ("--package=demo==1.0", "--variant=none", "--channel=release", "--reason=x", "--remove")
    [dependent] = mend("withdraw", *gone, "--dry-run").json["dependents"]
    assert (dependent["filename"], dependent["variant"]) == (user, "cpu")


def test_only_warnings_about_like_files_are_folded():
    skipped = [f"The patch of torch/{name}.py is skipped." for name in "abc"]
    [*kept, folded] = each_once([*skipped, *(f"whl/{n}.whl is yanked." for n in "abc")])
    assert (kept, folded) == (skipped, "whl/a.whl is yanked. (3 like this; --json has all.)")


def test_help_leads_with_what_every_site_has():
    for name in COMMANDS:
        text = command_parser(name).format_help()
        assert "torch" not in text.replace("PyTorch's site", "")
        assert text.find("--config") <= text.find("--r2-bucket")
        assert text.find("--variant") <= text.find("--rocm")


@folders
def test_one_store_and_the_top_level_are_named_in_words(release):
    release.put_wheel(f"whl/test/{PURE}", wheel_bytes(PURE, {"demo.py": ""}))
    release.write_index()
    flags = ("--package=demo==1.0", "--reason=broken", "--remove", "--dry-run", "--no-r2")
    text = shown(release, "withdraw", *flags)
    assert "stores: to remove (S3)" in text
    assert re.search(r"demo +top level +nothing +1\n", text)


def test_doctor_shows_its_worst_results_last(release):
    release.publish_broken()
    flags = ("--channel=test", "--no-r2", *release.flags)
    text = wheelmend("doctor", *flags, expect=0 if release.server.is_minio else 8).stdout
    statuses = re.findall(r"(?m)^(?:s3|r2) +\S+ +(\w+)", text)
    assert statuses == sorted(statuses, key=["ok", "warning", "failed"].index)
    assert f"{statuses.count('warning')} warnings" in text


words = st.text("abc/", min_size=1, max_size=70)
cells = st.lists(words, max_size=6).map(" ".join)


@given(st.lists(st.tuples(cells, cells, cells), min_size=1), st.sampled_from([80, 120]))
def test_a_table_fits_and_breaks_no_word(rows, width):
    lines = table_lines(Table(["one", "two", "three"], rows), width)
    assert max(map(len, lines)) <= width
    expected = sorted(word for row in rows for cell in row for word in cell.split())
    assert sorted(w for w in " ".join(lines).split() if set(w) <= set("abc/")) == expected


def test_an_empty_column_is_dropped():
    assert table_lines(Table(["a", "b", "c"], [["1", "", "3"]]), 80) == ["a  c", "-  -", "1  3"]


@folders
def test_runs_tells_what_each_run_was_and_takes_a_part_of_an_id(release, mend, monkeypatch):
    release.publish_broken(VARIANTS)
    workflow = {
        "SERVER_URL": "http://127.0.0.1:9",
        "REPOSITORY": "a/b",
        "RUN_ID": "7",
        "ACTOR": "ci",
    }
    for name, value in workflow.items():
        monkeypatch.setenv(f"GITHUB_{name}", value)
    first, second = (mend("repackage", "--variant", each).json["run"] for each in VARIANTS)
    listing = " ".join(shown(release, "runs").split())
    for text in (first, "repackage", "torch 2.13.0 (rocm7.1)", "rocm-bare-names", " ci ", "runs/7"):
        assert text in listing

    [run] = mend("runs", first[-8:].upper()).json["runs"]
    assert (run["id"], run["started_by"], run["recipes"]) == (first, "ci", ["rocm-bare-names"])
    assert [wheel["variant"] for wheel in run["details"]] == ["rocm7.1"]
    assert mend("verify", "--run", "LAST").json["run"] == second
    assert "is part of 2 ids" in mend("rollback", first[:4], expect=2).stderr
    assert "There is no run" in mend("runs", "zz", expect=3).stderr


def test_rollback_last_is_finished_by_the_same_command(release, mend, wire):
    release.publish_broken()
    before = release.snapshot()
    mend("repackage")
    wire.once(lambda request: is_swap(request, "r2"), lambda *_: error(403, "AccessDenied"))
    mend("rollback", "last", expect=8)
    mend("rollback", "last")
    assert release.snapshot() == before
    assert [run["state"] for run in mend("runs").json["runs"]] == ["committed", "rolled-back"]


def test_verbose_logs_each_request_and_no_secret(release, mend, wire):
    release.publish_broken()
    log = mend("repackage", "--verbose").stderr
    requests = re.findall(r"(?m)^ *[\d.]+ s  (\w+) (s3|r2)://.*: \d{3} in \d+ ms$", log)
    assert len(requests) == len(wire.requests)
    assert f"GET {release.public_url}/whl/test/torch/: 200" in log
    assert not any(secret in log for secret in (KEY_ID, SECRET, "Signature", wire.urls["r2"]))
    assert " ms" not in mend("repackage").stderr


@pytest.mark.minio
def test_every_example_in_the_help_works(release, monkeypatch, tmp_path):
    for variant in VARIANTS:
        name = f"demo-1.0+{variant}-py3-none-any.whl"
        release.put_wheel(f"whl/test/{variant}/{name}", wheel_bytes(name, {"demo.py": ""}))
    release.write_index()
    build_wheel(tmp_path / "dist", NAME, broken_torch_files())
    fix = 'kind = "add-requirement"\nrequirement = "extra; python_version < \'3\'"'
    (tmp_path / "fix.toml").write_text(f'name = "fix"\n[[fix]]\n{fix}\n')
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("WHEELMEND_BUCKET", release.buckets["s3"])
    monkeypatch.setenv("WHEELMEND_PUBLIC_URL", release.public_url)
    (tmp_path / "site.toml").write_text(f'[[stores]]\nname = "s3"\nurl = "s3://any/own"\n{MAIN}')
    with Upstream() as upstream:
        upstream.add(file_of("idna 1.0"))
        for name, command in COMMANDS.items():
            assert any(line.split()[0] == name for line in command.examples)
            for line in command.examples:
                words = shlex.split(line.replace("https://example.org", upstream.url))
                expanded = [path for word in words for path in glob.glob(word) or [word]]  # noqa: PTH207
                wheelmend(*expanded, expect={"audit": 4, "reproduce": 3}.get(name, 0))


def test_a_misspelt_command_gets_the_nearest():
    assert 'Did you mean "rollback"' in wheelmend("rolback", expect=2).stderr
