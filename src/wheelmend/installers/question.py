"""What uv is shown of an index when it is asked about one release on one machine.

It sees names and requirements, and never a link: wheelmend fetches all metadata itself. Whatever
uv can't judge stands as a made-up requirement, so uv's answer tells whether that was needed.
"""

import json
import re
import threading
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from enum import Enum, auto
from functools import lru_cache
from typing import NamedTuple, Protocol
from urllib.parse import quote

from packaging.requirements import Requirement
from packaging.specifiers import InvalidSpecifier, SpecifierSet
from packaging.utils import canonicalize_name
from packaging.version import Version

from wheelmend.installers import uv
from wheelmend.installers.machines import Machine
from wheelmend.site.file_name import file_name, wheel_name
from wheelmend.wheel.metadata import MetadataFields

_GAP = "wheelmend-gap-"
_FIELDS = ("Name", "Version", "Requires-Python", "Provides-Extra", "Requires-Dist")


class Kind(Enum):
    """What a made-up requirement stands for."""

    ABSENT = auto()
    """A project that the index lacks, and may leave to PyPI."""
    UNSEEN = auto()
    BROKEN = auto()
    """A file that can't be had."""
    OTHER_PYTHON = auto()
    """It is never met. pip honours all of Requires-Python, where uv ignores upper bounds."""


class Gap(NamedTuple):
    """A made-up requirement."""

    kind: Kind
    text: str
    """A project's name, a specifier, or else a clause about the file."""


class GapError(Exception):
    """A file's metadata can't be had."""

    def __init__(self, kind: Kind, text: str) -> None:
        self.gap = Gap(kind, text)


@dataclass(frozen=True, slots=True)
class Candidate:
    """A wheel or an sdist that an index lists."""

    filename: str
    requires_python: str | None = None
    yanked: str | None = None
    key: str | None = None
    """None if it lies off the site."""
    url: str = ""
    has_sidecar: bool = False
    page: str = ""
    """The key of the page that lists it."""
    file_key: str | None = None
    """Its key, or what stands for that on another host."""


class Index(Protocol):
    """What users of one variant install from."""

    def files(self, project: str) -> Sequence[Candidate]: ...

    def metadata(self, file: Candidate) -> bytes:
        """A wheel's, as `essentials` gives it. Raises GapError."""

    def require_served(self, file: Candidate) -> None:
        """Raises GapError."""


@lru_cache(maxsize=64)
def essentials(metadata: bytes) -> bytes:
    """Only the fields that a resolver reads. They are a small part of most METADATA."""
    fields = MetadataFields.parse(metadata)
    return "".join(
        f"{name}: {value}\n" for name in _FIELDS for value in fields.values(name)
    ).encode()


@lru_cache(maxsize=4096)
def parsed(line: str) -> Requirement | None:
    """None for a malformed requirement."""
    with suppress(ValueError, RecursionError):
        return Requirement(line)
    return None


def excludes(requires_python: str | None, machine: Machine) -> bool:
    """Whether pip refuses a file for that machine's Python."""
    with suppress(InvalidSpecifier):
        return not SpecifierSet(requires_python or "").contains(uv.full_version(machine), True)
    return False


