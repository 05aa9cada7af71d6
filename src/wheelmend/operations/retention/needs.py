"""Which of the files that are to go are needed by those that stay."""

from collections import defaultdict
from collections.abc import Iterator
from functools import cache
from itertools import count

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from wheelmend.installers.choice import allows, is_pin, runs_beside
from wheelmend.installers.systems import System, systems_for
from wheelmend.operations.retention.stock import File, Release, Stock
from wheelmend.threads import in_parallel
from wheelmend.wheel.variant import TOP_LEVEL

_MOST_TRIES = 500
_Users = dict[tuple[str, object], dict[tuple[Requirement, ...], File]]
"""By variant and the systems that they are for, one wheel for each set of requirements."""


def needed(stock: Stock, going: list[File]) -> Iterator[tuple[Release, str]]:
    """With the reason. What these need in turn is found once they are no longer `going`."""
    keys, projects = {each.at.key for each in going}, {each.at.file.project for each in going}
    listed = defaultdict[str, list[File]](list)
    for each in sorted(stock.files, key=lambda each: each.at.file.version, reverse=True):
        listed[each.at.file.project] += [each] * bool(each.entry)
    for (variant, _), asking in _users(stock, keys, projects).items():
        view = _View(stock, listed, keys, variant, next(iter(asking.values())))
        for requirements, user in asking.items():
            each_alone = (view.irreplaceable(e) for e in requirements if _project(e) in projects)
            files = [file for its in each_alone for file in its] or view.together(requirements)
            why = f"{user.at.filename} needs it"
            yield from ((release, why) for file in files for release in file.releases)


def _users(stock: Stock, going: set[str], projects: set[str]) -> _Users:
    """The listed wheels that stay, and may need one of these projects."""
    wheels = (each for each in stock.files if each.entry and each.at.is_wheel)
    staying = (each for each in wheels if each.at.key not in going and stock.counts(each))
    users = [each for each in staying if projects - {each.at.file.project}]
    alike: _Users = defaultdict(dict)
    for user, its in zip(users, in_parallel(stock.requirements, users), strict=True):
        others = tuple(each for each in its if _project(each) != user.at.file.project)
        for variant in user.shown_on if others else ():
            alike[variant, _fit(user)][others] = user
    return alike


class _View:
    """What the users of one variant can install, on the systems that one wheel is for."""

    def __init__(
        self, stock: Stock, listed: dict[str, list[File]], going: set[str], variant: str, like: File
    ) -> None:
        self._stock, self._listed, self._going = stock, listed, going
        self._variant, self._like = variant, like
        self._seen, self._meeting = cache(self._find_seen), cache(self._find_meeting)
        self.irreplaceable = cache(self._irreplaceable)

    def _find_seen(self, project: str) -> list[File]:
        """A variant that lacks the project may be used together with the top level."""
        files = self._listed.get(project, [])
        own = [each for each in files if self._variant in each.shown_on]
        shown = own or [each for each in files if TOP_LEVEL in each.shown_on]
        return [
            each
            for each in shown
            if each.at.file.kind == "sdist"
            or (each.entry and each.at.is_wheel and runs_beside(self._like.at.name, each.entry))
        ]

    def _find_meeting(self, requirement: Requirement) -> list[File]:
        """The newest first."""
        offered = (
            f for f in self._seen(_project(requirement)) if f.is_offered or is_pin(requirement)
        )
        return [each for each in offered if _is_in_range(each, requirement)]

    def _irreplaceable(self, requirement: Requirement) -> list[File]:
        """For each system on which no file that stays would do: the newest one that does."""
        kinds: dict[object, File] = {}
        for each in self._meeting(requirement):
            kinds.setdefault((_fit(each), _is_final(each), each.at.key in self._going), each)
        files, like = list(kinds.values()), self._like
        tags = frozenset(tag for each in files if each.at.is_wheel for tag in each.at.name.tags)
        found = []
        for system in systems_for(like.at.name.tags, tags):
            fitting = [each for each in files if _runs_on(like, system) and _runs_on(each, system)]
            staying = [each for each in fitting if each.at.key not in self._going]
            found += [f for f in fitting if not any(_stands_in(other, f) for other in staying)][:1]
        return found

    def together(self, requirements: tuple[Requirement, ...]) -> list[File]:
        """Those that are to go, if only with them can all these be met at once."""
        if self._solution(requirements, may_go=False) is not None:
            return []
        found = self._solution(requirements, may_go=True) or {}
        return [each for each in found.values() if each.at.key in self._going]

    def _solution(
        self, requirements: tuple[Requirement, ...], *, may_go: bool
    ) -> dict[str, File] | None:
        """One file for each project. Lines with a marker may exclude each other, so none counts."""
        tries = count()

        def extended(chosen: dict[str, File], asked: list[Requirement]) -> dict[str, File] | None:
            asked = [each for each in asked if not each.marker and self._meeting(each)]
            if not all(_is_in_range(chosen[n], e) for e in asked if (n := _project(e)) in chosen):
                return None
            if not (first := next((e for e in asked if _project(e) not in chosen), None)):
                return chosen
            name = _project(first)
            for file in self._choices([e for e in asked if _project(e) == name], may_go):
                if next(tries) > _MOST_TRIES:
                    return None
                is_read = file.at.is_wheel and self._stock.counts(file)
                more = self._stock.requirements(file) if is_read else []
                if (found := extended(chosen | {name: file}, [*asked, *more])) is not None:
                    return found
            return None

        return extended({}, list(requirements))

    def _choices(self, asked: list[Requirement], may_go: bool) -> Iterator[File]:
        """One file of each version, those that stay first."""
        versions = set()
        for is_going in (False, True)[: 1 + may_go]:
            for file in self._meeting(asked[0]):
                is_next = (file.at.key in self._going) == is_going
                if is_next and file.at.file.version not in versions:
                    versions.add(file.at.file.version)
                    yield from [file] * all(_is_in_range(file, each) for each in asked)


def _project(requirement: Requirement) -> str:
    return canonicalize_name(requirement.name)


def _is_in_range(file: File, requirement: Requirement) -> bool:
    return requirement.specifier.contains(file.at.file.version, prereleases=True)


def _fit(file: File) -> object:
    """What decides on which systems it installs."""
    return file.at.is_wheel and file.at.name.tags, file.entry and file.entry.requires_python


def _runs_on(file: File, system: System) -> bool:
    assert file.entry is not None
    has_tags = not file.at.is_wheel or system.fits(file.at.name.tags)
    return has_tags and allows(file.entry.requires_python, system.python)


def _is_final(file: File) -> bool:
    return not file.at.file.version.is_prerelease


def _stands_in(other: File, file: File) -> bool:
    """A pre-release stands in for no final one, and an sdist for no wheel."""
    return _is_final(other) >= _is_final(file) and other.at.is_wheel >= file.at.is_wheel
