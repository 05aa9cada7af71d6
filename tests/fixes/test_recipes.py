"""Reading recipes, and all that describes them: the command, the schema and the reference."""

import json
import re
import subprocess
import sys
import tomllib
from importlib.resources import files

import pytest
from jsonschema import Draft7Validator

from tests.fixes.bench import ROOT, fix
from tests.support.libraries import NUMA, broken_torch_files, compile_library
from tests.support.native import native
from tests.support.programs import wheelmend
from tests.support.wheels import torch_name
from wheelmend.fixes.kinds import KINDS
from wheelmend.fixes.recipe import AppliesTo
from wheelmend.fixes.schema import kind_schema
from wheelmend.wheel.name import WheelName

SCHEMA = files("wheelmend.fixes").joinpath("recipe.schema.json").read_text()
VALIDATOR = Draft7Validator(json.loads(SCHEMA))
REFERENCE = (ROOT / "docs/recipes.md").read_text()
DOCUMENTED = re.findall(r"```toml\n(.*?)```", REFERENCE, re.DOTALL)
REPAIR = fix("repair")
PATCH = {"path": "a", "find": "a", "replace": "b"}

MISSHAPEN = [
    (fix("patch_text"), 'fix 1: unknown "kind" \'patch_text\'. Did you mean "patch-text"?'),
    (
        REPAIR + fix("remove-file", paht="a"),
        'fix 2 (remove-file): unknown key "paht". Did you mean "path"?',
    ),
    (fix("remove-file"), 'the key "path" is missing'),
    ("applies_to = {}\n" + REPAIR, 'Did you mean "applies-to"?'),
    ('applies-to = { varaint = "cpu" }\n' + REPAIR, 'Did you mean "variant"?'),
    (REPAIR + 'summary = "x"', "Move it above the first [[fix]]"),
    ('[fix]\nkind = "repair"', "two pairs of brackets"),
    ("format = 2\n" + REPAIR, "this wheelmend reads 1"),
    (fix("alias", dir="a", libraries="b", method="froward"), 'Did you mean "forward"?'),
    (fix("patch-text", **PATCH, count="3"), "\"count\" is '3'. It must be a whole number"),
    (fix("repair", required="yes"), "It must be true or false"),
    (fix("relabel", version=2.1), '"version" is 2.1. It must be a string'),
]
SENSELESS = [
    ('applies-to = { version = "latest" }\n' + REPAIR, "not a specifier"),
    (fix("alias", dir="a", libraries=[]), '"libraries" must list'),
    (fix("remove-file", path="../a"), "not a path inside the wheel"),
    (fix("remove-file", path=""), "not a path inside the wheel"),
    (fix("add-file", path="a", source="absent"), "there is no file"),
    (fix("add-file", path="a/", source="0.toml"), "the name of one file"),
    (fix("patch-text", **PATCH, count=0), '"count" is 0'),
    (fix("patch-text", **PATCH | {"find": "("}, regex=True), '"find" is not a regular expression'),
    (fix("patch-text", **PATCH | {"replace": r"\1"}, regex=True), '"replace" does not suit'),
    (fix("patch-text", **PATCH | {"find": "(a{9999}){9999}"}, regex=True), "counts in braces"),
    (fix("patch", source="0.toml"), "0.toml holds no unified diff"),
    (fix("move-file", path="a/", to="a"), "are the same"),
    (fix("remove-requirement", requirement=">=1"), "which is not valid"),
    (fix("add-requirement", requirement="a=1"), "\"requirement\" is 'a=1'"),
    (fix("add-requirement", requirement="a @ x\nName:b"), "must be one line"),
    (fix("set-requirement", requirement="a=1"), "which is not valid"),
    (fix("relax-requirement", project="a<2"), "must be one name, with no version"),
    (fix("edit-metadata", field="Classifiers", remove="a"), 'Did you mean "Classifier"?'),
    (fix("edit-metadata", field="version", set="2"), "use relabel"),
    (fix("edit-metadata", field="Summary"), 'give either "set"'),
    (fix("edit-metadata", field="Summary", add="a"), "holds one value"),
    (fix("edit-metadata", field="Summary", set="a\nName: b"), "one line of text"),
    (fix("relabel"), 'give either "version"'),
    (fix("relabel", local="cu 132"), "does not make a valid version"),
    (fix("retag", python="3.12"), "not one part of a tag"),
    (fix("retag", platform="manylinux_2_28"), "no known architecture"),
    (fix("set-rpath", path="a", rpath="ORIGIN/lib"), "starts with $ORIGIN or a slash"),
    (fix("set-rpath", path="a", rpath="$ORIGIN,$ORIGIN/lib"), "colons keep them apart"),
    (fix("set-rpath", path="a", rpath="@loader_path:$ORIGIN"), "starts with @loader_path"),
    (fix("set-rpath", path="a", rpath="@rpath/lib"), "starts with @loader_path"),
    (fix("add-needed", path="a", library="liba.so, libb.so"), "must name one library"),
]


