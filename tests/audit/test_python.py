"""The checks of a wheel's own Python code."""

import re
import zipfile

import pytest

from tests.audit.parts import INFO, demo, findings, mended, native, requires, tagged, verdicts
from tests.support.programs import run_python, wheelmend
from tests.support.wheels import build_wheel
from wheelmend.audit import modules, scan, syntax

ANY, MAC = tagged("any"), tagged("macosx_11_0_arm64")
INIT = "demo/__init__.py"
GONE = "from demo.gone import x\n"
COMPILED = {"demo/_native.so": native("answer-arm64.dylib")}


def pure(folder, files, pythons=">=3.11", name=ANY, metadata=""):
    metadata += f"Requires-Python: {pythons}\n" if pythons else ""
    return demo(folder, files, name, metadata=metadata)


def import_error(wheel, module):
    with zipfile.ZipFile(wheel) as archive:
        archive.extractall(wheel.parent / "site")
    return run_python(wheel.parent / "site", f"import {module}").stderr


BROKEN = {
    "absolute": ("demo.api", {"demo/api.py": "import os, demo.gone.deep as d"}),
    "relative": ("demo.a.b", {"demo/a/__init__.py": "", "demo/a/b.py": "from ..gone import *"}),
    "a list": ("demo", {INIT: "from . import (\n a, # (b)\n gone,\n)", "demo/a.py": ""}),
    "listed in __all__": ("demo", {INIT: "__all__ = ['gone']\nfrom demo import gone as gone"}),
    "beside a star": ("demo", {INIT: "from .a import *\nfrom . import gone", "demo/a.py": "b = 1"}),
    "through private ones": (
        "demo",
        {INIT: "from . import _a", "demo/_a.py": "import demo._b.c", "demo/_b/c.py": GONE},
    ),
    "in a folder without __init__": ("demo.a.b", {"demo/a/b.py": "from . import gone"}),
    "after a check of the version": (
        "demo",
        {INIT: f"import sys\nif sys.version_info < (3,):\n raise ImportError\n{GONE}"},
    ),
    "with a BOM and CRLF": ("demo", {INIT: b"\xef\xbb\xbffrom . import \\\r\n gone\r\n"}),
    "in Latin-1": ("demo", {INIT: b"# coding: latin-1\n'\xe9'\nimport demo.gone"}),
    "behind a script": (
        "demo._cli",
        {"demo/_cli.py": GONE, f"{INFO}/entry_points.txt": "[console_scripts]\nd = demo._cli:x"},
    ),
    "after a semicolon": ("demo", {INIT: f"import os; import re;{GONE}"}),
    "continued before import": ("demo", {INIT: "from .gone \\\n    import x"}),
    "above the package": ("demo", {INIT: "from ..gone import x"}),
    "without a space": ("demo", {INIT: "from .import gone"}),
    "below a comment": ("demo", {INIT: f"# Leave __path__ alone.\n{GONE}"}),
    "beside logging": (
        "demo",
        {INIT: "import logging\nlogging.getLogger(__name__).setLevel(1)\nfrom . import gone"},
    ),
    "before __getattr__": ("demo", {INIT: "from . import gone\ndef __getattr__(name): return 1"}),
    "an extension that was not built": ("demo", {INIT: GONE, "demo/gone.pyx": ""}),
}


@pytest.mark.parametrize("case", BROKEN)
def test_a_module_that_was_left_out_is_an_error_and_does_break_the_import(tmp_path, case):
    module, files = BROKEN[case]
    wheel = pure(tmp_path, files)
    [finding] = findings(wheel)
    assert (finding["check"], finding["severity"]) == ("missing-module", "error")
    assert ".gone, which the wheel lacks" in finding["message"]
    assert re.search("gone|beyond top-level", import_error(wheel, module).splitlines()[-1])


def test_a_module_too_new_to_parse_is_still_searched(tmp_path):
    future = "def later[T: int, *U = 1](x) ?? None: pass\n"
    found = verdicts(pure(tmp_path / "a", {INIT: GONE + future}, ">=3.39"))
    assert found == [("missing-module", "warning")]
    chain = {INIT: f"from . import _a\n{future}", "demo/_a.py": GONE}
    assert verdicts(pure(tmp_path / "b", chain, ">=3.39")) == [("missing-module", "error")]


def test_a_registration_that_a_formatter_has_wrapped_is_no_error(tmp_path):
    code = f"import sys\nx = 1\nsys.modules[\n __name__ + '.gone'\n] = sys.modules['demo']\n{GONE}"
    wheel = pure(tmp_path, {INIT: code})
    assert (verdicts(wheel), import_error(wheel, "demo")) == ([("missing-module", "warning")], "")


