"""What tools with lock files get. `WHEELMEND_TEST_LOCKERS` is a folder with `poetry` and `pdm`."""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from tests.support.own_index import file_of
from tests.support.sites import RECIPE, dumb_pypi
from tests.support.wheels import sha256

LOCKERS = os.environ.get("WHEELMEND_TEST_LOCKERS", "")
pytestmark = pytest.mark.skipif(not LOCKERS, reason="set WHEELMEND_TEST_LOCKERS")
BIN = Path(sys.executable).parent
PROJECT = """
[project]
name = "user"
version = "1"
requires-python = ">=3.11"
dependencies = ["{name}"]
[tool.poetry]
package-mode = false
source = [{{name = "own", url = "{index}"}}]
[tool.pdm]
distribution = false
source = [{{name = "pypi", url = "{index}"}}]
[[tool.uv.index]]
url = "{index}"
default = true
"""
# The commands that lock anew, and that install what is locked.
TOOLS = {
    "pip": ("", "pip install --require-hashes -r locked.txt"),
    "uv": ("uv lock --upgrade", "uv sync --frozen"),
    "poetry": ("poetry lock --regenerate", "poetry sync"),
    "pdm": ("pdm lock", "pdm sync"),
}
WAYS = {"local version": [], "reissue": ["--build-tag", "1"], "overwrite": []}


class User:
    """A project that needs one package. Each command has an empty cache."""

    def __init__(self, site, tool, name):
        self.folder, self.tool, self.name = site.folder / "user", tool, name
        self.folder.mkdir()
        self.index = f"{site.url}/simple/"
        (self.folder / "pyproject.toml").write_text(PROJECT.format(name=name, index=self.index))
        self.new_environment()

    def new_environment(self):
        shutil.rmtree(venv := self.folder / ".venv", ignore_errors=True)
        subprocess.run([sys.executable, "-m", "venv", "--without-pip", venv], check=True)

    def run(self, command):
        shutil.rmtree(home := self.folder / "home", ignore_errors=True)
        venv = self.folder / ".venv"
        environment = {
            "HOME": str(home),
            "PATH": os.pathsep.join(map(str, (venv / "bin", LOCKERS, BIN))),
            "VIRTUAL_ENV": str(venv),
            "PIP_PYTHON": str(venv),
            "PIP_INDEX_URL": self.index,
            "PIP_CONFIG_FILE": os.devnull,
            "PIP_DISABLE_PIP_VERSION_CHECK": "1",
            "PDM_CHECK_UPDATE": "false",
            "UV_PYTHON_DOWNLOADS": "never",
            "POETRY_KEYRING_ENABLED": "false",
        }
        words = command.replace("pip ", f"{BIN}/pip ").split()
        done = subprocess.run(
            words, cwd=self.folder, env=environment, capture_output=True, text=True
        )
        print(command, done.stdout, done.stderr)
        return done

    def gets(self, *, locked):
        lock, install = TOOLS[self.tool]
        if self.tool == "pip" and not locked:
            install = f"pip install --upgrade {self.name}"
        if any(
            self.run(each).returncode for each in [*[lock] * (not locked and bool(lock)), install]
        ):
            return "fails"
        return self.run("python -m demo").stdout.strip()


@pytest.mark.parametrize("tool", TOOLS)
def test_a_bucket_that_began_empty_serves_each_tool(in_bucket, tool):
    in_bucket.publish(file_of("app 1.0", "demo"), file_of("demo 1.0", text="print('works')"))
    assert User(in_bucket, tool, "app").gets(locked=False) == "works"


@pytest.mark.parametrize("tool", TOOLS)
def test_so_does_an_index_that_was_dumb_pypis(site, tool):
    dumb_pypi(site)
    site.run("index")
    assert User(site, tool, "demo-pkg").gets(locked=False) == "broken"


def as_documented(way, tool):
    page = (Path(__file__).parents[2] / "docs/carrying-patches.md").read_text()
    column, found = list(WAYS).index(way), []
    for row in re.findall(r"(?m)^\| (?:a new|an existing) environment.*?\| (.*) \|$", page):
        usual, _, others = row.split(" | ")[column].partition("; ")
        found.append(others.split()[0] if tool in others.lower() else usual)
    return found


@pytest.mark.parametrize("tool", TOOLS)
@pytest.mark.parametrize("way", WAYS)
def test_the_manual_tells_who_gets_a_fix(site, way, tool):
    site.publish(broken := file_of("demo 1.0", text="print('broken')"))
    user = User(site, tool, "demo")
    (user.folder / "locked.txt").write_text(f"demo==1.0 --hash=sha256:{sha256(broken[1])}")
    assert user.gets(locked=False) == "broken"
    relabel = '[[fix]]\nkind = "relabel"\nlocal = "acme.1"\n'
    site.recipe.write_text(RECIPE + relabel * (way == "local version"))
    site.run("repackage", "--package", "demo==1.0", "--recipe", site.recipe, *WAYS[way])
    existing = shutil.move(user.folder / ".venv", user.folder / "existing")
    user.new_environment()
    with_old_lock = user.gets(locked=True)
    user.new_environment()
    with_new_lock = user.gets(locked=False)
    shutil.rmtree(user.folder / ".venv")
    shutil.move(existing, user.folder / ".venv")
    words = {"broken": "original", "fixed": "fix", "fails": "fails"}
    found = [words[each] for each in (with_new_lock, with_old_lock, user.gets(locked=False))]
    assert found == as_documented(way, tool)
