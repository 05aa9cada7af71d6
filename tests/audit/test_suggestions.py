"""Each check finds its fault, and the recipe that it prints clears it."""

import re
import subprocess
import sys
import tomllib
import zipfile
from pathlib import Path
from platform import machine

import pytest

from tests.audit.parts import (
    ANSWER,
    CALLER,
    INFO,
    MANYLINUX,
    NAME,
    PLATFORM,
    demo,
    findings,
    library,
    mended,
    native,
    opener,
    program,
    requires,
    rpath,
    tagged,
    verdicts,
)
from tests.support.libraries import broken_torch_files
from tests.support.programs import install, repackage, run_python, wheelmend
from tests.support.wheels import File, symlink
from wheelmend.audit.findings import Check

WHEEL = f"Wheel-Version: 1.0\nRoot-Is-Purelib: false\nTag: py3-none-{PLATFORM}\n"
RECENT_GLIBC = "#include <sys/random.h>\nlong roll(void *to) { return getrandom(to, 1, 0); }"
OLD_NAME = NAME.replace(MANYLINUX, "manylinux2014")
PYTHON = f"{sys.version_info.major}{sys.version_info.minor}"
ODD = 'demo/it\'s "odd" [x] \u202e é'


def answer():
    return library(ANSWER, "libanswer.so.1")


def user(**options):
    return library(CALLER, "libuser.so", **options)


