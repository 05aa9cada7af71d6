"""A recipe that was written for one release, and meets the next."""

import pytest

from tests.fixes.bench import INFO, METADATA, fix
from tests.support.own_index import MAIN, OwnIndex
from tests.support.programs import INSTALLERS, install, wheelmend
from tests.support.wheels import build_wheel, contents

REQUIRED, OPTIONAL, STRICT = "required = true\n", "required = false\n", ("--strict",)
PATCH, RELABEL = fix("patch", source="cve.diff"), fix("relabel", local="cpu.fix1")
OLD = {"demo/net.py": "verify = False\n", "demo/tls.py": "verify = False\n"}
MOVED, HALF_MOVED = {"demo/_net.py": "verify = False\n"}, {"demo/tls.py": "verify = False\n"}


@pytest.fixture(autouse=True)
def diff(bench):
    hunk = "@@ -1 +1 @@\n-verify = False\n+verify = True\n"
    bench.attach("cve.diff", "".join(f"--- a/{p}\n+++ b/{p}\n{hunk}" for p in OLD).encode())


def also(bench, *tables):
    return "--recipe", bench.recipe(*tables)


def verdict(wheel, recipe):
    [found] = wheelmend("status", "--wheel", wheel, "--recipe", recipe, "--json").json["wheels"]
    return found["status"], found["needs_review"]


@pytest.mark.parametrize(
    ("files", "said", "need"),
    [
        (MOVED, "skips its patch fix: the wheel has none of the files of cve", "not-applicable"),
        (HALF_MOVED, "skips part of its patch fix: the wheel lacks demo/net.py", "still-needed"),
    ],
)
def test_a_diff_does_not_drop_out_in_silence(bench, files, said, need):
    wheel, relabel = bench.wheel(files), also(bench, RELABEL)
    [warning] = bench.warnings(wheel, PATCH, args=relabel)
    assert warning.startswith(f"For demo 1.0+cpu, the recipe test {said}")
    relabelled = bench.run(wheel, PATCH, args=relabel)["output"]
    assert said in bench.warnings(relabelled, PATCH, args=relabel)[0]
    assert verdict(wheel, bench.recipe(PATCH)) == (need, True)
    assert verdict(wheel, bench.recipe(REQUIRED, PATCH)) == ("not-applicable", True)
    for tables, flags in [
        ((REQUIRED, PATCH), ()),
        ((PATCH, REQUIRED), ()),
        ((PATCH, OPTIONAL), STRICT),
    ]:
        assert said in bench.refusal(wheel, *tables, args=(*relabel, *flags))
    assert bench.run(wheel, REQUIRED, PATCH, OPTIONAL, RELABEL)["status"] == "fixed"


def test_what_applies_or_is_applied_already_passes_and_says_nothing(bench):
    wheel = bench.wheel(OLD | {"demo/junk": ""})
    scope = 'applies-to = { version = "==1.0+cpu" }\n'
    tables = scope, PATCH, fix("remove-file", path="demo/junk"), RELABEL
    fixed = bench.fixed(wheel, *tables, args=STRICT)
    assert fixed.path.read_bytes() == bench.fixed(wheel, REQUIRED, *tables).path.read_bytes()
    assert bench.warnings(wheel, *tables) == bench.warnings(fixed.path, *tables) == []
    assert verdict(wheel, bench.recipe(PATCH)) == ("still-needed", False)


def test_a_removal_that_finds_nothing_fails_only_beside_its_own_recipes_changes(bench):
    wheel, remove = bench.wheel(OLD), fix("remove-file", path="demo/junk")
    assert "has no demo/junk" in bench.refusal(wheel, remove, PATCH, args=STRICT)
    [warning] = bench.warnings(wheel, remove, args=(*also(bench, PATCH), *STRICT))
    assert "skips its remove-file fix" in warning