@pytest.mark.parametrize(
    "files",
    [
        {"noxfile.py": "match 1:\n    case 1:\n        pass\n"},
        {"tests/__init__.py": "", "tests/__pycache__/a.cpython-311.pyc": "x"},
        {"tests/data/libanswer.dylib": native("answer-arm64.dylib")},
    ],
    ids=["syntax", "bytecode", "native"],
)
def test_what_a_recipe_removes_needs_no_other_cure(tmp_path, files):
    findings(pure(tmp_path, files, ">=3.8"), "--save-recipe", tmp_path / "recipes")
    [recipe] = (tmp_path / "recipes").iterdir()
    assert re.findall('kind = "(.*)"', recipe.read_text()) == ["remove-file"]


SOUND = {
    "try": {INIT: f"try:\n {GONE}except ImportError:\n pass"},
    "if": {INIT: f"TYPE_CHECKING = False\nif TYPE_CHECKING:\n {GONE}"},
    "with": {INIT: f"import contextlib\nwith contextlib.suppress(ImportError):\n {GONE}"},
    "a docstring": {INIT: f'"""\n{GONE}"""'},
    "an attribute": {INIT: "for x in [1]: pass\nfrom .a import *", "demo/a.py": "from . import x"},
    "by a star": {INIT: "from .a import *\nfrom . import x, __doc__", "demo/a.py": "x = 1"},
    "by an optional star": {INIT: "try:\n from os import *\nfinally: pass\nfrom . import sep"},
    "by a foreign star": {INIT: "from os import *\nfrom . import sep"},
    "global": {INIT: "def f():\n global y, x\n x = 1\n_ = f()\nfrom . import x"},
    "lazy": {INIT: "def __getattr__(name): return 1\nfrom . import x"},
    "by match": {INIT: "match [1]:\n case [x]: pass\nfrom . import x"},
    "annotations": {INIT: "x: int = 1\nfrom . import __annotations__"},
    "a folder": {INIT: "from . import data", "demo/data/a.txt": ""},
    "as six does": {
        INIT: "import demo.six.moves",
        "demo/six.py": "import sys\nsys.modules['demo.six.moves'] = sys",
    },
    "by the name of its file": {INIT: "x = 1", "demo/a.py": "from .__init__ import x"},
}


@pytest.mark.parametrize("case", SOUND)
def test_an_import_that_works_has_no_finding(tmp_path, case):
    wheel = pure(tmp_path, SOUND[case])
    assert findings(wheel) == []
    assert import_error(wheel, "demo") == ""


def helped(code):
    """A package that runs the code on import, by way of two modules."""
    chain = {INIT: "from . import _a", "demo/_a.py": "from . import _b", "demo/_b.py": code}
    return chain | {"demo/api.py": GONE}