# By name: the check, its severity, some of the evidence, and the arguments of `demo`.
FAULTS = {
    "bare name": (
        "bare-dlopen",
        "error",
        "demo/libanswer.so.1",
        lambda: {
            "files": {"demo/libanswer.so.1": answer(), "demo/libuser.so": opener("libanswer.so")}
        },
    ),
    "bare name in another folder": (
        "bare-dlopen",
        "error",
        "libanswer.so",
        lambda: {
            "files": {"demo/x/libanswer.so.1": answer(), "demo/libuser.so": opener("libanswer.so")}
        },
    ),
    "out of reach": (
        "missing-library",
        "error",
        "not on its search path",
        lambda: {
            "files": {
                "libanswer.so.1": answer(),
                f"{ODD}/libuser.so": user(needs=["libanswer.so.1"]),
            }
        },
    ),
    "one exporter": (
        "undefined-symbol",
        "warning",
        "exported by demo/x/libanswer.so.1",
        lambda: {"files": {"demo/x/libanswer.so.1": answer(), "demo/libuser.so": user()}},
    ),
    "glibc": (
        "symbol-version",
        "error",
        "GLIBC_2.25",
        lambda: {
            "name": OLD_NAME,
            "files": {"demo/libroll.so": library(RECENT_GLIBC, "libroll.so")},
        },
    ),
    "absolute": (
        "absolute-rpath",
        "warning",
        "/opt/build",
        lambda: {
            "files": {"demo/liba.so": library(ANSWER, "liba.so", rpath=rpath("/opt/build:$ORIGIN"))}
        },
    ),
    "absolute, for a library that it opens": (
        "absolute-rpath",
        "warning",
        "/opt/build",
        lambda: {
            "files": {
                "demo/x/libanswer.so.1": answer(),
                "demo/libuser.so": opener("libanswer.so.1", search=rpath("/opt/build/x")),
            }
        },
    ),
    "working folder": (
        "absolute-rpath",
        "warning",
        "lib, the working folder",
        lambda: {
            "files": {"demo/liba.so": library(ANSWER, "liba.so", rpath=rpath("lib:", "RUNPATH"))}
        },
    ),
    "stack": (
        "executable-stack",
        "error",
        "glibc 2.41",
        lambda: {"files": {"demo/liba.so": library(ANSWER, "liba.so", "-Wl,-z,execstack")}},
    ),
    "copy": (
        "duplicate-library",
        "warning",
        "forwarder",
        lambda: {"files": {"demo/libanswer.so.1": answer(), "demo/libanswer.so": answer()}},
    ),
    "symlink": (
        "symlink",
        "error",
        "symlink entry",
        lambda: {
            "files": {
                "demo/libanswer.so.1": answer(),
                "demo/libanswer.so": symlink("libanswer.so.1"),
            }
        },
    ),
    "flattened symlink": (
        "symlink",
        "error",
        "was a symlink",
        lambda: {"files": {"demo/libanswer.so.1": answer(), "demo/libanswer.so": "libanswer.so.1"}},
    ),
    "wrong hash": (
        "record",
        "error",
        "hashes to sha256=47DEQ",
        lambda: {"record": lambda text: text.replace(b"=47DEQ", b"=00000")},
    ),
    "wrong size": (
        "record",
        "error",
        "has 0 bytes",
        lambda: {"record": lambda text: text.replace(b",0\n", b",7\n")},
    ),
    "weak hash": (
        "record",
        "error",
        "no usable hash",
        lambda: {"record": lambda text: text.replace(b"sha256=47", b"md5=47")},
    ),
    "no row": (
        "record",
        "error",
        "is not in RECORD",
        lambda: {"record": lambda text: text.partition(b"\n")[2]},
    ),
    "stray row": (
        "record",
        "error",
        "not in the wheel",
        lambda: {"record": lambda text: text + b"gone.py,sha256=AAAA,1\n"},
    ),
    "no RECORD": ("record", "error", "has no RECORD", lambda: {"record": lambda _: None}),
    "malformed RECORD": ("record", "error", "malformed", lambda: {"record": lambda _: b"a,b\n"}),
    "descriptors": ("zip-structure", "error", "data descriptor", lambda: {"piped": True}),
    "comments": (
        "zip-structure",
        "error",
        "comment",
        lambda: {"tweak": lambda member: setattr(member, "comment", b"hi")},
    ),
    "version": (
        "name-mismatch",
        "error",
        "version 1.1",
        lambda: {
            "files": {f"{INFO}/METADATA": "Metadata-Version: 2.1\nName: Demo\nVersion: 1.1\n"}
        },
    ),
    "tag": (
        "tag-mismatch",
        "error",
        "py3-none-linux",
        lambda: {"files": {f"{INFO}/WHEEL": WHEEL.replace(MANYLINUX, "linux")}},
    ),
    "two-part tag": (
        "tag-mismatch",
        "error",
        "has the tags py3-",
        lambda: {"files": {f"{INFO}/WHEEL": WHEEL.replace("-none", "")}},
    ),
    "purelib": (
        "native-in-purelib",
        "warning",
        "demo/libanswer.so.1",
        lambda: {
            "files": {
                f"{INFO}/WHEEL": WHEEL.replace("false", "True").replace("\n", "\r\n"),
                "demo/libanswer.so.1": answer(),
            }
        },
    ),
    "repeated line": (
        "duplicate-requirement",
        "warning",
        "2 times",
        lambda: requires("My_Dep (>=1,<2)", "my-dep<2,>=1"),
    ),
    "stray pin": (
        "duplicate-requirement",
        "warning",
        "pins pytorch-triton",
        lambda: requires(
            'pytorch-triton==2.1.0+e621; platform_system == "Linux"', "pytorch-triton (==2.1.0)"
        ),
    ),
    "two pins": (
        "conflicting-requirements",
        "error",
        "triton==2.1.0",
        lambda: requires("triton==2.0.0; python_version >= '3.8'", "triton==2.1.0"),
    ),
    "wildcard in a lower bound": (
        "metadata",
        "error",
        "torch (>=1.8.*)",
        lambda: requires("torch (>=1.8.*)"),
    ),
    "backslash": (
        "zip-structure",
        "error",
        "backslash",
        lambda: {
            "tweak": lambda each: setattr(each, "filename", each.filename.replace("/R", "\\R"))
        },
    ),
    "bzip2": (
        "zip-structure",
        "error",
        "other than deflate",
        lambda: {"tweak": lambda member: setattr(member, "compress_type", zipfile.ZIP_BZIP2)},
    ),
    "folder of an earlier build": (
        "install-path",
        "error",
        "second .dist-info",
        lambda: {"files": {"demo-0.9.dist-info/METADATA": "Name: demo"}},
    ),
    "mode from Windows": (
        "program-mode",
        "error",
        "after uv",
        lambda: {
            "files": {"demo/bin/tool": File(program(), 0o100755)},
            "tweak": lambda member: setattr(member, "create_system", 0),
        },
    ),
    "program in bin": (
        "program-mode",
        "error",
        "-rw-r--r--",
        lambda: {"files": {"demo/bin/tool": program()}},
    ),
    "script with no file type": (
        "program-mode",
        "error",
        "after pip",
        lambda: {"files": {"demo-1.0.data/scripts/tool": File(b"#!/bin/sh\n", 0o755)}},
    ),
    "macOS program": (
        "program-mode",
        "warning",
        "can't be run",
        lambda: {
            "name": tagged("macosx_11_0_arm64"),
            "files": {"demo/tool": native("program-macos", "/usr/lib/libz.1.dylib")},
        },
    ),
    "newer macOS": (
        "system-version",
        "error",
        "macOS 14.2",
        lambda: {
            "name": tagged("macosx_11_0_arm64"),
            "files": {"demo/libanswer.dylib": native("answer-macos14.2.dylib")},
        },
    ),
    "one Python in a wheel for all": (
        "extension-module",
        "error",
        "can import demo._c",
        lambda: {"files": {f"demo/_c.cpython-{PYTHON}-{machine()}-linux-gnu.so": answer()}},
    ),
    "named for the build machine": (
        "extension-module",
        "error",
        "named for s390x-linux-gnu",
        lambda: {
            "name": tagged(PLATFORM, f"cp{PYTHON}-cp{PYTHON}"),
            "files": {f"demo/_c.cpython-{PYTHON}-s390x-linux-gnu.so": answer()},
        },
    ),
}