class Question:
    """One release on one machine. Any thread may ask for its pages and metadata."""

    def __init__(
        self, index: Index, project: str, version: Version, machine: Machine, *, alone: bool
    ) -> None:
        """With `alone`, the index may leave no project to PyPI."""
        self.index, self.project, self.version, self.machine = index, project, version, machine
        self._alone, self._lock = alone, threading.Lock()
        self._gaps: dict[Gap, str] = {}
        self._shown: dict[str, dict[str, Candidate]] = {}
        self.requires: dict[str, dict[str, None]] = {}
        """The names that each project's files have asked for so far, in order."""
        self._specifiers: dict[str, set[SpecifierSet]] = {}
        self.finals_only: set[str] = set()
        """The projects whose pre-releases are hidden."""
        self.trouble: Exception | None = None
        """What kept a page or metadata from being served."""

    def _name_for(self, kind: Kind, text: str) -> str:
        with self._lock:
            return self._gaps.setdefault(Gap(kind, text), f"{_GAP}{len(self._gaps)}")

    def gaps_among(self, names: Sequence[str]) -> list[Gap]:
        return [gap for gap, name in self._gaps.items() if name in names]

    def in_plain_words(self, explanation: str) -> str:
        """uv's explanation, without the made-up names."""
        only = rf"all versions of {re.escape(self.project)} depend\b"  # It was shown just one.
        explanation = re.sub(only, f"{self.project}=={self.version} depends", explanation)
        for gap, name in self._gaps.items():
            needs = f"Python {gap.text}" if gap.kind == Kind.OTHER_PYTHON else gap.text
            absent = f"{name} was not found in the package registry"
            explanation = explanation.replace(absent, f"Python {self.machine.python} is in use")
            explanation = re.sub(rf"{name}\b", needs.replace("\\", ""), explanation)
        return explanation

    def hide_unasked_prereleases(self, taken: Mapping[str, str]) -> bool:
        """Whether uv took any. It falls back on one that no requirement names; pip 24 does not."""

        def is_unasked(project: str) -> bool:
            specifiers = self._specifiers.get(project, ())
            versions = (Version(each.split("-")[1]) for each in self._files(project))
            is_all_there_is = not all(specifiers) and all(each.is_prerelease for each in versions)
            return not (is_all_there_is or any(each.prereleases for each in specifiers))

        early = (name for name, version in taken.items() if Version(version).is_prerelease)
        unasked = set() if self.version.is_prerelease else set(filter(is_unasked, early))
        self.finals_only |= unasked
        for project in unasked:
            del self._shown[project]
        return bool(unasked)

    def _files(self, project: str) -> dict[str, Candidate]:
        if project not in self._shown:
            self._shown[project] = dict(self._as_wheels(project))
        return self._shown[project]

    def _as_wheels(self, project: str) -> Iterator[tuple[str, Candidate]]:
        if project.startswith(_GAP):
            is_met = self.gaps_among([project])[0].kind != Kind.OTHER_PYTHON
            yield from [(f"{project.replace('-', '_')}-0-py3-none-any.whl", Candidate(""))] * is_met
            return
        # Of two links with one name, pip takes the last, and so does a dict.
        for file in self.index.files(project):
            name, wheel = file_name(file.filename), wheel_name(file.filename)
            if not name or (project == self.project and name.version != self.version):
                continue
            if project in self.finals_only and name.version.is_prerelease:
                continue
            if not wheel:  # As the worst of wheels, which is taken only where no other fits.
                yield f"{project.replace('-', '_')}-{name.version}-py30-none-any.whl", file
            elif not wheel.label:
                yield uv.within_its_platforms(file.filename), file

    def page(self, project: str) -> bytes | None:
        """In JSON (PEP 691). None if the project has no file."""
        files: list[dict[str, object]] = [
            {
                "filename": filename,
                "url": quote(filename),
                "hashes": {},
                "core-metadata": True,
                "requires-python": each.requires_python,
                "yanked": each.yanked is not None,
            }
            for filename, each in self._files(project).items()
        ]
        document = {"meta": {"api-version": "1.0"}, "name": project, "files": files}
        return json.dumps(document).encode() if files else None

    def metadata(self, project: str, filename: str) -> bytes | None:
        """None for a file that its page does not list."""
        if not (file := self._files(project).get(filename)):
            return None
        lines = ["Metadata-Version: 2.1", f"Name: {project}", f"Version: {filename.split('-')[1]}"]
        pythons = [file.requires_python]
        try:
            if file.filename.endswith(".whl"):
                fields = MetadataFields.parse(self.index.metadata(file))
                lines[1:] = self._fields_for_uv(project, fields)
                pythons += fields.values("Requires-Python")
                self.index.require_served(file)
            elif file.filename:
                raise GapError(Kind.UNSEEN, f"{file.filename} would have to be built")
        except GapError as error:
            lines.append(f"Requires-Dist: {self._name_for(*error.gap)}")
        for python in (each for each in pythons if each and excludes(each, self.machine)):
            lines.append(f"Requires-Dist: {self._name_for(Kind.OTHER_PYTHON, python)}")
        return "\n".join([*lines, ""]).encode()

    def _fields_for_uv(self, project: str, fields: MetadataFields) -> Iterator[str]:
        for name in ("Name", "Version", "Provides-Extra"):
            yield from (f"{name}: {value}" for value in fields.values(name))
        for line in fields.values("Requires-Dist"):
            yield f"Requires-Dist: {self._requirement_for_uv(project, line)}"

    def _requirement_for_uv(self, project: str, line: str) -> str:
        requirement = parsed(line)
        marker = f"; {requirement.marker}" if requirement and requirement.marker else ""
        if requirement.url if requirement else re.search("[@/\\\\]", line):
            named = requirement.name if requirement else "a project"
            return self._name_for(Kind.UNSEEN, f"{project} names {named} by URL") + marker
        if requirement is None:
            return line
        name = canonicalize_name(requirement.name)
        self.requires.setdefault(project, {})[name] = None
        self._specifiers.setdefault(name, set()).add(requirement.specifier)
        # PyPI takes no local label, so it can't stand in for one.
        is_ours = self._alone or any("+" in each.version for each in requirement.specifier)
        return (
            line
            if is_ours or self.index.files(name)
            else self._name_for(Kind.ABSENT, name) + marker
        )