@pytest.mark.parametrize(
    ("files", "options", "expected"),
    [
        ({"space/a.py": "from space.b import x\nfrom . import c"}, {}, None),
        ({INIT: GONE, "demo-1.0.data/purelib/demo/gone.py": ""}, {}, None),
        ({INIT: "import demo._native.sub", **COMPILED}, {"name": MAC}, None),
        ({"demo/a.py": f"if os.name != 'nt':\n raise ImportError\n{GONE}"}, {}, None),
        ({"demo/a.py": f"if sys.platform != 'win32':\n sys.exit(1)\n{GONE}"}, {}, None),
        ({"demo/a.py": f"assert sys.platform == 'win32'\n{GONE}"}, {}, None),
        ({"demo/a.py": f"assert sys.version_info > (3,)\n{GONE}"}, {}, "error"),
        (helped("sys.meta_path.append(Finder())"), {}, "warning"),
        (helped("sys.modules[f'demo.{name}'] = new"), {}, "warning"),
        (helped("demo.__path__.append(folder)"), {}, "warning"),
        (helped("sys.modules['other'] = new"), {}, "error"),
        ({INIT: "sys.modules[__name__] = v2", "demo/a.py": GONE}, {}, "warning"),
        ({"demo/a.py": "from . import x", "demo/b.py": "setattr(demo, n, f)"}, {}, "warning"),
        ({INIT: "_ = attach(__name__)", "demo/a.py": "from . import x"}, {}, "warning"),
        ({INIT: "@global_enum\nclass C: x = 1", "demo/a.py": "from . import x"}, {}, "warning"),
        ({INIT: GONE}, requires("pydemo"), "warning"),
        ({"space/one/__init__.py": "from .b import x"}, requires("space"), "warning"),
        ({"space/one/__init__.py": "from .b import x"}, requires("space-b"), "error"),
        ({INIT: GONE}, requires("demo-gone-theme; extra == 'docs'"), "error"),
        ({"demo/a.py": GONE}, requires("demo-gone-theme; extra == 'docs'"), "note"),
        ({"other.py": "from . import gone"}, {}, "warning"),
        ({"demo/tests/a.py": GONE}, {}, "note"),
        ({"demo/test_a.py": GONE}, {}, "note"),
        ({INIT: "__path__ = extend_path(__path__)\n" + GONE, "demo/a.py": GONE}, {}, "note"),
        ({INIT: "p = __path__\np.insert(0, 'a')\n" + GONE}, {}, "note"),
        ({INIT: "p = __path__", "demo/a/b.py": "from .gone import x"}, {}, "warning"),
        ({INIT: "p = walk(__path__), __path__[0]\n" + GONE}, {}, "error"),
        ({INIT: "from ._native import *\n" + GONE, **COMPILED}, {"name": MAC}, "note"),
        ({INIT: GONE}, requires("demo-gone; extra == 'a'"), "note"),
        ({INIT: GONE}, requires("demo-core"), "warning"),
        ({INIT: GONE}, requires("demo-theme; extra == 'docs'"), "error"),
        ({"demo/_a.py": GONE, INIT: "'''\nimport demo._a\n'''"}, {}, "warning"),
        ({INIT: f"def f():\n {GONE}"}, {}, "warning"),
        ({INIT: "sys.modules['demo.gone'] = sys\n" + GONE}, {}, "warning"),
        ({"demo/a.py": GONE, "demo/b.py": "sys.modules['demo.gone'] = a"}, {}, "warning"),
        ({INIT: "(here / 'gone.py').write_text('x = 1')\n" + GONE}, {}, "warning"),
        ({"demo/a.py": "from . import Point"}, {}, "warning"),
        ({INIT: "_ = setattr(a, n, 1)", "demo/a/b.py": "from . import x"}, {}, "warning"),
        ({INIT: "fill()", "demo/a.py": "from . import x"}, {}, "warning"),
        ({"demo/a.py": "demo.x = 1\nfrom . import x"}, {}, "warning"),
        ({"demo/cuda.py": "import demo._cuda", **COMPILED}, {"name": MAC}, "warning"),
        ({INIT: "import demo._cuda", **COMPILED}, {"name": MAC}, "error"),
    ],
)
def test_how_grave_a_missing_module_is(tmp_path, files, options, expected):
    found = verdicts(pure(tmp_path, files, **options))
    assert found == ([("missing-module", expected)] if expected else [])


def test_a_relative_import_in_a_module_that_lies_in_no_package(tmp_path):
    wheel = build_wheel(tmp_path, ANY, {"demo.py": "from .gone import x"})
    assert verdicts(wheel) == [("missing-module", "error")]
    assert "no known parent package" in import_error(wheel, "demo")


TOO_NEW = [
    ("py2.py3", "", "def f(a: int): pass", "3.4"),
    ("py2.py3", ">=2.7", "def f(*, a): pass", "3.4"),
    ("py2.py3", ">=2.7,!=3.0.*", "async def f(): pass", "3.5"),
    ("py3", ">=3.5", "f'{1}'", "3.6"),
    ("py3", ">=3.7.2,<4", "(a := 1)", "3.8"),
    ("py3", "~=3.8", "with (\n  a as b,\n  c as d,\n):\n  pass", "3.9"),
    ("py39", "", "match a:\n  case 1:\n    pass", "3.10"),
    ("py3", ">3.10", "try: pass\nexcept* OSError: pass", "3.11"),
]


@pytest.mark.parametrize(("tag", "pythons", "code", "needed"), TOO_NEW)
def test_syntax_that_is_too_new_and_its_cure(tmp_path, monkeypatch, tag, pythons, code, needed):
    files = {INIT: "from . import a", "demo/a.py": code}
    wheel = pure(tmp_path, files, pythons, tagged("any", f"{tag}-none"))
    [finding] = findings(wheel)
    assert (finding["check"], finding["severity"]) == ("python-syntax", "warning")
    assert f"demo/a.py needs {needed} (line" in finding["message"]
    assert findings(mended(wheel, finding["recipe"], tmp_path / "out")) == []
    assert ("<4" in finding["recipe"]) == ("<4" in pythons)
    if "(*," not in code and "a: int" not in code:  # No search tells these two.
        monkeypatch.setattr(syntax, "PARSED_WHOLE_UP_TO", 0)
        assert findings(wheel) == [finding]