@pytest.mark.parametrize("fault", FAULTS)
def test_the_printed_recipe_clears_the_finding(tmp_path, fault):
    check, severity, evidence, arguments = FAULTS[fault]
    wheel = demo(tmp_path, **arguments())

    [finding] = findings(wheel)
    printed = wheelmend("audit", wheel, expect=None).stdout

    assert (finding["check"], finding["severity"]) == (check, severity)
    assert evidence in finding["message"]
    assert f"Recipe for {check} in {wheel.name}:\n{finding['recipe']}" in printed
    assert findings(mended(wheel, finding["recipe"], tmp_path / "out")) == []


def cured(wheel, folder):
    """The wheel after the recipe that --save-recipe wrote, which must be settled by then."""
    flags = ("--save-recipe", folder / "recipes", "--json")
    result = wheelmend("audit", wheel, *flags, expect=None)
    [recipe] = (folder / "recipes").iterdir()
    assert result.json["wheels"][0]["recipe_file"] == str(recipe)
    assert "leaves out" not in result.stderr
    first = repackage(wheel, folder / "once", "--recipe", recipe)
    assert first["status"] == "fixed"
    fixed = folder / "once" / first["filename"]
    assert repackage(fixed, folder / "twice", "--recipe", recipe)["status"] == "already-fixed"
    # Without its scope, the recipe is also tried on a wheel that it has renamed.
    recipe.write_text(re.sub(r"applies-to = .*", "", recipe.read_text()))
    again = repackage(fixed, folder / "twice", "--recipe", recipe)
    assert again["status"] in ("already-fixed", "not-applicable")
    return fixed


def load_all(wheel, site):
    """Loads each library in a process of its own, and has it open what it can."""
    with zipfile.ZipFile(wheel) as archive:
        archive.extractall(site)
        libraries = [path for path in archive.namelist() if ".so" in path]
    code = "import ctypes; l = ctypes.CDLL({!r}); assert not hasattr(l, 'load') or l.load(0)"
    return [run_python("", code.format(str(site / path))).stderr for path in libraries]


