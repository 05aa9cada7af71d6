"""Two pips and uv take the file that the model names, from generated pages on loopback.

Each page is a project of its own, so that one call of an installer answers for many.
"""

import json
import os
import platform
import random
import subprocess
import sys
from html import escape
from urllib.parse import quote, unquote

import pytest
from packaging import tags

from tests.support.programs import find_pip, install
from tests.support.sites import page_of
from tests.support.web import QuietHandler, serving
from tests.support.wheels import wheel_bytes
from wheelmend.index.entry import Entry
from wheelmend.installers.choice import NEW_PIP, OLD_PIP, UV, choose, taken
from wheelmend.installers.systems import System
from wheelmend.wheel.name import WheelName

pytestmark = pytest.mark.skipif(platform.libc_ver()[0] != "glibc", reason="needs manylinux")

SEED = int(os.environ.get("WHEELMEND_INSTALLERS_SEED", "0"))
PAGES = 90
MINOR, CPU = sys.version_info.minor, platform.machine()
CP, ABI = f"cp3{MINOR}", next(tags.cpython_tags()).abi
PLAIN = f"linux_{CPU}"
HERE = System(
    (3, MINOR), "cp", ABI, (*(each for each in tags.platform_tags() if each != PLAIN), PLAIN)
)

INTERPRETERS = [
    *(f"{CP}-{abi}" for abi in (ABI, "abi3", "abi3.abi3t", "none")),
    *(f"{python}-abi3" for python in ("cp38", "cp310", f"cp3{MINOR + 1}")),
    *(f"{python}-none" for python in ("py3", "py2.py3", "py38", f"py3{MINOR}", "cp310")),
    "cp310-cp310",
]
PLATFORMS = [
    *("any", PLAIN, "win_amd64", f"{PLAIN}.manylinux_2_17_{CPU}"),
    *(f"manylinux{level}_{CPU}" for level in ("1", "2014", "_2_17", "_2_28", "_2_99")),
    f"manylinux2014_{CPU}.manylinux_2_17_{CPU}",
    f"musllinux_1_2_{CPU}",
]
BUILDS = ["", "", "", "0", "1", "01", "2", "10", "1a", "1B", "1_fix"]
# uv's refusal quotes the bound and not the file, so each link has a bound of its own.
TOO_NEW = ">=3.9{link}"
MALFORMED = ["3.8", ">=3.6.*"]
PYTHONS = [*[None] * 9, ">=3.8", f"==3.{MINOR}.*", f"<3.{MINOR}", f"!=3.{MINOR}.*"]
PYTHONS += [TOO_NEW, *MALFORMED]
YANKS = [*[None] * 6, "", "broken"]


def generate(project, chance):
    """Links that differ in few ways, since the first difference hides all the others."""
    interpreters = chance.sample(INTERPRETERS, chance.choice([1, 1, 3]))
    platforms = chance.sample(PLATFORMS, chance.choice([1, 2, 4]))
    links = {}
    for link in range(chance.randint(3, 7)):
        parts = [
            chance.choice([project, project, project.upper()]),
            chance.choice(["1.0+cpu", "1.0+cpu", "1.0+CPU", "1.0.0+cpu"]),
            chance.choice(BUILDS),
            chance.choice([*[str] * 11, str.upper])(chance.choice(interpreters)),
            chance.choice([*[str] * 11, str.upper])(chance.choice(platforms)),
        ]
        name, python = "-".join(filter(None, parts)) + ".whl", chance.choice(PYTHONS)
        python = python and python.format(link=link)
        links[name] = Entry(name, name, requires_python=python, yanked=chance.choice(YANKS))
    # The worst link that fits. It stands for "none", at which an installer would give up on all.
    last_resort = f"{project}-1.0+cpu-py30-none-any.whl"
    return [*links.values(), Entry(last_resort, last_resort, yanked="")]


def anchor(entry):
    attributes = {"requires-python": entry.requires_python, "yanked": entry.yanked}
    data = (f' data-{key}="{escape(text)}"' for key, text in attributes.items() if text is not None)
    return f'<a href="{quote(entry.url)}"{"".join(data)}>{entry.filename}</a>'


@pytest.fixture(scope="module")
def pages():
    chance = random.Random(SEED)
    return {f"case{n}": generate(f"case{n}", chance) for n in range(PAGES)}


@pytest.fixture(scope="module")
def index(pages):
    class Handler(QuietHandler):
        def do_GET(self):
            _, project, filename = unquote(self.path).split("/")
            if filename:
                self.answer(200, wheel_bytes(filename, {f"{project}.txt": filename}))
            else:
                page = page_of(*map(anchor, pages[project]))
                self.answer(200, page, {"Content-Type": "text/html"})

        do_HEAD = do_GET

    with serving(Handler) as url:
        yield url


def pins(projects):
    return [f"{project}==1.0+cpu" for project in projects]


def ask_pip(age, index, projects):
    # Without site-packages, pip has no installed packages to read.
    command = [sys.executable, "-S", find_pip(age), "install", "--dry-run", "--report", "-"]
    command += ["--quiet", "--no-deps", "--no-cache-dir", "--ignore-installed"]
    command += ["--index-url", index, *pins(projects)]
    done = subprocess.run(command, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    urls = (unquote(each["download_info"]["url"]) for each in json.loads(done.stdout)["install"])
    return dict(url.split("/")[-2:] for url in urls)


def ask_uv(index, pages, target):
    """What it installs or, failing that, refuses. A lock would list every file that fits."""
    answers, left = {}, dict(pages)
    while left:
        done = install("uv", target, "--index-url", index, *pins(left), check=False)
        if done.returncode == 0:
            break
        message = " ".join(done.stderr.split())
        [refused] = [
            entry
            for project, links in left.items()
            for entry in links
            if f"{project}==" in message and f"Python{entry.requires_python}" in message
        ] or pytest.fail(done.stderr)
        project = WheelName.parse(refused.filename).project
        answers[project] = refused.filename
        del left[project]
    return answers | {project: (target / f"{project}.txt").read_text() for project in left}


def assert_agreement(installer, pages, answers, tie_break):
    for project, links in pages.items():
        answer, page = answers[project], "\n".join(map(anchor, links))
        assert tie_break(taken(links, HERE, installer)) == answer, page
        # `choose` tries systems of its own making, of which one must stand for this machine.
        for link in links:
            if link.requires_python is None and HERE.fits(WheelName.parse(link.filename).tags):
                choice = choose(link, links)
                assert choice.wins if link.filename == answer else answer in choice.rivals, page


@pytest.mark.parametrize(("age", "installer"), [("old", OLD_PIP), ("new", NEW_PIP)])
def test_pip_takes_what_the_model_says(index, pages, age, installer):
    assert_agreement(installer, pages, ask_pip(age, index, pages), lambda tied: tied[-1])


def test_uv_takes_what_the_model_says(index, pages, tmp_path):
    assert_agreement(UV, pages, ask_uv(index, pages, tmp_path), min)
