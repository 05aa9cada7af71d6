"""Wheels with a variant label (PEP 825), through everything that works on their bytes."""

import json
from dataclasses import replace
from pathlib import Path

import pytest

from tests.audit.parts import (
    ANSWER,
    INFO,
    PLATFORM,
    demo,
    findings,
    library,
    mended,
    requires,
    verdicts,
)
from tests.fixes.bench import Bench, fix
from tests.support.programs import repackage, wheelmend
from tests.support.strict import assert_strict_zip
from tests.support.wheels import contents, record_row
from wheelmend.errors import ExitStatus, UsageError
from wheelmend.wheel.name import WheelName

VARIANT_JSON = f"{INFO}/variant.json"
MARKED = 'cuda==13; "nvidia :: cuda :: 13" in variant_properties'
ADD_SIX = fix("add-requirement", requirement="six")


def defining(label):
    return json.dumps({"variants": {label: {"nvidia": {"cuda": ["13"]}}}})


def named(label="cu130", python="py3-none"):
    return "-".join(filter(None, ["demo-1.0", python, PLATFORM, label])) + ".whl"


def labelled(folder, label="cu130", python="py3-none", files=(), **options):
    own = {VARIANT_JSON: defining(label)} if label else {}
    return demo(folder, own | dict(files), named(label, python), **options)


@pytest.fixture
def bench(tmp_path):
    return Bench(tmp_path)


@pytest.mark.parametrize(
    ("rest", "build", "label"),
    [
        ("py3-none-any", "", ""),
        ("1-py3-none-any", "1", ""),
        ("py3-none-any-x86_64_v3", "", "x86_64_v3"),
        ("1a-py3-none-any-7.2", "1a", "7.2"),
    ],
)
def test_a_name_comes_back_as_it_was(rest, build, label):
    name = WheelName.parse(f"demo-1.0-{rest}.whl")
    assert (name.build, name.platform, name.label) == (build, "any", label)
    assert str(name) == f"demo-1.0-{rest}.whl"
    assert WheelName.parse(str(replace(name, build="2"))).label == label


@pytest.mark.parametrize(
    "rest",
    [
        "py3-none-any-CU130",
        "py3-none-any-",
        "py3-none-any-a-b",
        "1-3-none-any-a",
        "fix-py3-none-any",
        "fix-cp312-cp312-win_amd64",
    ],
)
def test_a_slip_is_not_taken_for_a_label(rest):
    with pytest.raises(UsageError, match="not a wheel's file name"):
        WheelName.parse(f"demo-1.0-{rest}.whl")


@pytest.mark.parametrize("start", ["demo-", "demo-1.0-"])
def test_a_number_of_thousands_of_digits_is_a_usage_error(start):
    name = f"{start}{'1' * 5000}-py3-none-any.whl"
    assert "too long" in wheelmend("audit", name, expect=ExitStatus.USAGE).stderr


FIXES = [
    fix("alias", dir="demo", libraries="liba"),
    fix("add-file", path="demo/new.py", source="new.py"),
    fix("remove-file", path="demo/a.py"),
    fix("move-file", path="demo/a.py", to="demo/b.py"),
    fix("set-mode", path="demo/a.py"),
    fix("patch", source="a.diff"),
    fix("patch-text", path="demo/a.py", find="1", replace="2"),
    fix("add-requirement", requirement="six; variant_label != 'null'"),
    fix("remove-requirement", requirement="cuda==13;'nvidia::cuda::13' in variant_properties"),
    fix("edit-metadata", field="Summary", set="New"),
    fix("set-rpath", path="demo/liba.so.1", rpath="$ORIGIN/lib"),
    fix("add-needed", path="demo/liba.so.1", library="libm.so.6"),
    fix("replace-needed", path="demo/liba.so.1", library="libb.so", replacement="libm.so.6"),
    fix("clear-execstack", path="demo/liba.so.1"),
    fix("repair"),
]


def assert_keeps_variant_json(path, info=INFO):
    assert_strict_zip(path)
    files, member = contents(path), f"{info}/variant.json"
    assert files[member].decode() == defining("cu130")
    assert ",".join(map(str, record_row(member, files[member]))) in files[f"{info}/RECORD"].decode()


@pytest.mark.parametrize("table", FIXES, ids=lambda table: table.split('"')[1])
def test_a_fix_keeps_the_name_and_variant_json(bench, table):
    bench.attach("new.py", b"")
    bench.attach("a.diff", b"--- a/demo/a.py\n+++ b/demo/a.py\n@@ -1 +1 @@\n-a = 1\n+a = 2\n")
    liba = library(ANSWER, "liba.so.1", "-Wl,-z,execstack", needs=["libb.so"])
    files = {"demo/a.py": "a = 1\n", "demo/liba.so.1": liba}
    wheel = labelled(bench.fresh(), files=files, piped="repair" in table, **requires(MARKED))
    result = bench.run(wheel, table)
    assert (result["status"], result["filename"]) == ("fixed", wheel.name)
    assert_keeps_variant_json(result["output"])


