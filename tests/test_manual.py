"""Holds the manual to the product: its first steps work, and its links lead somewhere."""

import os
import re
import socket
import subprocess
import sys
from contextlib import ExitStack
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
CODE_BLOCK = re.compile(r"(?ms)^```(\w*)\n(.*?)^```$")


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


def run_as_shown(command, shown, **where):
    """It fails only if the page shows an error, and prints the lines shown, in their order."""
    done = subprocess.run(
        command, shell=True, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True, **where
    )
    story = f"$ {command}\n{done.stdout}"
    assert bool(done.returncode) == any(line.startswith("ERROR") for line in shown), story
    printed = iter(done.stdout.splitlines())
    for line in shown:
        assert line == "…" or line in printed, f"{line!r} is not in\n{story}"


@pytest.mark.parametrize("name", ["getting-started", "carrying-patches"])
def test_a_walk_through_works_as_written(tmp_path, name):
    page = (ROOT / f"docs/{name}.md").read_text().replace("8000", str(free_port()))
    (tmp_path / "examples").symlink_to(ROOT / "examples")
    path = os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]])
    where = {"cwd": tmp_path, "env": os.environ | {"PATH": path}}
    with ExitStack() as servers:
        for language, block in CODE_BLOCK.findall(page):
            if language == "toml":
                (where["cwd"] / re.match(r"# (\S+)\n", block)[1]).write_text(block)
                continue
            assert block.startswith("$ ")
            for step in re.split(r"(?m)^\$ ", block)[1:]:
                command, *shown = step.splitlines()
                if command.startswith("cd "):
                    where["cwd"] /= command.removeprefix("cd ")
                elif command.endswith("&"):
                    server = subprocess.Popen(f"exec {command[:-1]}", shell=True, **where)
                    servers.enter_context(server)
                    servers.callback(server.terminate)
                else:
                    run_as_shown(command, shown, **where)
    for target in ("installed", "again"):
        [metadata] = where["cwd"].glob(f"{target}/demo-*.dist-info/METADATA")
        assert "build-helper" not in metadata.read_text()


def prose(page):
    return CODE_BLOCK.sub("", page.read_text())


def anchors(page):
    """As GitHub makes them from the headings."""
    headings = re.findall(r"(?m)^#+ (.*)", prose(page))
    return {re.sub(r"[^\w -]", "", each).lower().replace(" ", "-") for each in headings}


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_each_link_leads_to_a_file_and_a_heading(page):
    for link in re.findall(r"\]\((?!https?:)([^)]+)\)", prose(page)):
        name, _, anchor = link.partition("#")
        target = page.parent / name if name else page
        assert target.exists(), link
        assert not anchor or anchor in anchors(target), link


def test_the_readme_lists_every_page():
    table = PAGES[0].read_text().partition("## Manual")[2]
    assert set(re.findall(r"docs/([\w.-]+)", table)) == {page.name for page in PAGES[1:]}
