"""Several wheels at once, waivers, and what the command hands back."""

from urllib.parse import quote

import pytest

from tests.audit.parts import NAME, PLATFORM, demo, findings, mended, requires, tagged, verdicts
from tests.support.native import native
from tests.support.programs import repackage, wheelmend
from tests.support.web import serve_folder
from tests.support.wheels import symlink
from wheelmend.cli.main import execute
from wheelmend.progress import SILENT

LINKS = {"demo/a/link": symlink("x"), "demo/b/link": symlink("\x1b[31m")}


def torch(channel, variant, python, metadata=""):
    """Puts a wheel on the channel, and its link on the page."""
    name = f"torch-2.13.0+{variant}-cp{python.rstrip('t')}-cp{python}-{PLATFORM}.whl"
    wheel = demo(channel / "whl/test" / variant, name=name, metadata=metadata)
    (wheel.parent / "torch").mkdir(exist_ok=True)
    with (wheel.parent / "torch/index.html").open("a") as page:
        page.write(f'<a href="/whl/test/{variant}/{quote(name)}">{name}</a><br/>\n')
    return wheel


@pytest.fixture
def public(tmp_path, monkeypatch):
    """The flags for reading `tmp_path` as a channel, with no credentials."""
    monkeypatch.delenv("AWS_ACCESS_KEY_ID")
    monkeypatch.delenv("AWS_SECRET_ACCESS_KEY")
    with serve_folder(tmp_path) as url:
        yield "--public-url", url


def test_holes_in_a_selection(tmp_path, public):
    for python in ("312", "313", "314t"):
        torch(tmp_path, "rocm7.1", python)
    bare = torch(tmp_path, "rocm7.2", "312").name

    holes = findings(*public)
    asked_for = findings(*public, "--rocm", "7.1,", "cpu", "--python", "3.12", "3.9")

    assert [(each["wheel"], each["check"]) for each in holes] == [("torch 2.13.0", "matrix-hole")]
    assert "rocm7.2 has no manylinux" in holes[0]["message"]
    assert holes[0]["message"].endswith("Python 3.13, 3.14t")
    assert [each["variant"] for each in asked_for] == ["cpu", "rocm7.1"]
    assert asked_for[1]["message"].endswith("Python 3.9")
    assert findings(*public, bare) == []
    assert "No wheel matches" in wheelmend("audit", *public, "--version", "9", expect=3).stderr


def test_a_published_release_before_and_after_its_fix(release, mend):
    release.publish_broken(["rocm7.1", "rocm7.2"])
    before = findings(*release.flags)
    mend("repackage")
    after = findings(*release.flags)

    assert [each["variant"] for each in before if each["check"] == "bare-dlopen"] == [
        "rocm7.1",
        "rocm7.2",
    ]
    assert {each["check"] for each in after} - {each["check"] for each in before} == {
        "duplicate-library"
    }
    assert "bare-dlopen" not in {each["check"] for each in after}


def test_the_odd_wheel_out_gets_a_recipe_that_brings_it_in_line(tmp_path):
    odd = torch(tmp_path, "cpu", "311", "Requires-Dist: stray\n")
    usual = [
        torch(tmp_path, "cpu", "312", "Requires-Dist: Jinja2 (>=3)\n"),
        torch(tmp_path, "cpu", "313", "Requires-Dist: jinja2>=3\n"),
    ]

    [finding] = findings(odd, *usual)

    assert (finding["wheel"], finding["check"]) == (odd.name, "requirements-differ")
    assert "has stray and lacks Jinja2>=3" in finding["message"]
    assert findings(mended(odd, finding["recipe"], tmp_path / "out"), *usual) == []


def test_on_a_tie_no_recipe_is_suggested_whatever_the_order(tmp_path):
    wheels = torch(tmp_path, "cpu", "312", "Requires-Dist: a\n"), torch(tmp_path, "cpu", "313")
    [finding] = findings(*wheels)
    assert (finding["check"], finding["recipe"]) == ("requirements-differ", None)
    assert findings(*wheels[::-1]) == [finding]


def test_a_requirement_of_other_platforms_is_not_suggested(tmp_path):
    names = [tagged(PLATFORM, f"cp{python}-cp{python}") for python in (312, 313)]
    linux = [demo(tmp_path, name=name, **requires("nvidia-nccl")) for name in names]
    found = findings(*linux, demo(tmp_path, name=tagged("win_amd64")))
    assert [each["recipe"] for each in found if each["check"] == "requirements-differ"] == [None]


