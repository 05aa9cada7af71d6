"""Tells a link whose file is gone from one that wheelmend may have followed to the wrong place."""

import posixpath
from collections.abc import Iterable
from dataclasses import replace
from functools import cached_property
from urllib.parse import quote

from wheelmend.errors import NoMatchError, WheelmendError
from wheelmend.operations.check.findings import Finding
from wheelmend.operations.check.scope import Scope
from wheelmend.operations.check.subjects import Subjects

_IF_IT_WORKS = (
    'If installers can follow the link, see that its folder is mounted, and that "public-url" in '
    "the site file is the URL at which the store is served, with its path."
)
_BY_HAND = "If it is really dead, correct it or remove it from the page."


class DeadLinks:
    """Keeps `--fix` from dropping a link that may work. Any thread may call `note`."""

    def __init__(self, scope: Scope) -> None:
        self._scope, self._site = scope, scope.site
        self._gone: set[str] = set()
        self._there: set[str] = set()
        """Like `_gone`, the file names of the wheels that links lead to."""
        self._nearby: dict[str, set[str]] = {}
        """By the key that a dead link leads to: the files of its name that were listed."""
        self._beside: dict[str, set[str]] = {}
        """The same, for the files that its own pages link to."""
        self._served: dict[str, bool] = {}
        self._url_to_ask = scope.site.public_url

    def note(self, project: Subjects, findings: Iterable[Finding]) -> None:
        """Counts all the project's links, since a selection may hold just the dead ones."""
        for key in (key for key in project.links if key.endswith(".whl")):
            (self._there if key in project.held else self._gone).add(posixpath.basename(key))
        dead = {each.about[0] for each in findings if each.check == "link-dead"}
        held = _by_name(project.held - dead) if dead else {}
        for key in dead:
            self._nearby[key] = held.get(posixpath.basename(key), set())
            pages = {(page.store, page.key) for page, _ in project.links[key]}
            self._beside[key] = {
                other
                for other in self._nearby[key]
                if pages <= {(page.store, page.key) for page, _ in project.links.get(other, ())}
            }

    def judged(self, finding: Finding) -> Finding:
        """The finding, with the reason if its link must stay. It needs every project noted."""
        if finding.check != "link-dead":
            return finding
        key = finding.about[0]
        if namesake := min(self._namesakes(key), default=None):
            doubt, way_out = f"but the store holds {namesake}", _BY_HAND
        elif self._most_are_gone and not key.endswith(".whl"):
            doubt, way_out = "like most of the wheels that links lead to", _BY_HAND
        elif self._most_are_gone and not all(each.wheel for each in self._scope.selections):
            count = len(self._gone) + len(self._there)
            doubt = f"like {len(self._gone):,} of the {count:,} wheels that links lead to"
            command = f"wheelmend check --fix --channel {self._scope.channel.name} --wheel NAME"
            way_out = f"If a wheel is really gone, `{command}` drops its link."
        elif self._is_served(key):
            doubt = "but the public URL serves it"
            way_out = "If that is only a cache's old copy, purge it and check again."
        else:
            return finding
        return replace(
            finding,
            message=f"links to {key}, which is not in the store, {doubt}",
            fixable=False,
            own_remedy=f"{_IF_IT_WORKS} {way_out}",
        )

    def with_namesakes(self, keys: set[str]) -> set[str]:
        """These dead links' keys, and the files that they may mean, which need no second link."""
        return keys.union(*map(self._namesakes, keys))

    def _is_served(self, key: str) -> bool:
        """A server can have it from another disk, or by a rule that rewrites the URL."""
        from wheelmend.store.http import open_url

        if key not in self._served and self._url_to_ask:
            try:
                open_url(f"{self._url_to_ask}/{quote(key)}", self._site.work_dir)
                self._served[key] = True
            except NoMatchError:
                self._served[key] = False
            except WheelmendError as error:  # It would cost its retries for each dead link.
                self._site.reporter.warn(f"Dead links are judged by the store alone. {error.cause}")
                self._url_to_ask = ""
        return self._served.get(key, False)

    @property
    def _most_are_gone(self) -> bool:
        return len(self._gone) > max(1, len(self._there))

    def _namesakes(self, key: str) -> set[str]:
        """The files that the link may mean. One that its pages also list can't be lost."""
        if not self._site.channel_at(key):
            return self._whole_store.get(posixpath.basename(key), set()) - self._beside[key]
        # Each channel and variant has a copy of its own, which says nothing about this one.
        return {
            other
            for other in self._nearby[key] - self._beside[key]
            if key.endswith(f"/{other}") or not self._site.channel_at(other)
        }

    @cached_property
    def _whole_store(self) -> dict[str, set[str]]:
        return _by_name(self._site.primary.listing("", "").files)


def _by_name(keys: Iterable[str]) -> dict[str, set[str]]:
    found: dict[str, set[str]] = {}
    for key in keys:
        found.setdefault(posixpath.basename(key), set()).add(key)
    return found