def test_a_removal_that_leaves_another_line_of_its_project_has_missed(bench):
    wheel, remove = requiring(bench, "a==2"), fix("remove-requirement", requirement="a==1")
    assert "a==2" in bench.refusal(wheel, REQUIRED, remove)
    assert "skips its remove-requirement fix" in bench.warnings(wheel, remove)[0]
    swapped = bench.run(wheel, REQUIRED, remove, fix("add-requirement", requirement="a==2"))
    assert swapped["status"] == "already-fixed"


def test_status_asks_for_a_review_in_its_text_too(bench):
    shown = wheelmend("status", "--wheel", bench.wheel(MOVED), "--recipe", bench.recipe(PATCH))
    assert "needs review" in shown.stdout


def test_a_wheel_that_is_published_unpatched_is_named(bench, tmp_path):
    with OwnIndex(tmp_path / "site", MAIN) as site:
        wheel = bench.wheel(MOVED, "demo-1.0-py3-none-win_amd64.whl")
        said = site.run("publish", wheel, "--recipe", bench.recipe(PATCH)).stderr
    assert "For demo 1.0 (win_amd64), the recipe test skips its patch fix" in said


def test_strict_writes_no_wheel_if_one_of_them_falls_short(bench):
    first, second = bench.wheel(OLD), bench.wheel(MOVED, "demo-2.0-py3-none-any.whl")
    assert second.name in bench.refusal(first, PATCH, args=("--wheel", second, *STRICT))


def test_a_recipe_that_is_pinned_to_the_last_release_is_named(bench):
    wheel, pinned = bench.wheel(OLD), ('applies-to = { version = "0.9" }\n', REQUIRED, PATCH)
    for other in (RELABEL, fix("repair")):  # The second finds the wheel already fixed.
        [warning] = bench.warnings(wheel, *pinned, args=also(bench, other))
        assert "applies to none of the selected wheels" in warning
    assert "applies to none" in bench.refusal(wheel, *pinned, args=(*also(bench, RELABEL), *STRICT))


def requiring(bench, *lines, newline="\n"):
    fields = "Metadata-Version: 2.1\nName: demo\nVersion: 1.0+cpu\n"
    fields += "".join(
        f"Requires-Dist: {line}\nProvides-Extra: e{n}\n" for n, line in enumerate(lines)
    )
    return bench.wheel({METADATA: f"{fields}\nRequires-Dist: a<1\n".replace("\n", newline)})


def test_a_pin_that_has_moved_points_to_set_requirement(bench):
    tables = (
        fix("remove-requirement", requirement="a<1.27"),
        fix("add-requirement", requirement="a<3"),
    )
    missed, doubled = bench.warnings(requiring(bench, "a<1.28"), *tables)
    assert "a<1.28); set-requirement goes by the name" in missed
    assert "requires a<1.28 and also a<3" in doubled
    assert "use set-requirement" in doubled
    assert bench.warnings(requiring(bench, "a<1.27", "a<2; os_name == 'nt'"), *tables) == []


LINES = [
    ('A_b[x, y] (>=1.21,<1.27); extra == "e0"', 'A_b[x, y]{}; extra == "e0"', ">=1.21"),
    ("a.b==2.1.0+cpu", "a.b{}", ">=2.1.0"),
    ("a-b ~= 2.1.0 ;os_name=='a;b'", "a-b{}; os_name=='a;b'", ">=2.1.0"),
    ("a-b==2.*, !=2.3", "a-b{}", ">=2,!=2.3"),
    ("a-b===2.0rc1", "a-b{}", ">=2.0rc1"),
    ("a-b>1,<=2", "a-b{}", ">1"),
    ("a-b<2", "a-b{}", ""),
]