def test_a_saved_recipe_fits_its_wheel_on_the_channel_and_no_other(tmp_path, public):
    twice = "Requires-Dist: a\n" * 2
    own = torch(tmp_path / "downloads", "cpu.cxx11.abi", "312", twice)
    other = torch(tmp_path, "cpu", "312", twice)
    folder = tmp_path / "whl/test/cpu-cxx11-abi"
    (folder / "torch").mkdir(parents=True)
    (folder / own.name).write_bytes(own.read_bytes())
    (folder / "torch/index.html").write_text(f'<a href="../{quote(own.name)}">{own.name}</a>')

    printed = wheelmend("audit", own, "--save-recipe", tmp_path / "recipes").stdout

    recipe = tmp_path / "recipes" / f"{own.stem}.toml"
    assert recipe.read_text() in printed
    flags = ("--recipe", recipe, "--variant", "cpu-cxx11-abi", "--json")
    [planned] = wheelmend("plan", *public, *flags).json["wheels"]
    assert planned["status"] == "would-fix"
    assert repackage(other, tmp_path / "out", "--recipe", recipe)["status"] == "not-applicable"


def test_waived_findings_are_not_saved_and_an_old_recipe_is_pointed_out(tmp_path):
    wheel, flags = demo(tmp_path, **requires("a", "a")), ("--save-recipe", tmp_path / "recipes")
    wheelmend("audit", wheel, *flags)
    result = wheelmend("audit", wheel, *flags, "--waive", "duplicate-requirement")
    assert "No recipe was saved" in result.stdout
    assert "is from an earlier audit" in result.stderr
    assert "not a folder" in wheelmend("audit", wheel, "--save-recipe", wheel, expect=2).stderr


def test_what_was_not_inspected_is_counted(tmp_path):
    files = {
        "demo/a.dll": native("answer-amd64.dll"),
        "demo/arm64/a.dll": native("answer-arm64.dll"),
        "demo/a.lib": b"!<arch>\n",
        "demo/a.o": native("object-macos.o"),
        "demo/pointer.dll": "version https://git-lfs.github.com/spec/v1",
    }
    wheel = demo(tmp_path, files, tagged("win_amd64"))

    [described] = wheelmend("audit", wheel, "--json").json["wheels"]
    printed = " ".join(wheelmend("audit", wheel).stdout.split())

    assert described["inspected"] == {"PE": 1}
    assert [each["path"] for each in described["not_inspected"]] == list(files)[1:]
    assert "Binaries inspected: 1 PE. Not inspected: object files" in printed
    assert "GPU code (2); binaries for other machines (1)" in printed


def test_findings_that_wheels_share_are_shown_once(tmp_path):
    twice = "Requires-Dist: a\nRequires-Dist: a\n"
    wheels = [torch(tmp_path, "cpu", python, twice) for python in ("312", "313")]
    printed = wheelmend("audit", *wheels).stdout
    assert printed.startswith(f"In each of these 2:\n{wheels[0].name}\n{wheels[1].name}\n")
    assert printed.count("warning   duplicate-requirement") == 1
    assert f"in {wheels[0].name} and 1 other wheel:" in printed


def test_the_remedy_names_a_recipe_only_if_there_is_one(tmp_path):
    curable = demo(tmp_path / "a", **requires("a==1", "a==2"))
    assert "Save the suggested" in wheelmend("audit", curable, expect=4).stderr
    saving = ("--save-recipe", tmp_path / "recipes")
    assert "Give the saved" in wheelmend("audit", curable, *saving, expect=4).stderr
    assert "No recipe is" in wheelmend("audit", demo(tmp_path / "b", LINKS), expect=4).stderr


def test_variants_may_differ_in_their_requirements(tmp_path):
    wheels = torch(tmp_path, "cpu", "312"), torch(tmp_path, "cu130", "312", "Requires-Dist: a\n")
    assert verdicts(*wheels) == [("requirements-differ", "note")]


def test_a_wheel_that_does_not_open_does_not_end_the_audit(tmp_path):
    cut = demo(tmp_path, name="cut-1-py3-none-any.whl")
    cut.write_bytes(cut.read_bytes()[:100])
    with serve_folder(tmp_path) as url:
        found = findings(cut, f"{url}/gone-1-py3-none-any.whl", demo(tmp_path, LINKS))
    assert [each["check"] for each in found] == ["unreadable", "unreadable", "symlink", "symlink"]
    assert "truncated or corrupt" in found[0]["message"]
    assert "HTTP 404" in found[1]["message"]