@pytest.mark.parametrize(("text", "cause"), MISSHAPEN + SENSELESS)
def test_an_error_names_the_file_and_the_cause(bench, text, cause):
    recipe = bench.recipe(text)
    message = wheelmend("recipes", recipe, expect=2).stderr
    assert message.startswith(f"error: {recipe}")
    assert cause in message.replace("\n", " ")


@pytest.mark.parametrize("text", [text for text, _ in MISSHAPEN])
def test_the_schema_rejects_what_is_misshapen(bench, text):
    assert not VALIDATOR.is_valid(tomllib.loads(bench.recipe(text).read_text()))


def test_the_shipped_schema_is_current_and_accepts_every_shipped_recipe():
    assert wheelmend("recipes", "--schema").stdout == SCHEMA, "Save `wheelmend recipes --schema`."
    Draft7Validator.check_schema(VALIDATOR.schema)
    paths = [*ROOT.glob("examples/recipes/*.toml"), *ROOT.glob("src/**/builtin/*.toml")]
    assert len(paths) >= 8
    for path in paths:
        VALIDATOR.validate(tomllib.loads(path.read_text()))


def test_a_recipe_saved_on_windows_gives_the_same_wheel(bench):
    wheel = bench.wheel({"a": "one\ntwo\n"})
    text = "[[fix]]\nkind = 'patch-text'\npath = 'a'\nfind = '''\none\ntwo'''\nreplace = 'é'\n"
    recipe = bench.recipe(text)
    recipe.write_text(recipe.read_text(), encoding="utf-8-sig", newline="\r\n")
    assert bench.fixed(wheel, recipe).files["a"] == "é\n".encode()


@pytest.mark.parametrize(
    ("scope", "status"),
    [
        ('package = "Other, DEMO", variant = " cu130, CPU ", version = "1.0%2Bcpu"', "fixed"),
        ('package = "de*", version = ">=1, <2"', "fixed"),
        ('version = "v1.0", platform = "win*, ManyLinux*"', "fixed"),
        ('platform = "macosx*"', "not-applicable"),
        ('package = "torch"', "not-applicable"),
        ('version = ">1"', "not-applicable"),
        ('variant = "rocm*"', "not-applicable"),
    ],
)
def test_applies_to(bench, scope, status):
    tables = f"applies-to = {{ {scope} }}\n", fix("remove-file", path="a")
    assert bench.run(bench.wheel({"a": ""}), *tables)["status"] == status


@pytest.mark.parametrize("typed", ["gfx94X-dcgpu", "GFX94*", "gfx94x-dcgpu"])
def test_a_variant_matches_in_any_letter_case(typed):
    name = WheelName.parse(torch_name())
    assert AppliesTo(variant=typed).excludes(name, "gfx94X-dcgpu") is None
    assert AppliesTo(variant=typed).excludes(name, "gfx110X-dgpu")


def test_an_order_that_leaves_work_for_a_second_run_is_refused(bench):
    wheel = bench.wheel(broken_torch_files())
    rpath = fix("set-rpath", path="torch/lib/*.so", rpath="$ORIGIN/..")
    alias = fix("alias", dir="torch/lib", libraries="libnuma")
    assert "again: patch torch/lib/libnuma.so:" in bench.refusal(wheel, rpath, alias)
    assert len(bench.fixed(wheel, alias, rpath).changes) == 3


