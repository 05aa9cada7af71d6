"""Asks the public URL as an installer does: for each page, and for the files that it would take."""

from collections.abc import Iterable
from dataclasses import replace
from urllib.parse import urljoin, urlsplit

from msgspec.structs import replace as changed

from wheelmend.audit.findings import Severity
from wheelmend.errors import NoMatchError, WheelmendError
from wheelmend.index.goal import AsFound
from wheelmend.index.links import escaped_url, installers_url
from wheelmend.index.page import Link, Page, is_page_type
from wheelmend.index.read import Reader
from wheelmend.index.read_stores import StoreReader
from wheelmend.operations.check.findings import Finding
from wheelmend.operations.check.subjects import Subject, Subjects
from wheelmend.store import http
from wheelmend.threads import in_parallel

_OK, _FORBIDDEN, _MISSING = "", "is forbidden (HTTP 403)", "is missing (HTTP 404)"


class Served:
    """Any thread may ask. A host that fails once is not asked again."""

    def __init__(self, reader: Reader) -> None:
        self._reader, self._site = reader, reader.site
        self.silent: dict[str, str] = {}
        """Why, by host."""

    def _ask(self, url: str, method: str) -> tuple[str, str] | None:
        """What is wrong with the status, and the content type. None if there is no answer."""
        host = urlsplit(url).netloc.rpartition("@")[2]
        if not self._site.public_url or host in self.silent:
            return None
        try:
            return _OK, http.headers_of(url, method).get("Content-Type", "")
        except http.ForbiddenError:
            return _FORBIDDEN, ""
        except NoMatchError:
            return _MISSING, ""
        except WheelmendError as error:
            self.silent[host] = error.cause
            return None

    def has_page(self, key: str) -> bool:
        """A server may answer for a page that no store has, by a rule that rewrites the URL."""
        answer = self._ask(installers_url(self._site.public_url, key), "GET")
        return answer is not None and answer[0] == _OK

    def pages(self, project: Subjects, files: list[Subject]) -> list[Finding]:
        """A wrong type that a write can mend goes into the goal of the page's first file."""
        firsts: dict[str, tuple[Page, int]] = {}
        for position, subject in enumerate(files):
            for page in (page for page, _ in subject.links if page.store == self._reader.primary):
                firsts.setdefault(page.key, (page, position))
        urls = {key: installers_url(self._site.public_url, key) for key in firsts}
        distinct = list(dict.fromkeys(urls.values()))
        answers = dict(
            zip(distinct, in_parallel(lambda u: self._ask(u, "GET"), distinct), strict=True)
        )
        findings = []
        for key, (page, position) in firsts.items():
            url, about = urls[key], (key, project.name)
            problem, content_type = answers[url] or (_OK, page.content_type)
            if problem and isinstance(self._reader, StoreReader):
                message = f"{problem}, although the store has {key}"
                findings.append(Finding("page-not-served", Severity.ERROR, url, message, about))
            elif not (problem or is_page_type(content_type)):
                stored = project.project.pages[key][page.store].revision.traits
                if "Metadata" in stored and not is_page_type(stored.get("ContentType", "")):
                    files[position] = _asking(files[position], retyped=key)
                else:
                    message = f"is served as {content_type or 'no type'}, which installers refuse"
                    advice = f"Have the web server send it as {page.content_type}."
                    error = Finding("page-type-wrong", Severity.ERROR, url, message, about)
                    findings.append(replace(error, own_remedy=advice))
        return findings

    def file(self, subject: Subject, held: set[str]) -> tuple[Subject, list[Finding]]:
        """A raw plus that a write can mend goes into the subject's goal."""
        key, findings = subject.location.key, []
        is_known = isinstance(self._reader, StoreReader)
        # One that no store has is a dead link, whatever the URL answers.
        for url, link in self._urls(subject.links).items() if key in held or not is_known else ():
            if not (answer := self._ask(url, "HEAD")) or not answer[0]:
                if answer and link.entry.metadata_hashes and is_known:
                    findings += self._sidecar(subject, url)
            elif (escaped := escaped_url(url)) != url and self._is_served(escaped):
                subject = _asking(subject, escapes=True)
            elif is_known:
                findings.append(_finding(subject, url, answer[0]))
        return subject, findings

    def _is_served(self, url: str) -> bool:
        return (answer := self._ask(url, "HEAD")) is not None and not answer[0]

    def _sidecar(self, subject: Subject, url: str) -> list[Finding]:
        answer = self._ask(f"{url}.metadata", "HEAD")
        is_fault = answer and answer[0] and self._site.primary.head(subject.location.sidecar_key)
        return [_finding(subject, f"{url}.metadata", answer[0])] if answer and is_fault else []

    def _urls(self, links: Iterable[tuple[Page, Link]]) -> dict[str, Link]:
        root = self._site.public_url
        return {
            urljoin(urljoin(installers_url(root, page.key), page.base), link.entry.url): link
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