@pytest.mark.parametrize("fault", FAULTS)
def test_the_saved_recipe_cures_and_settles(tmp_path, fault):
    fixed = cured(demo(tmp_path, **FAULTS[fault][3]()), tmp_path)

    assert findings(fixed) == []
    assert not any(load_all(fixed, tmp_path / "site"))


def test_one_recipe_cures_many_faults_at_once(tmp_path):
    build = rpath("/tmp/build/lib", "RUNPATH")
    stack = library(ANSWER, "libstack.so.1", "-Wl,-z,execstack", rpath=build)
    files = {
        "demo/lib/libanswer.so.1": library(ANSWER, "libanswer.so.1", rpath=build),
        "demo/bin/libuser.so": user(needs=["libanswer.so.1"], rpath=build),
        "demo/libstack.so.1": stack,
        "demo/libstack.so": stack,
        "demo/libopener.so": opener("libanswer.so"),
        "demo/libroll.so": library(RECENT_GLIBC, "libroll.so"),
        "demo-1.0.data/scripts/tool": program(),
        f"{INFO}/WHEEL": WHEEL.replace("false", "true"),
        f"{INFO}/METADATA": "Metadata-Version: 2.1\nName: demo\nVersion: 1.1\n"
        + requires("a", "a", "b==1", "b==2", "b==2", "c (>=1.*)")["metadata"],
    }
    wheel = demo(tmp_path, files, OLD_NAME, record=lambda text: text.replace(b"sha256=", b"md5="))
    assert len({check for check, _ in verdicts(wheel)}) == 14

    fixed = cured(wheel, tmp_path)

    assert findings(fixed) == []
    assert not any(load_all(fixed, tmp_path / "site"))


def test_the_recipes_of_two_findings_do_not_undo_each_other(tmp_path):
    files = {
        "demo/lib/libanswer.so.1": answer(),
        "demo/bin/libuser.so": user(needs=["libanswer.so.1"], rpath=rpath("/tmp/build/lib")),
    }
    wheel = demo(tmp_path, files)
    missing, absolute = findings(wheel)
    for number, finding in enumerate((missing, absolute)):
        assert findings(mended(wheel, finding["recipe"], tmp_path / str(number))) == []
    assert tomllib.loads(missing["recipe"])["fix"] == tomllib.loads(absolute["recipe"])["fix"]


def test_a_build_machines_path_gives_way_to_one_that_reaches_torch(tmp_path):
    build = rpath("/opt/conda/lib/python3.10/site-packages/torch/lib", "RUNPATH")
    files = {"flash.so": user(needs=["libc10.so"], rpath=build)}
    wheel = demo(tmp_path, files, **requires("torch"))
    (tmp_path / "site/torch/lib").mkdir(parents=True)
    (tmp_path / "site/torch/lib/libc10.so").write_bytes(library(ANSWER, "libc10.so").data)
    assert "libc10.so: cannot open" in load_all(wheel, tmp_path / "site")[0]

    fixed = cured(wheel, tmp_path)

    assert verdicts(fixed) == [("missing-library", "note")]
    assert load_all(fixed, tmp_path / "site") == [""]


@pytest.mark.parametrize("origin", ["\\$$ORIGIN", "\\$ORIGIN", "$$ORIGIN", "RIGIN", "'$ORIGIN'"])
def test_a_garbled_origin_becomes_the_path_that_was_meant(tmp_path, origin):
    files = {
        "demo/lib/libanswer.so.1": answer(),
        "demo/bin/libuser.so": user(needs=["libanswer.so.1"], rpath=rpath(f"{origin}/../lib")),
    }
    fixed = cured(demo(tmp_path, files), tmp_path)
    assert findings(fixed) == []
    assert not any(load_all(fixed, tmp_path / "site"))


def test_a_garbled_entry_that_leads_nowhere_is_not_revived(tmp_path):
    search = rpath("\\$$ORIGIN/../../build:\\$$ORIGIN")
    [finding] = findings(demo(tmp_path, {"demo/liba.so": library(ANSWER, "liba.so", rpath=search)}))
    assert tomllib.loads(finding["recipe"])["fix"][0]["rpath"] == "$ORIGIN"