@pytest.mark.parametrize(
    ("code", "needed"),
    [
        ("def f(a):\n return 1, *a", "3.8"),
        ("@d[0]\ndef f(): pass", "3.9"),
        ("for x in *a, *a: pass", "3.9"),
        ("a[x:=0]", "3.10"),
        ("(y := 1)\na[*b]", "3.11"),
        ("def f(*a: *b): pass", "3.11"),
        ("@a.b(1)\ndef f():\n for x in (*a,): return (1, *a), b[(*a,)]\n'a[*b]'", None),
    ],
)
def test_syntax_that_the_parser_lets_pass_for_any_python(tmp_path, code, needed):
    found = findings(pure(tmp_path, {INIT: code}, ">=3.7"))
    assert [f'">={needed}"' in each["recipe"] for each in found] == [True] * bool(needed)


@pytest.mark.parametrize(
    "files",
    [
        {INIT: "if is_new:\n from . import a", "demo/a.py": "(a := 1)"},
        {INIT: "from . import a\n(a := 1)", "demo/a.py": "syntax of the future"},
    ],
)
def test_no_bound_is_suggested_that_locks_users_out_or_may_be_too_low(tmp_path, files):
    assert {each["recipe"] for each in findings(pure(tmp_path, files, ">=3.7"))} == {None}


@pytest.mark.parametrize(
    ("tag", "pythons", "files", "expected"),
    [
        ("py3", ">=3.7", {"demo/a.py": "with (a):\n  pass\nwith (a) as b:\n  '(c := 1)'"}, None),
        ("py2", "", {"demo/a.py": "print 1"}, None),
        ("cp38", "", {"demo/a.py": "(a := '\\d')"}, None),
        ("py3", ">=3.39", {"demo/a.py": "syntax of the future"}, None),
        ("py3", ">=3.7", {"demo/tests/a.py": "print 1", "demo/new-project/a.py": "{{"}, None),
        ("py3", ">=3.7", {"demo/_py38.py": "(a := 1)"}, "note"),
        ("py3", ">=3.7", {"demo/_py38.py": "(a := 1)", INIT: "import demo._py38"}, "warning"),
        ("py3", "", {"demo/a.py": "print 1"}, "warning"),
        ("py3", ">=3.9", {"demo/a.py": b"a = 1\0"}, "warning"),
        ("py3", ">=3.9", {"demo/a.py": b"a = '\xff'"}, "warning"),
        ("py3", ">=3.9", {"demo/a.py": "# coding: hex\n"}, "warning"),
        ("py3", ">=3.9", {"demo/a.py": "(" * 5000}, "warning"),
    ],
)
def test_how_grave_syntax_is(tmp_path, tag, pythons, files, expected):
    found = verdicts(pure(tmp_path, files, pythons, tagged("any", f"{tag}-none")))
    assert found == ([("python-syntax", expected)] if expected else [])


def test_what_is_not_read_is_counted_and_nothing_is_run(tmp_path, monkeypatch):
    monkeypatch.setattr(modules, "MAX_PARSED", 150_000)
    files = {
        INIT: f"open({str(tmp_path / 'ran')!r}, 'w')",
        "demo/deep.py": "-" * 20_000 + "1",
        "demo/dotted.py": "import os" + ".a" * 200,
        "demo/huge.py": GONE + "#" * scan.MAX_SOURCE,
        "demo/long.py": "1" + "+1" * 50_000,
        "demo/past_the_budget.py": GONE + "#" * 150_000,
        "demo/slow.py": "# coding: punycode\n",
    }
    wheel = pure(tmp_path, files)
    result = wheelmend("audit", wheel, "--json").json
    assert result["wheels"][0]["python_modules"] == {"all": 7, "searched": 6, "parsed": 1}
    assert (
        "7, of which 6 were searched for imports and 1 parsed" in wheelmend("audit", wheel).stdout
    )
    assert not (tmp_path / "ran").exists()


def test_modules_past_the_limit_of_imports_are_not_searched(tmp_path, monkeypatch):
    monkeypatch.setattr(modules, "MAX_IMPORTS", 2)
    files = {"demo/a.py": "import os, sys", "demo/b.py": GONE}
    result = wheelmend("audit", pure(tmp_path, files), "--json").json
    assert result["wheels"][0]["python_modules"]["searched"] == 1