@pytest.mark.parametrize("separator", [" ", ", ", "\r\n"])
def test_a_list_of_wheels_in_one_argument(tmp_path, separator):
    wheels = demo(tmp_path / "a b,c"), demo(tmp_path, name="other-1-py3-none-any.whl")
    result = wheelmend("audit", separator.join(map(str, wheels)) + "\n", "--json")
    assert [each["filename"] for each in result.json["wheels"]] == [each.name for each in wheels]


@pytest.mark.parametrize(
    ("waiver", "left"),
    [
        ("symlink", []),
        (" Symlink : demo/a/* \r\n", ["demo/b/link"]),
        ("symlink:demo/a/link, SYMLINK:demo/b/link", []),
        ("symlink:link", []),
        ("symlink:demo-1.0-*.whl", []),
        ("zip_structure", ["demo/a/link", "demo/b/link"]),
    ],
)
def test_waivers_as_typed(tmp_path, waiver, left):
    result = wheelmend(
        "audit", demo(tmp_path, LINKS), "--waive", waiver, "--json", expect=4 if left else 0
    )
    assert [each["path"] for each in result.json["findings"]] == left
    assert len(result.json["waived"]) == 2 - len(left)
    assert ("matches no finding" in result.stderr) == (len(left) == 2)


@pytest.mark.parametrize(("package", "left"), [("demo", 1), ("torch", 2)])
def test_a_recipe_waives_for_the_wheels_that_it_applies_to(tmp_path, package, left):
    recipe = tmp_path / "waive.toml"
    recipe.write_text(
        f'name = "w"\nwaive = ["symlink:demo/a/*"]\napplies-to.package = "{package}"\n'
    )
    assert len(findings(demo(tmp_path, LINKS), "--recipe", recipe)) == left


def test_an_unknown_check_is_refused_with_the_nearest_word(tmp_path):
    result = wheelmend("audit", demo(tmp_path), "--waive", "bare-dlopn:x", expect=2)
    assert 'Did you mean "bare-dlopen"?' in result.stderr


def test_table_annotations_and_json_tell_the_same(tmp_path):
    wheel = demo(tmp_path, LINKS | {f"demo/c/{number}": symlink("x") for number in range(10)})

    output = execute(["audit", str(wheel)], SILENT)
    printed = wheelmend("audit", wheel, expect=4).stdout

    assert len(output.annotations) == len(output.data["findings"]) == 12
    assert output.annotations[0].title == f"symlink in {NAME}"
    assert {"wheel", "check", "severity", "path", "message"} < output.data["findings"][0].keys()
    assert "and 2 more; see --json" in printed
    assert printed.endswith("1 wheel: 12 errors, 0 warnings, 0 notes, 0 waived.\n")
    assert "\x1b" not in printed


@pytest.mark.parametrize("given", [["dist"], ["dist/*"], ["dist/demo-1.0.tar.gz", f"dist/{NAME}"]])
def test_files_that_are_no_wheels_are_counted(tmp_path, monkeypatch, given):
    demo(tmp_path / "dist")
    (tmp_path / "dist/demo-1.0.tar.gz").write_bytes(b"")
    monkeypatch.chdir(tmp_path)
    result = wheelmend("audit", *given, "--json").json
    assert [each["filename"] for each in result["wheels"]] == [NAME]
    assert result["passed_over"] == ["dist/demo-1.0.tar.gz"]
    assert "Passed over 1 file" in wheelmend("audit", *given).stdout


def test_a_subfolder_is_said_not_to_be_entered(tmp_path):
    demo(tmp_path / "linux")
    assert "subfolders are not entered" in wheelmend("audit", tmp_path, expect=2).stderr
    demo(tmp_path)
    assert "Did not enter 1 subfolder" in wheelmend("audit", tmp_path).stdout


@pytest.mark.parametrize(("name", "has_recipe"), [("cramped", False), ("roomy", True)])
def test_no_edit_is_suggested_that_a_header_has_no_room_for(tmp_path, name, has_recipe):
    files = {
        "demo/a.so": native(f"{name}-x86_64.so"),
        "demo/.dylibs/libanswer.dylib": native("answer-x86_64.dylib"),
    }
    found = findings(demo(tmp_path, files, tagged("macosx_11_0_x86_64")))
    [missing] = [each for each in found if each["check"] == "missing-library"]
    assert bool(missing["recipe"]) == has_recipe


def test_a_folder_without_a_wheel_is_refused(tmp_path):
    assert "is empty" in wheelmend("audit", tmp_path, expect=2).stderr
    (tmp_path / "demo-1.0.tar.gz").write_bytes(b"")
    assert "demo-1.0.tar.gz is not a wheel" in wheelmend("audit", tmp_path, expect=2).stderr
