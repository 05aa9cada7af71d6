"""`audit --for-pypi`."""

import os

import pytest

from tests.audit.parts import demo, findings, mended, requires, tagged, verdicts
from tests.support.wheels import File

NAME = tagged("any")


def metadata(version, more=""):
    text = f"Metadata-Version: {version}\nName: demo\nVersion: 1.0\n{more}"
    return {"files": {"demo-1.0.dist-info/METADATA": text}}


def scripts(group, name):
    declared = f"[{group}]\n{name} = demo:main\n[demo.plugins]\nc++ = demo:main\n"
    files = {"demo/__init__.py": "main = 1", "demo-1.0.dist-info/entry_points.txt": declared}
    return {"files": files}


REFUSED = [
    ("local-label", {"name": "demo-1.0+cpu-py3-none-any.whl"}),
    ("file-name", {"name": "Demo-1.0-py3-none-any.whl"}),
    ("platform-tag", {"name": tagged("linux_x86_64")}),
    ("platform-tag", {"name": tagged("linux_x86_64.manylinux_2_28_x86_64")}),
    ("platform-tag", {"name": tagged("macosx_14_2_arm64")}),
    ("platform-tag", {"name": tagged("musllinux_1_2_ppc64")}),
    ("classifier", {"metadata": "Classifier: Programming Language :: Python :: 3.99\n"}),
    ("classifier", {"metadata": "Classifier: Natural Language :: Ukranian\n"}),
    ("direct-url", requires("six[a] @ https://u:hunter2@example.org/six.whl")),
    ("metadata", {"metadata": f"Summary: {'x' * 513}\n"}),
    ("metadata", {"metadata": f"Project-URL: {'x' * 33}, https://example.org\n"}),
    ("metadata", {"metadata": "Description-Content-Type: text/odd\n"}),
    ("metadata", metadata("2.0")),
    ("metadata", metadata("2.4", "License-File: LICENSE\n")),
    ("metadata", {"metadata": "Provides-Dist: a b\n"}),
    ("metadata", {"metadata": "Obsoletes-Dist: a b @ https://u:hunter2@example.org\n"}),
    ("script-name", scripts("console_scripts", "g++x")),
    ("script-name", scripts("gui_scripts", "a b")),
    ("size", {"files": {"demo/zeros": bytes(65 << 20)}}),
]


@pytest.mark.parametrize(("check", "options"), REFUSED, ids=[check for check, _ in REFUSED])
def test_what_pypi_refuses_is_an_error_only_when_asked_for(tmp_path, check, options):
    wheel = demo(tmp_path, **{"name": NAME} | options)
    found = findings(wheel, "--for-pypi")
    assert [(each["check"], each["severity"]) for each in found] == [(f"pypi-{check}", "error")]
    assert "hunter2" not in str(found)
    assert findings(wheel) == []


@pytest.mark.parametrize("spelled", ["Demo-1.0", "demo-1.0.0"])
def test_the_dist_info_folder_must_be_spelled_like_the_file(tmp_path, spelled):
    wheel = demo(tmp_path, name=f"{spelled}-py3-none-any.whl").rename(tmp_path / NAME)
    assert verdicts(wheel, "--for-pypi") == [("pypi-file-name", "error")]
    assert findings(wheel) == []


def test_what_pypi_takes_has_no_finding(tmp_path):
    more = "Classifier: Typing :: Typed\nAuthor-email: a@example.org\nLicense-File: LICENSE\n"
    more += "Provides-Dist: other (==1.0)\n"
    for platform in (
        "manylinux_2_17_aarch64.manylinux2014_aarch64",
        "macosx_10_9_universal2.macosx_26_0_arm64",
        "win_arm64",
        "linux_armv7l",
    ):
        wheel = demo(tmp_path, name=tagged(platform), **metadata("2.1", more))
        assert findings(wheel, "--for-pypi") == []


def test_a_size_that_needs_a_granted_limit_is_a_warning(tmp_path):
    wheel = demo(tmp_path, {"demo/big": File(os.urandom(1 << 20) * 100, stored=True)}, NAME)
    assert verdicts(wheel, "--for-pypi") == [("pypi-size", "warning")]
    wheel.unlink()


def test_the_saved_recipe_cures_label_and_classifiers_but_keeps_a_private_one(tmp_path):
    lines = ("Typing :: Typed", "Made :: Up", "Made :: Up Too", "Private :: Do Not Upload")
    more = "".join(f"Classifier: {line}\n" for line in lines)
    wheel = demo(tmp_path, name="demo-1.0+cpu-py3-none-any.whl", metadata=more)
    findings(wheel, "--for-pypi", "--save-recipe", tmp_path / "recipes")
    [recipe] = (tmp_path / "recipes").iterdir()

    fixed = mended(wheel, recipe.read_text(), tmp_path / "out")

    [left] = findings(fixed, "--for-pypi")
    assert (fixed.name, left["message"].endswith(lines[-1]), left["recipe"]) == (NAME, True, None)