def test_a_wheel_without_code_is_a_warning_that_can_be_waived(tmp_path):
    for files in ({}, {"demo/py.typed": ""}):
        wheel = build_wheel(tmp_path, ANY, files, **requires("other"))
        assert verdicts(wheel) == [("no-code", "warning")]
        assert verdicts(wheel, "--waive", "no-code") == []
    for path in ("demo-stubs/__init__.pyi", "demo-1.0.data/scripts/demo", "demo.pth"):
        assert verdicts(build_wheel(tmp_path, ANY, {path: ""})) == []


@pytest.mark.parametrize(
    ("files", "path", "has_recipe"),
    [
        ({"tests/test_a.py": ""}, "tests", True),
        ({"demo-1.0.data/purelib/docs/a.rst": ""}, "demo-1.0.data/purelib/docs", True),
        ({"__init__.py": ""}, "__init__.py", True),
        ({"examples/a.py": "", "demo/a.py": "from examples import a"}, "examples", False),
        ({"docs/a.txt": "", "demo/a.py": "open(root / 'docs')"}, "docs", False),
        ({"docs/a.txt": "", "demo/a.py": "# The docs say so.\ndemo.docs"}, "docs", True),
        ({"docs/a.txt": "", "demo/a.py": "open('../docs/a.txt')"}, "docs", False),
        ({"docs/a.txt": "", "demo/a.py": "open(f'{root}/docs/a.txt')"}, "docs", False),
        ({"testing.py": "", "demo/a.py": "import os, testing"}, "testing.py", False),
        ({"ci/a.py": "", "demo-1.0.data/scripts/a": "from ci import a"}, "ci", False),
        ({"build/lib/a.py": "", "demo.pth": "build/lib"}, "build", False),
        ({"ci/a.py": "", f"{INFO}/entry_points.txt": "[a]\nb = ci.a"}, "ci", False),
        ({"utils.py": ""}, "utils.py", False),
        ({"LICENSE": ""}, "LICENSE", False),
        ({"my-demo/__init__.py": ""}, "my-demo", False),
    ],
)
def test_a_top_level_name_that_belongs_to_no_one(tmp_path, files, path, has_recipe):
    wheel = pure(tmp_path, files)
    [finding] = findings(wheel)
    assert (finding["check"], finding["path"]) == ("top-level-name", path)
    assert (finding["severity"], bool(finding["recipe"])) == ("warning", has_recipe)
    if has_recipe:
        assert findings(mended(wheel, finding["recipe"], tmp_path / "out")) == []


def test_a_stray_that_another_imports_is_kept(tmp_path):
    files = {INIT: "import testing", "testing.py": "import samples", "samples.py": ""}
    assert [each["recipe"] for each in findings(pure(tmp_path, files))] == [None, None]


def test_a_project_may_have_a_common_name(tmp_path):
    assert findings(build_wheel(tmp_path, "build-1-py3-none-any.whl", {"build/a.py": ""})) == []


def test_bytecode(tmp_path):
    wheel = pure(tmp_path, {"demo/__pycache__/__init__.cpython-311.pyc": b"x"})
    [finding] = findings(wheel)
    assert (finding["check"], finding["severity"]) == ("bytecode", "warning")
    assert findings(mended(wheel, finding["recipe"], tmp_path / "out")) == []
    assert verdicts(pure(tmp_path, {"demo/a.pyc": b"x"})) == [("bytecode", "warning")]
    assert verdicts(pure(tmp_path, {"demo/a.pyc": b"x"}, name=tagged("any", "cp311-none"))) == []


def version(folder, number, *packages):
    files = {f"demo/{each}/m{n}.py": "" for each in packages for n in range(5)}
    return demo(folder, files, f"demo-{number}-py3-none-any.whl")


def test_modules_that_a_newer_version_lost_in_bulk(tmp_path):
    oldest, old = version(tmp_path, "1.9", "a"), version(tmp_path, "1.10", "a", "b", "tests")
    new = version(tmp_path, "2.0", "a")
    [finding] = findings(new, oldest, old)
    assert (finding["check"], finding["severity"]) == ("modules-lost", "warning")
    assert finding["wheel"] == new.name
    assert finding["message"] == f"lacks 5 of the 11 modules of {old.name}: demo.b (5)"
    assert findings(old, version(tmp_path, "2.1", "a", "moved")) == []


@pytest.mark.parametrize("place", ["", "src/demo/"])
def test_modules_that_left_their_top_level_package_are_lost(tmp_path, place):
    moved = {f"{place}a/m{n}.py": "" for n in range(5)}
    new = build_wheel(tmp_path, "demo-2.0-py3-none-any.whl", moved)
    assert ("modules-lost", "warning") in verdicts(version(tmp_path, "1.0", "a"), new)