@pytest.mark.parametrize("newline", ["\n", "\r\n"])
def test_each_line_of_the_project_changes_in_place_and_keeps_extras_and_marker(bench, newline):
    wheel = requiring(bench, *(line for line, _, _ in LINES), "a-b-c<2", newline=newline)
    for table, lines in [
        (
            fix("set-requirement", requirement=" A-B (>=1,<3)"),
            [f.format(">=1,<3") for _, f, _ in LINES],
        ),
        (fix("relax-requirement", project=" A.B "), [form.format(new) for _, form, new in LINES]),
    ]:
        expected = contents(requiring(bench, *lines, "a-b-c<2", newline=newline))
        assert bench.fixed(wheel, table).files[METADATA] == expected[METADATA]


def test_set_requirement_replaces_what_can_not_be_relaxed(bench):
    marker = "os_name == 'nt'"
    for line in (f"a @ https://example.org/a;1.whl ; {marker}", f"a (>=1.0<2); {marker}"):
        wheel = requiring(bench, line)
        assert "set-requirement" in bench.refusal(wheel, fix("relax-requirement", project="a"))
        [change] = bench.fixed(wheel, fix("set-requirement", requirement="a>=1")).changes
        assert change == f"set Requires-Dist: a>=1; {marker} (was {line})"


def test_a_marker_or_extras_narrow_set_requirement(bench):
    wheel = requiring(bench, "a<2; os_name == 'nt'", "a[x]<2", "b>=1")
    for requirement, new in [('a<3; "nt"==os_name', "a<3; os_name == 'nt'"), ("a[X]", "a[x]")]:
        [change] = bench.fixed(wheel, fix("set-requirement", requirement=requirement)).changes
        assert change.startswith(f"set Requires-Dist: {new} (was")
    for table in (
        fix("set-requirement", requirement="b[x]"),
        fix("relax-requirement", project="c"),
    ):
        assert bench.untouched(wheel, table)[0] == "not-applicable"
    assert bench.untouched(wheel, fix("relax-requirement", project="b"))[0] == "already-fixed"


@pytest.mark.parametrize("installer", INSTALLERS)
def test_a_relaxed_wheel_installs_beside_the_newer_dependency(bench, installer):
    wheel = bench.wheel(metadata="Requires-Dist: a~=1.0\n")
    newer = build_wheel(bench.fresh(), "a-2.0-py3-none-any.whl", {"a.py": ""})
    fixed = bench.fixed(wheel, fix("relax-requirement", project="a")).path
    site = bench.fresh()
    install(installer, site, "--find-links", newer.parent, fixed, deps=True)
    assert (site / "a.py").exists()


SBOM = f"{INFO}/sboms/demo.cdx.json"
REMOVE = fix("remove-file", path="demo/net.py")


@pytest.mark.parametrize(
    ("tables", "is_stale"),
    [
        (REMOVE, True),
        (RELABEL, True),
        (PATCH, True),
        (fix("move-file", path="demo/net.py", to="demo/web.py"), True),
        (fix("set-mode", path="demo/net.py"), False),
        (fix("edit-metadata", field="Summary", set="A demo"), False),
        (REMOVE + fix("patch-text", path=SBOM, find="net.py", replace="nothing"), False),
        (REMOVE + fix("remove-file", path="*.dist-info/sboms/"), False),
    ],
)
def test_an_sbom_that_goes_stale_draws_a_warning(bench, tables, is_stale):
    warnings = bench.warnings(bench.wheel(OLD | {SBOM: '["net.py"]'}), tables)
    assert ["the SBOM demo.cdx.json describes" in each for each in warnings] == [True] * is_stale


def test_a_name_that_stays_in_top_level_draws_a_warning(bench):
    wheel = bench.wheel(OLD | {"tests/a.py": "", f"{INFO}/top_level.txt": "demo\nlost\ntests\n"})
    for table in (
        fix("remove-file", path="tests"),
        fix("move-file", path="tests", to="demo/tests"),
    ):
        [warning] = bench.warnings(wheel, table)
        assert "top_level.txt still lists tests, which" in warning
    assert bench.warnings(wheel, REMOVE) == []
