"""Asks the public URL as an installer does: for each page, and for the files that it would take."""

from collections.abc import Callable, Iterable
from dataclasses import replace
from typing import TypeVar
from urllib.parse import urlsplit

from msgspec.structs import replace as changed

from wheelmend.audit.findings import Severity
from wheelmend.errors import NoMatchError, WheelmendError
from wheelmend.index.goal import AsFound
from wheelmend.index.links import escaped_url, installers_url
from wheelmend.index.page import Link, Page, is_served_right
from wheelmend.index.read import Reader
from wheelmend.index.read_stores import StoreReader
from wheelmend.operations.check.findings import Finding
from wheelmend.operations.check.subjects import Subject, Subjects
from wheelmend.store import http
from wheelmend.threads import in_parallel

T = TypeVar("T")
_OK, _FORBIDDEN, _MISSING = "", "is forbidden (HTTP 403)", "is missing (HTTP 404)"


class Served:
    """Any thread may ask. A host that fails once is not asked again."""

    def __init__(self, reader: Reader) -> None:
        self._reader, self._site = reader, reader.site
        self.silent: dict[str, str] = {}
        """Why, by host."""

    def _ask(self, url: str, ask: Callable[[str], T]) -> tuple[str, T | None] | None:
        """What is wrong with the status, or else the answer. None if the host gives none."""
        host = urlsplit(url).netloc.rpartition("@")[2]
        if not self._site.public_url or host in self.silent:
            return None
        try:
            return _OK, ask(url)
        except http.ForbiddenError:
            return _FORBIDDEN, None
        except NoMatchError:
            return _MISSING, None
        except WheelmendError as error:
            self.silent[host] = error.cause
            return None

    def _status(self, url: str) -> str | None:
        answer = self._ask(url, http.require_served)
        return answer[0] if answer else None

    def has_page(self, key: str) -> bool:
        """A server may answer for a page that no store has, by a rule that rewrites the URL."""
        answer = self._ask(installers_url(self._site.public_url, key), http.start_of_page)
        return answer is not None and answer[0] == _OK

    def pages(self, project: Subjects, files: list[Subject]) -> list[Finding]:
        """A wrong type that a write can mend goes into the goal of the page's first file."""
        firsts: dict[str, tuple[Page, int]] = {}
        for position, subject in enumerate(files):
            for page in (page for page, _ in subject.links if page.store == self._reader.primary):
                firsts.setdefault(page.key, (page, position))
        urls = {key: installers_url(self._site.public_url, key) for key in firsts}
        distinct = list(dict.fromkeys(urls.values()))
        asked = in_parallel(lambda url: self._ask(url, http.start_of_page), distinct)
        answers = dict(zip(distinct, asked, strict=True))
        findings = []
        for key, (page, position) in firsts.items():
            url, about = urls[key], (key, project.name)
            problem, served = answers[url] or (_OK, None)
            if problem and isinstance(self._reader, StoreReader):
                message = f"{problem}, although the store has {key}"
                findings.append(Finding("page-not-served", Severity.ERROR, url, message, about))
            elif served and not is_served_right(content_type := served.content_type, served.data):
                stored = project.project.pages[key][page.store].revision.traits
                if "Metadata" in stored and not page.may_have_type(stored.get("ContentType", "")):
                    files[position] = _asking(files[position], retyped=key)
                else:
                    message = f"is served as {content_type or 'no type'}, which installers refuse"
                    advice = f"Have the web server send it as {page.content_type}."
                    error = Finding("page-type-wrong", Severity.ERROR, url, message, about)
                    findings.append(replace(error, own_remedy=advice))
        return findings

    def files(
        self, files: list[Subject], current: set[str], held: set[str]
    ) -> tuple[list[Subject], dict[str, list[Finding]]]:
        """Asks for the current files, and for one with a raw plus, which stands for all of those.

        Returns the files, with any escapes that they need in their goals, and the findings by key.
        """
        raw = [f for f in files if any(escaped_url(k.entry.url) != k.entry.url for _, k in f.links)]
        raw_keys = {each.location.key for each in raw}
        keys = current.union([each.location.key for each in raw if each.location.key in held][:1])
        asked = [each for each in files if each.location.key in keys]
        answers = in_parallel(lambda each: self._file(each, held), asked)
        if any(needs_escapes for needs_escapes, _ in answers):
            files = [_asking(f, escapes=True) if f.location.key in raw_keys else f for f in files]
        return files, {f.location.key: found for f, (_, found) in zip(asked, answers, strict=True)}

    def _file(self, subject: Subject, held: set[str]) -> tuple[bool, list[Finding]]:
        key, needs_escapes, findings = subject.location.key, False, []
        is_known = isinstance(self._reader, StoreReader)
        # One that no store has is a dead link, whatever the URL answers.
        for url, link in self._urls(subject.links).items() if key in held or not is_known else ():
            if not (problem := self._status(url)):
                if problem == _OK and link.entry.metadata_hashes and is_known:
                    findings += self._sidecar(subject, url)
            elif (escaped := escaped_url(url)) != url and self._status(escaped) == _OK:
                needs_escapes = True
            elif is_known:
                findings.append(_finding(subject, url, problem))
        return needs_escapes, findings

    def _sidecar(self, subject: Subject, url: str) -> list[Finding]:
        problem = self._status(f"{url}.metadata")
        is_fault = problem and self._site.primary.head(subject.location.sidecar_key)
        return [_finding(subject, f"{url}.metadata", problem)] if problem and is_fault else []

    def _urls(self, links: Iterable[tuple[Page, Link]]) -> dict[str, Link]:
        root = self._site.public_url
        return {
            page.url_of(link, installers_url(root, page.key)): link
            for page, link in links
            if root and page.store == self._reader.primary
        }


def _finding(subject: Subject, url: str, problem: str) -> Finding:
    check = "file-forbidden" if problem == _FORBIDDEN else "file-not-served"
    about = (subject.location.key, subject.location.file.project)
    message = f"{problem}, although a store has it"
    return Finding(check, Severity.ERROR, http.shown(url), message, about)


def _asking(subject: Subject, *, escapes: bool = False, retyped: str = "") -> Subject:
    links = subject.goal.links
    assert isinstance(links, AsFound)
    pages = (*links.retyped, *filter(None, [retyped]))
    links = changed(links, escapes=links.escapes or escapes, retyped=pages)
    return replace(subject, goal=replace(subject.goal, links=links))