def searching_build(needed):
    return {"demo/libuser.so": user(needs=[needed], rpath=rpath("/opt/build/lib"))}


NO_KNOWN_CURE = {
    "a library from nowhere": lambda: {"files": searching_build("libnuma.so.1")},
    "a library somewhere in a dependency": lambda: {
        "files": searching_build("libcudart.so.12"),
        **requires("torch"),
    },
    "two libraries of that name": lambda: {
        "files": searching_build("libanswer.so.1")
        | {"a/libanswer.so.1": answer(), "b/libanswer.so.1": library(CALLER + ANSWER, "libb.so")}
    },
    "two major versions": lambda: {
        "files": {
            "demo/libanswer.so.1": answer(),
            "demo/libanswer.so.2": library(ANSWER, "libanswer.so.2"),
            "demo/libuser.so": opener("libanswer.so"),
        }
    },
    "a copy that other builds link against": lambda: {
        "files": {"libanswer.so.1": answer(), "libanswer.so": answer(), "include/answer.h": ""}
    },
    "a comma in the folder": lambda: {
        "files": {"a,b/libanswer.so.1": answer(), "libuser.so": user(needs=["libanswer.so.1"])}
    },
    "a dollar in the folder": lambda: {
        "files": {"$LIB/libanswer.so.1": answer(), "libuser.so": user(needs=["libanswer.so.1"])}
    },
    "a path that would hold Python's version": lambda: {
        "files": {
            "demo/libanswer.so.1": answer(),
            "demo-1.0.data/data/lib/libuser.so": user(needs=["libanswer.so.1"]),
        }
    },
    "an exporter with the name of another library": lambda: {
        "files": {"x/libuser.so": answer(), "libuser.so": user()}
    },
    "an exporter that is a module for one Python": lambda: {
        "files": {f"_c.cpython-{PYTHON}-{machine()}-linux-gnu.so": answer(), "libuser.so": user()},
        "name": tagged(PLATFORM, f"cp{PYTHON}-cp{PYTHON}"),
    },
    "a symlink to another library": lambda: {
        "files": {"libanswer.so.1": answer(), "libanswer.so": symlink("x/libother.so.1")}
    },
    "a conflict with an extra": lambda: requires("a<2", "a>=2; extra == 'new'"),
    "three pins": lambda: requires("a==1", "a==2", "a==3"),
    "a wildcard with two meanings": lambda: requires("a>1.8.*"),
}


@pytest.mark.parametrize("fault", NO_KNOWN_CURE)
def test_where_the_cure_is_not_known_nothing_is_suggested(tmp_path, fault):
    wheel = demo(tmp_path, **NO_KNOWN_CURE[fault]())

    result = wheelmend("audit", wheel, "--save-recipe", tmp_path / "r", "--json", expect=None)

    assert {each["severity"] for each in result.json["findings"]} & {"error", "warning"}
    assert not any(each["recipe"] for each in result.json["findings"])
    assert list((tmp_path / "r").iterdir()) == []


def test_a_fix_that_would_be_refused_is_left_out_of_the_saved_recipe(tmp_path):
    metadata = "Metadata-Version: 2.1\nName: demo\nVersion: 1.1\n" + "Requires-Dist: a\n" * 2
    files = {f"demo-{version}.data/data/a": "" for version in ("1.0", "1.1")}
    wheel = demo(tmp_path, files | {f"{INFO}/METADATA": metadata})

    result = wheelmend("audit", wheel, "--save-recipe", tmp_path / "r", expect=4)

    assert "leaves out name-mismatch" in result.stderr
    [recipe] = (tmp_path / "r").iterdir()
    left = verdicts(mended(wheel, recipe.read_text(), tmp_path / "out"))
    assert left == [("name-mismatch", "error"), ("collision", "warning")]


