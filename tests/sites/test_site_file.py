"""Which site file is read, what overrides it, and how a wrong one is refused."""

import ast
import re
from pathlib import Path

import pytest

import wheelmend as package
from tests.support.github_step import run_step
from tests.support.programs import wheelmend
from tests.support.sites import MINIMAL, NAME, RECIPE, publish

BUCKETS = """\
public-url = "https://wheels.example.org/pypi/"
[[stores]]
name = "main"
url = "s3://wheels/pypi"
[[stores]]
name = "far"
url = "s3://copies"
kind = "r2"
credentials = "FAR"
[channels.Stable]
pages = "simple/{project}/index.html"
"""


@pytest.fixture
def here(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return tmp_path


def stores(*flags):
    return [
        (each["url"], each["backups"])
        for each in wheelmend("site", "--json", *flags).json["stores"]
    ]


def test_the_flag_beats_the_variable_which_beats_the_usual_name(here, monkeypatch):
    assert stores()[0][0] == "s3://pytorch"
    (here / "wheelmend.toml").write_text(RECIPE)
    assert stores()[0][0] == "s3://pytorch"
    for name in ("wheelmend", "variable", "flag"):
        (here / f"{name}.toml").write_text(BUCKETS.replace("s3://wheels", f"s3://{name}"))
    assert str(here / "wheelmend.toml") in wheelmend("site").stderr
    assert stores()[0][0] == "s3://wheelmend/pypi"
    monkeypatch.setenv("WHEELMEND_CONFIG", "variable.toml")
    assert stores()[0][0] == "s3://variable/pypi"
    assert stores("--config", "flag.toml")[0][0] == "s3://flag/pypi"


def test_a_site_file_with_a_slip_is_never_passed_over(here):
    (here / "wheelmend.toml").write_text(BUCKETS.replace('"main"', '"main'))
    assert "not valid TOML" in wheelmend("plan", expect=2).stderr


def test_the_action_reads_only_the_file_that_is_named(site, here):
    publish(site, NAME)
    (here / "wheelmend.toml").write_text(site.config.read_text())
    inputs = {
        "command": "plan",
        "package": "demo-pkg",
        "version": "1.0",
        "recipe": str(site.recipe),
    }
    assert "s3://pytorch/" in run_step(here, inputs, expect=8).summary
    assert NAME in run_step(here, inputs | {"config": "wheelmend.toml"}).outputs["wheels"]


def test_flags_and_their_variables_override_the_file(here, monkeypatch):
    (here / "wheelmend.toml").write_text(BUCKETS)
    monkeypatch.setenv("R2_BUCKET_NAME", "only-for-the-builtin-site")
    assert stores() == [
        ("s3://wheels/pypi", "s3://wheels/pypi/wheelmend"),
        ("s3://copies", "s3://copies/wheelmend"),
    ]
    for name in ("BUCKET", "R2_BUCKET", "BACKUP_BUCKET", "BACKUP_PREFIX", "R2_BACKUP_PREFIX"):
        monkeypatch.setenv(f"WHEELMEND_{name}", f" {name.lower()} ")
    monkeypatch.setenv("WHEELMEND_R2_BACKUP_BUCKET", "")
    assert stores("--r2-bucket", "flag") == [
        ("s3://bucket/pypi", "s3://backup_bucket/backup_prefix"),
        ("s3://flag", "s3://flag/r2_backup_prefix"),
    ]
    assert wheelmend("site", "--json").json["public_url"] is None
    monkeypatch.setenv("WHEELMEND_NO_R2", "maybe")
    assert "WHEELMEND_NO_R2" in wheelmend("site", expect=2).stderr


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("pages =", "page =", r'"Stable": unknown key "page"\.\nDid you mean "pages"'),
        ('url = "s3://copies"', "", 'entry 2: the key "url" is missing'),
        ('"r2"', '"r22"', 'Did you mean "r2"'),
        ("{project}", "{package}", "placeholder that is not one of {project}"),
        ("simple/", "../", "not a path inside the store"),
        ('"far"', '"Main"', "two stores are named"),
        ("s3://copies", "https://copies.example.org", "neither s3://BUCKET/PREFIX nor a folder"),
        ('"FAR"', '"AKIAHUNTER2HUNTER2HUNTER2"', "A secret never goes in this file"),
        ("https://wheels", "https://me:hunter2@wheels", "no password"),
        (
            'pypi"\n[[',
            'pypi"\nbackups = "s3://wheels/pypi/simple/old"\n[[',
            "an indexer that scans",
        ),
        ('pypi"\n[[', 'pypi"\nbackups = "old"\n[[', "not of one kind"),
        ("public-url", "format = 2\npublic-url", "this wheelmend reads 1"),
        ("public-url", 'defaults.channel = "stabel"\npublic-url', 'Did you mean "stable"'),
        ("public-url", 'variant-pattern = "("\npublic-url', "no regular expression"),
    ],
)
def test_a_wrong_file_is_refused_by_name_and_key(here, old, new, message):
    (here / "site.toml").write_text(BUCKETS.replace(old, new))
    refusal = wheelmend("site", "--config", "site.toml", expect=2).stderr
    assert re.search(message, refusal)
    assert "hunter2" not in refusal.lower()


def test_a_file_as_people_save_it_means_the_same(here):
    (here / "clean.toml").write_text(BUCKETS)
    typed = BUCKETS.replace("s3://wheels/pypi", " S3://wheels/pypi/ ").replace('"FAR"', '"far_"')
    typed = typed.replace("simple/{project}/", "/simple\\\\{ Project }/").replace("main", "Main")
    (here / "typed.toml").write_bytes(typed.replace("\n", "\r\n").encode("utf-8-sig"))
    clean, other = (
        wheelmend("site", "--json", "--config", f"{n}.toml") for n in ("clean", "typed")
    )
    assert other.json == clean.json


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ([], "No package is named"),
        (["--package", "demo"], "No version is named"),
        (["--package", "demo", "--version", "1"], "No recipe is named"),
        (["--wheel", NAME, "--channel", "stabel"], 'Did you mean "stable"'),
        (["--r2-bucket", "b"], "has no mirror"),
        (["--backup-prefix", "b"], "is a folder"),
    ],
)
def test_pytorchs_defaults_are_not_another_sites(site, flags, message):
    assert message in site.run("plan", *flags, expect=2).stderr


def test_a_site_has_defaults_of_its_own(site):
    publish(site, NAME)
    defaults = '[defaults]\npackage = "Demo.Pkg"\nversion = "v1"\nrecipes = "cure.toml"\n'
    site.config.write_text(f'{MINIMAL}[channels.other]\npages = "other.html"\n{defaults}')
    assert "Pass --channel with one of stable, other" in site.run("plan", expect=2).stderr
    assert site.run("repackage", "--channel", " STABLE").json["wheels"][0]["status"] == "fixed"


def test_no_module_names_a_channel_or_host_of_pytorchs():
    source = Path(package.__file__).parent
    names = re.compile(r"pytorch\.org|pytorch-downloads|whl/test|^(test|nightly|release|pytorch)$")
    naming = {
        str(path.relative_to(source))
        for path in source.rglob("*.py")
        for node in ast.walk(ast.parse(path.read_text()))
        if isinstance(node, ast.Constant) and names.search(str(node.value))
    }
    assert naming == {"site/manage_v2.py", "transaction/format1.py"}
