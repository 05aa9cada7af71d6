"""Runs recipes through the command line, and holds every result to the same promises."""

import json
from dataclasses import dataclass
from itertools import count
from pathlib import Path

from tests.support.programs import install, repackage, run_python, wheelmend
from tests.support.strict import assert_sound
from tests.support.wheels import PLATFORM, build_wheel, contents, sha256

ROOT = Path(__file__).parents[2]
NAME = f"demo-1.0+cpu-py3-none-{PLATFORM}.whl"
INFO = "demo-1.0+cpu.dist-info"
METADATA = f"{INFO}/METADATA"


def fix(kind, **keys):
    """One [[fix]] table. JSON's strings, numbers and lists are TOML's too."""
    lines = (f"{key} = {json.dumps(value)}\n" for key, value in {"kind": kind, **keys}.items())
    return "[[fix]]\n" + "".join(lines)


@dataclass(frozen=True)
class Fixed:
    path: Path
    changes: list[str]

    @property
    def files(self):
        return contents(self.path)


class Bench:
    def __init__(self, folder):
        self.folder = folder
        self._numbers = count()

    def fresh(self):
        return self.folder / str(next(self._numbers))

    def wheel(self, files=(), name=NAME, **options):
        return build_wheel(self.fresh(), name, dict(files), **options)

    def attach(self, name, data):
        (self.folder / name).write_bytes(data)
        return name

    def recipe(self, *tables):
        """A path stands for a whole recipe."""
        if isinstance(tables[0], Path):
            return tables[0]
        path = self.fresh().with_suffix(".toml")
        path.write_text('name = "test"\n' + "".join(tables))
        return path

    def run(self, wheel, *tables, args=(), expect=0):
        recipe = self.recipe(*tables)
        return repackage(wheel, self.fresh(), "--recipe", recipe, *args, expect=expect)

    def fixed(self, wheel, *tables, args=()):
        """The output is sound, the same on every run, and needs no further fix."""
        result = self.run(wheel, *tables, args=args)
        assert result["status"] == "fixed", result
        path = Path(result["output"])
        assert_sound(path)
        assert self.run(wheel, *tables, args=args)["sha256"] == sha256(path)
        again = self.run(path, *tables, args=args)
        assert (again["status"], again["sha256"]) == ("already-fixed", sha256(path)), again
        return Fixed(path, result["changes"])

    def warnings(self, wheel, *tables, args=()):
        command = ("repackage", "--wheel", wheel, "--output-dir", self.fresh(), *args)
        lines = wheelmend(*command, "--recipe", self.recipe(*tables)).stderr.splitlines()
        return [line.removeprefix("warning: ") for line in lines if line.startswith("warning: ")]

    def untouched(self, wheel, *tables, args=()):
        result = self.run(wheel, *tables, args=args)
        assert result["changes"] == []
        return result["status"], result["reason"]

    def refusal(self, wheel, *tables, args=(), status=1):
        before = set(self.folder.rglob("*.whl"))
        message = self.run(wheel, *tables, args=args, expect=status).stderr
        assert set(self.folder.rglob("*.whl")) == before
        return message

    def installed(self, wheel, installer="uv"):
        site = self.fresh()
        install(installer, site, wheel)
        return site

    def python(self, wheel, code):
        """What the code prints, on either stream, with the wheel installed."""
        done = run_python(self.installed(wheel), code)
        return (done.stdout + done.stderr).strip()