def test_relabel_retag_and_a_build_tag_keep_the_label(bench):
    tables = fix("relabel", version="1.1+x"), fix("retag", python="py311")
    result = bench.run(labelled(bench.fresh()), *tables, args=("--build-tag", "1"))
    path = Path(result["output"])
    assert path.name == f"demo-1.1+x-1-py311-none-{PLATFORM}-cu130.whl"
    assert_keeps_variant_json(path, "demo-1.1+x.dist-info")
    assert findings(path) == []
    assert bench.untouched(path, *tables)[0] == "already-fixed"


@pytest.mark.parametrize(
    "table",
    [
        fix("remove-file", path="**/*.json"),
        fix("patch-text", path="*.dist-info/variant.json", find="cu130", replace="cu128"),
    ],
)
def test_no_fix_leaves_the_label_undefined(bench, table):
    assert "no longer define the label cu130" in bench.refusal(labelled(bench.fresh()), table)


def test_a_wheel_without_a_label_takes_no_variant_marker(bench):
    table = fix("add-requirement", requirement=MARKED)
    assert "could not be parsed" in bench.refusal(demo(bench.fresh()), table)
    assert verdicts(demo(bench.fresh(), **requires(MARKED))) == [("metadata", "error")]


def test_a_sound_wheel_is_faulty_only_for_pypi(tmp_path):
    assert findings(labelled(tmp_path)) == []
    assert verdicts(labelled(tmp_path), "--for-pypi") == [("pypi-file-name", "error")]


def test_variant_markers_parse_and_do_not_conflict(tmp_path):
    lines = MARKED, MARKED.replace("13", "12"), "cuda==11; variant_label == 'a' and os_name != 'nt'"
    assert findings(labelled(tmp_path, **requires(*lines))) == []
    for bad in ("a; variant_labels == 'a'", "a; variant_features == 'a'"):
        assert verdicts(labelled(tmp_path, **requires(bad))) == [("metadata", "error")]


@pytest.mark.parametrize("text", [None, "{", "[]", '{"variants": ["cu130"]}', defining("cu128")])
def test_a_label_that_variant_json_does_not_define_is_an_error(tmp_path, text):
    wheel = demo(tmp_path, {VARIANT_JSON: text} if text else {}, named())
    assert verdicts(wheel) == [("variant-label", "error")]


def test_variant_json_without_a_label_is_a_warning(tmp_path):
    wheel = demo(tmp_path, {VARIANT_JSON: defining("cu130")})
    assert verdicts(wheel) == [("variant-label", "warning")]


def test_one_label_does_not_fill_the_hole_of_another(tmp_path):
    wheels = [
        labelled(tmp_path, label, python)
        for label in ("", "cu128", "cu130")
        for python in ("cp311-cp311", "cp312-cp312")
    ]
    assert findings(*wheels) == []
    [hole] = findings(*wheels[:-1])
    assert hole["check"] == "matrix-hole"
    assert hole["message"].endswith("for Python 3.12 with the label cu130")


def test_labels_may_differ_in_requirements_and_modules(tmp_path):
    module = {"demo/_cuda.so": library("void PyInit__cuda(void) {}", "_cuda.so")}
    wheels = labelled(tmp_path, files=module, **requires("cuda")), labelled(tmp_path, "null")
    assert verdicts(*wheels) == [("requirements-differ", "note")]


def test_a_suggested_recipe_is_for_its_label_alone(bench):
    wheel = labelled(bench.fresh(), **requires(MARKED, MARKED))
    [finding] = findings(wheel)
    fixed = mended(wheel, finding["recipe"], bench.folder / "out")
    assert findings(fixed) == []
    assert contents(fixed)[f"{INFO}/METADATA"].decode().count(MARKED) == 1
    for label in ("cu128", ""):
        other = labelled(bench.fresh(), label)
        assert bench.untouched(other, bench.folder / "out/pasted.toml")[0] == "not-applicable"


def test_diff_compares_two_labels(tmp_path):
    result = wheelmend("diff", labelled(tmp_path, "cu128"), labelled(tmp_path), "--json").json
    assert (result["old"], result["new"]) == (named("cu128"), named())
    assert {each["path"] for each in result["members"]} == {VARIANT_JSON, f"{INFO}/RECORD"}


def test_the_smoke_test_loads_a_labelled_wheel(bench):
    recipe = bench.recipe('smoke = "demo/liba.so"\n', ADD_SIX)
    for needs, status in (((), 0), (["libgone.so"], 6)):
        files = {"demo/liba.so": library(ANSWER, "liba.so", needs=needs)}
        wheel = labelled(bench.fresh(), files=files)
        repackage(wheel, bench.fresh(), "--recipe", recipe, "--smoke", expect=status)


def test_each_label_has_a_row_of_the_grid(bench):
    wheels = [
        labelled(bench.folder, "cu128", "cp311-cp311"),
        labelled(bench.folder, "cu130", "cp311-cp311"),
        labelled(bench.folder, "null", "cp312-cp312"),
    ]
    flags = "--recipe", bench.recipe(ADD_SIX), "--output-dir", bench.folder / "out"
    shown = wheelmend("repackage", "--wheel", *wheels, *flags).stdout
    assert all(f"top level label {label}" in shown for label in ("cu128", "cu130", "null"))
    assert {each.name for each in (bench.folder / "out").glob("*.whl")} == {w.name for w in wheels}