@pytest.mark.parametrize(
    ("line", "meant"),
    [
        ("torch (>=1.8.*)", "torch>=1.8"),
        ("h5py2>=1.0<2.*; os_name == 'posix'", 'h5py2<2,>=1.0; os_name == "posix"'),
        ("torch>=2.1.0+cpu", "torch>=2.1.0"),
    ],
)
def test_a_requirement_that_does_not_parse_becomes_what_it_meant(tmp_path, line, meant):
    with zipfile.ZipFile(cured(demo(tmp_path, **requires(line)), tmp_path)) as archive:
        metadata = archive.read(f"{INFO}/METADATA").decode()
    assert re.findall(r"Requires-Dist: (.*)", metadata) == [meant]


def test_the_libnuma_bug_is_found_and_its_recipe_makes_the_import_work(tmp_path):
    wheel = demo(tmp_path, broken_torch_files())

    [finding] = findings(wheel)

    assert (finding["check"], finding["severity"]) == ("bare-dlopen", "error")
    assert finding["path"] == "torch/lib/libtorch_rocshmem.so"
    install("uv", tmp_path / "site", mended(wheel, finding["recipe"], tmp_path / "out"))
    assert run_python(tmp_path / "site").returncode == 0


def test_rsmi_init_names_both_exporters_and_links_the_original(tmp_path):
    smi = "int rsmi_init(void) { return 1; }"
    hip = "int rsmi_init(void); int start(void) { return rsmi_init(); }"
    amd = "int rsmi_init(void) { return 2; } int amdsmi_init(void) { return 0; }"
    sources = {"libamd_smi.so": amd, "librocm_smi64.so": smi, "libtorch_hip.so": hip}
    wheel = demo(tmp_path, {f"demo/{name}": library(text, name) for name, text in sources.items()})

    [finding] = findings(wheel)

    assert (finding["check"], finding["severity"]) == ("undefined-symbol", "error")
    assert finding["path"] == "demo/libtorch_hip.so"
    for evidence in ("rsmi_init", "demo/libamd_smi.so", "demo/librocm_smi64.so"):
        assert evidence in finding["message"]
    fixed = mended(wheel, finding["recipe"], tmp_path / "out")
    assert findings(fixed) == []
    install("uv", tmp_path / "site", fixed)
    code = f"import ctypes; print(ctypes.CDLL('{tmp_path}/site/demo/libtorch_hip.so').start())"
    assert run_python(tmp_path / "site", code).stdout == "1\n"


@pytest.mark.parametrize(
    ("bundled", "outside", "is_known"),
    [
        ("librocm_smi64.so", "libamdhip64.so.7", True),
        ("librocm_smi64.so", "librocm_smi64.so.7", False),
        ("librccl.so", "libamdhip64.so.7", False),
    ],
)
def test_with_a_library_outside_the_wheel_the_symbols_name_decides(
    tmp_path, bundled, outside, is_known
):
    smi = "int rsmi_init(void) { return 1; }"
    hip = "int rsmi_init(void); int start(void) { return rsmi_init(); }"
    files = {
        f"demo/{bundled}": library(smi + "int more;", bundled),
        "demo/libamd_smi.so": library(smi.replace("1", "2"), "libamd_smi.so"),
        "demo/libtorch_hip.so": library(hip, "libtorch_hip.so", needs=[outside]),
    }
    wheel = demo(tmp_path, files, **requires("rocm"))

    [finding] = [each for each in findings(wheel) if each["check"] == "undefined-symbol"]

    assert bool(finding["recipe"]) == is_known
    if is_known:
        fixed = cured(wheel, tmp_path)
        assert verdicts(fixed) == [("missing-library", "note")]
        install("uv", tmp_path / "site", fixed)
        (tmp_path / "site/demo" / outside).write_bytes(library(ANSWER, outside).data)
        code = f"import ctypes; print(ctypes.CDLL('{tmp_path}/site/demo/libtorch_hip.so').start())"
        assert run_python(tmp_path / "site", code).stdout == "1\n"