def test_a_pull_request_may_be_named_by_its_address(bench):
    recipe = bench.recipe('upstream = "https://github.com/a/b/pull/12/files"\n', REPAIR)
    assert wheelmend("recipes", recipe, "--json").json["recipes"][0]["upstream"] == "a/b#12"


def test_the_command_lists_and_explains():
    listing = wheelmend("recipes").stdout
    assert all(name in listing for name in ("rocm-bare-names", *KINDS))
    assert "rocSHMEM dlopens" in wheelmend("recipes", "ROCm-Bare-Names").stdout
    assert "How many matches" in wheelmend("recipes", "patch-text").stdout
    [recipe] = wheelmend("recipes", "--json").json["recipes"]
    assert (recipe["name"], recipe["fixes"]) == ("rocm-bare-names", ["alias"])
    assert 'Did you mean "rocm-bare-names"?' in wheelmend("recipes", "rocm-bare", expect=2).stderr


def test_the_default_recipe_loads_no_elf_library(bench):
    wheel = bench.wheel(broken_torch_files(), torch_name())
    command = [sys.executable, "-X", "importtime", "-m", "wheelmend", "repackage", "--wheel", wheel]
    done = subprocess.run([*command, "--output-dir", bench.fresh()], capture_output=True, text=True)
    assert (done.returncode, "wheelmend.fixes.apply" in done.stderr) == (0, True)
    assert not re.search("elftools|auditwheel|macholib|repairwheel", done.stderr)


@pytest.mark.parametrize("kind", KINDS)
def test_the_reference_lists_each_kind_with_its_keys_and_shows_it(kind):
    schema = kind_schema(kind)
    keys = [f"`{k}`" if k in schema["required"] else f"[`{k}`]" for k in schema["properties"]]
    keys.remove("[`required`]")
    [listed] = re.findall(rf"^\| \[`{kind}`\]\(.*?\) \|(.*?)\|", REFERENCE, re.MULTILINE)
    assert listed.strip() == ", ".join(keys[1:])
    assert f'kind = "{kind}"' in "".join(DOCUMENTED)


@pytest.mark.parametrize(
    "example", DOCUMENTED, ids=lambda text: re.search('kind = "(.*)"', text)[1]
)
def test_each_fix_in_the_reference_changes_a_wheel(bench, example):
    numa = compile_library(NUMA, "libnuma.so.1")
    hip = compile_library("int x;", "hip", "-Wl,-z,execstack", needs=(("libnuma.so.1", numa),))
    members = {
        "torch/__init__.py": "# lib.so.*[0-9].*[0-9]\n" * 3,
        "torch/lib/libnuma.so.1": numa,
        "torch/lib/libtorch_hip.so": hip,
        "torch/lib/libtorch_cpu.dylib": native("roomy-universal.so"),
        "torch/lib/libdnnl.a": "",
        "torch/bin/protoc": "",
        "torch/hub.py": "retries = 1\n",
    }
    wheel = bench.wheel(
        members,
        torch_name("cu121", version="2.1.0"),
        metadata="Requires-Dist: pytorch-triton (==2.1.0)\nRequires-Dist: urllib3<1.27\n",
        piped=True,
    )
    bench.attach("NOTICE", b"Notice")
    diff = "--- a/torch/hub.py\n+++ b/torch/hub.py\n@@ -1 +1 @@\n-retries = 1\n+retries = 3\n"
    bench.attach("pull-1234.diff", diff.encode())
    head, *tables = re.split(r"(?=\[\[fix\]\])", example)
    for text in {example, *(head + table for table in tables)}:
        recipe = bench.recipe(re.sub(r"^name = .*", "", text))
        VALIDATOR.validate(tomllib.loads(recipe.read_text()))
        assert not any(change.startswith("skip") for change in bench.fixed(wheel, recipe).changes)
