"""Several projects, platforms and wheels in one command."""

import pytest

from tests.support.programs import INSTALLERS, install
from tests.support.two_channels import TwoChannels

WHEELS = {
    "linux": "test/cpu/core-2.0+cpu-py3-none-manylinux2014_x86_64.manylinux_2_17_x86_64.whl",
    "windows": "test/cpu/core-2.0+cpu-py3-none-win_amd64.whl",
    "cuda": "test/cu130/core-2.0+cu130-py3-none-manylinux_2_28_x86_64.whl",
    "cuda-windows": "test/cu130/core-2.0+cu130-cp315-cp315-win_amd64.whl",
    "old": "test/cpu/core-1.0+cpu-py3-none-any.whl",
    "vision": "test/cpu/vision-0.5+cpu-py3-none-any.whl",
}
NAMES = {label: key.rpartition("/")[2] for label, key in WHEELS.items()}
RECIPE = 'name = "mark"\n{}\n[[fix]]\nkind = "add-file"\npath = "mark.txt"\nsource = "mark.txt"\n'


@pytest.fixture
def site(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "mark.txt").write_text("marked")
    (tmp_path / "mark.toml").write_text(RECIPE.format(""))
    with TwoChannels(tmp_path) as made:
        made.configure('[defaults]\nchannel = "test"\nrecipes = "mark.toml"')
        for key in WHEELS.values():
            made.publish(key)
        yield made


def labels(result):
    by_name = {name: label for label, name in NAMES.items()}
    return sorted(by_name[wheel["filename"]] for wheel in result.json["wheels"])


@pytest.mark.parametrize(
    ("flags", "expected"),
    [
        (["--package", "core==1.0", "vision==0.5"], "old vision"),
        (["--package", " Core == 1.0,\r\nVISION==v0.5 core==1.0"], "old vision"),
        (["--package", "core", "--package", "vision==0.5", "--version", "1"], "old vision"),
        (["--package", "core==2.0%2Bcpu"], "linux windows"),
        (
            ["--package", "core==2", "--variant", "all", "--platform", "WIN*"],
            "cuda-windows windows",
        ),
        (["--package", "core==2", "--platform", "manylinux_2_17_*"], "linux"),
        (["--package", "core==2", "--exclude", "*CP315*,*%2Bcpu*"], "cuda"),
        (["--wheel", NAMES["old"], NAMES["cuda"], "--wheel", NAMES["old"]], "cuda old"),
        (["--wheel", f"{NAMES['old']}, {NAMES['cuda']}", "--exclude", "core-1*"], "cuda"),
        (["--wheel", "main/test/cu130/*.whl"], "cuda cuda-windows"),
    ],
)
def test_flags_select(site, flags, expected):
    assert labels(site("plan", *flags)) == expected.split()


@pytest.mark.parametrize(
    ("flags", "status", "words"),
    [
        (["--package", "core>=2"], 2, "NAME==1.4.0"),
        (["--package", "core==2", "--version", "1"], 2, "has no effect"),
        (["--package", "core==2", "vision==9"], 3, "vision 9"),
        (["--package", "core==2", "--platform", "mac*"], 3, "win_amd64"),
        (["--package", "core==2", "--exclude", "cp315"], 2, "'*cp315*'"),
        (["--package", "core==2", "vision==0.5", "--exclude", "vision*"], 3, "vision 0.5 is left"),
    ],
)
def test_refusals(site, flags, status, words):
    assert words in site("plan", *flags, expect=status).stderr


def test_a_selection_file_may_leave_the_release_to_the_flags(site, tmp_path):
    whole, left_open = tmp_path / "whole.toml", tmp_path / "open.toml"
    left_open.write_text('[[select]]\nplatforms = "win*"\n')
    whole.write_text(f'{left_open.read_text()}package = "core==2"\n')
    flags = ("--package", "core", "--version", "2")
    planned = site("plan", "--selection", left_open, *flags).json["wheels"]
    assert planned == site("plan", "--selection", whole).json["wheels"] != []
    assert "beside --selection" in site("plan", "--selection", whole, *flags, expect=2).stderr
    assert "--version" in site("plan", "--selection", left_open, *flags[:2], expect=2).stderr


def test_a_pattern_that_matches_nothing_is_named(site):
    flags = ("--platform", "win*", "mcaos*", "--exclude", "*cp351*")
    warnings = site("plan", "--package", "core==2", *flags).stderr
    assert "--platform mcaos* matches none" in warnings
    assert "--exclude *cp351* matches none" in warnings
    assert "win*" not in warnings


def test_a_file_gives_each_line_its_own_variant_and_platform(site, tmp_path):
    (tmp_path / "pypi.toml").write_bytes(
        b'\xef\xbb\xbf[[select]]\r\npackage = "core"\nversion = "2.0"\nvariants = "cu130"\n'
        b'excludes = "*cp315*"\n[[select]]\npackage = "core==2.0"\nvariants = ["CPU"]\n'
        b'platforms = ["win*"]\npythons = "3.12"\n'
    )
    for command in ("plan", "verify", "audit", "status"):
        result = site(command, "--selection", "pypi.toml", expect=None)
        assert set(labels(result)) == {"cuda", "windows"}


@pytest.mark.parametrize(
    ("line", "words"),
    [
        ('package = "core"', "entry 2: It needs a package and a version"),
        ('package = "core==2"\nplatform = "win*"', 'Did you mean "platforms"'),
        ('package = "core==2"\npythons = "three"', "entry 2: 'three' is not a Python"),
    ],
)
def test_a_fault_in_a_file_is_placed(site, tmp_path, line, words):
    (tmp_path / "s.toml").write_text(f'[[select]]\npackage = "vision==0.5"\n[[select]]\n{line}')
    assert words in site("plan", "--selection", "s.toml", expect=2).stderr


def test_one_run_fixes_several_projects_in_whatever_order_they_are_typed(site, tmp_path):
    staged = site("stage", "--package", "core==1.0", "vision==0.5").json["run"]
    assert site("commit", "--package", "vision==0.5", "core==1.0").json["run"] == staged
    for installer in INSTALLERS:
        for wanted in ("core==1.0", "vision"):
            target = tmp_path / installer / wanted
            install(installer, target, "--index-url", f"{site.url}/test/cpu", wanted)
            assert (target / "mark.txt").read_text() == "marked"


def test_list_flags_leave_the_wheels_of_audit_and_diff_alone(site):
    old, vision = (f"main/{WHEELS[label]}" for label in ("old", "vision"))
    assert labels(site("audit", "--package", "core", old, NAMES["vision"])) == ["old", "vision"]
    assert labels(site("audit", "--wheel", old, vision)) == ["old", "vision"]
    assert site("diff", "--package", "core", old, vision).json["new"] == NAMES["vision"]


def test_an_idle_recipe_names_the_flags_that_select_its_wheels(site, tmp_path):
    scope = '[applies-to]\npackage = "core"\nversion = "==2.0"\nvariant = "cu*"\nplatform = "win*"'
    (tmp_path / "mark.toml").write_text(RECIPE.format(scope))
    flags = "--package core --version 2.0 --variant all --platform 'win*'"
    assert f"`{flags}`" in site("plan", "--package", "vision==0.5").stderr
    result = site("plan", *flags.replace("'", "").split())
    assert "applies to none" not in result.stderr
    assert [each["status"] for each in result.json["wheels"]] == ["not-applicable", "would-fix"]