def test_one_printed_recipe_serves_all_findings_of_a_check(tmp_path):
    files = {f"demo/{each}/lib{each}.so.1": library(ANSWER, f"lib{each}.so.1") for each in "ab"}
    wheel = demo(tmp_path, files | {"demo/libuser.so": opener("liba.so", "libb.so")})

    printed = wheelmend("audit", wheel, expect=4).stdout
    recipe = printed[printed.index("name = ") : printed.index("Binaries inspected")]

    assert [fix["kind"] for fix in tomllib.loads(recipe)["fix"]].count("set-rpath") == 1
    assert findings(mended(wheel, recipe, tmp_path / "out")) == []


def test_the_manual_lists_exactly_the_checks():
    manual = (Path(__file__).parents[2] / "docs/audit.md").read_text()
    section = manual.partition("### Checks")[2].partition("\n### Suggested")[0]
    assert re.findall(r"(?m)^\| `([a-z-]+)` \|", section) == list(Check)


@pytest.mark.parametrize(
    ("files", "tags"),
    [
        (lambda: {"demo/_c.abi3.so": answer()}, r"py3-none-manylinux\w+"),
        (
            lambda: {f"demo/_c.cpython-{PYTHON}-{machine()}-linux-gnu.so": answer()},
            rf"cp{PYTHON}-cp{PYTHON}-manylinux\w+",
        ),
        (lambda: {"demo/a.dll": native("answer-amd64.dll")}, "py3-none-win_amd64"),
        (lambda: {"demo/a.dylib": native("answer-macos14.2.dylib")}, "py3-none-macosx_15_0_arm64"),
        (
            lambda: {"demo/a.dylib": native("answer-universal.dylib")},
            "py3-none-macosx_10_13_universal2",
        ),
        (lambda: {"a.dll": native("answer-amd64.dll"), "liba.so": answer()}, None),
    ],
)
def test_native_code_in_a_wheel_for_any_platform_gets_its_own_tags(tmp_path, files, tags):
    wheel = demo(tmp_path, files(), tagged("any"))
    recipes = [each["recipe"] for each in findings(wheel) if each["check"] == "architecture"]
    assert {bool(each) for each in recipes} == {bool(tags)}
    if tags:
        fixed = cured(wheel, tmp_path)
        assert re.fullmatch(rf"demo-1\.0-{tags}\.whl", fixed.name)
        assert findings(fixed) == []


def test_the_recipe_that_removes_tests_keeps_top_level_txt_true(tmp_path):
    listing = f"{INFO}/top_level.txt"
    files = {"tests/a.py": "", "benchmarks/a.py": "", listing: "benchmarks\ndemo\ntests\n"}
    with zipfile.ZipFile(cured(demo(tmp_path, files), tmp_path)) as archive:
        assert archive.read(listing) == b"demo\n"


@pytest.mark.parametrize(("soname", "severity"), [("libanswer.so", "warning"), (None, "error")])
def test_loading_a_library_first_helps_only_if_it_has_that_soname(tmp_path, soname, severity):
    (tmp_path / "a.c").write_text(ANSWER)
    flags = [f"-Wl,-soname,{soname}"] if soname else []
    subprocess.run(
        ["cc", "-shared", "-fPIC", "a.c", "-o", "a.so", *flags], cwd=tmp_path, check=True
    )
    code = (
        "import ctypes\nfor n in 'libanswer.so', 'libuser.so': ctypes.CDLL(__path__[0] + '/' + n)"
    )
    files = {
        "demo/__init__.py": code,
        "demo/libanswer.so": (tmp_path / "a.so").read_bytes(),
        "demo/libuser.so": user(needs=["libanswer.so"], rpath=rpath("$ORIGIN/../demo.")),
    }
    wheel = demo(tmp_path, files)
    assert verdicts(wheel) == [("missing-library", severity)]
    for site, each in (("old", wheel), ("new", cured(wheel, tmp_path))):
        with zipfile.ZipFile(each) as archive:
            archive.extractall(tmp_path / site)
    assert bool(run_python(tmp_path / "old", "import demo").returncode) == (severity == "error")
    assert run_python(tmp_path / "new", "import demo").returncode == 0
