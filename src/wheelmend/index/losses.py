"""What another program's page has that a generated one will not."""

import json
from html.parser import HTMLParser

from wheelmend.index.json_page import JsonPage
from wheelmend.index.page import Page
from wheelmend.index.want_form import is_kept

_KEPT = {
    *("href", "requires-python", "core-metadata", "dist-info-metadata", "yanked", "provenance"),
    *("upload-time", "gpg-sig", "filename", "url", "hashes", "size", "name", "files", "projects"),
    *("versions", "meta", "api-version"),
}
_PLAIN_TAGS = {"html", "head", "body", "title", "h1", "ul", "li", "br", "p", "div", "a", "base"}
_PLAIN_METAS = (None, "pypi:repository-version", "generator", "viewport")
_LONGEST = 60


class _Markup(HTMLParser):
    def __init__(self) -> None:
        super().__init__()
        self.lost: list[str] = []
        self.texts: list[str] = []
        self._inside = ""

    def handle_starttag(self, tag: str, attrs: list[tuple[str, str | None]]) -> None:
        self._inside = tag
        if tag == "a":
            names = (name for name, _ in attrs if name.removeprefix("data-") not in _KEPT)
            self.lost += (f"the attribute {name}" for name in names)
        elif tag == "meta":
            name = dict(attrs).get("name")
            self.lost += [f"the meta tag {name}"] * (name not in _PLAIN_METAS)
        elif tag not in _PLAIN_TAGS:
            self.lost.append(f"<{tag}>")

    def handle_endtag(self, tag: str) -> None:
        self._inside = ""

    def handle_data(self, data: str) -> None:
        if data.strip() and self._inside not in ("a", "title", "h1", "script", "style"):
            self.texts.append(" ".join(data.split()))


def losses_of(page: Page) -> list[str]:
    """In words, each kind once."""
    if isinstance(page, JsonPage):
        document = json.loads(page.data)
        listed = document.get("files") or document.get("projects") or ()
        tables = (
            each for each in (document, document.get("meta"), *listed) if isinstance(each, dict)
        )
        lost = [f"the key {k}" for t in tables for k in t if k.removeprefix("data-") not in _KEPT]
    else:
        markup = _Markup()
        markup.feed(page.data.decode(errors="replace"))
        lost = markup.lost + [f"text, such as {text[:_LONGEST]!r}" for text in markup.texts[:1]]
    links = filter(None, map(page.link_at, page.positions()))
    lost += (f"the link to {k.entry.url.partition('?')[0]}" for k in links if not is_kept(page, k))
    return list(dict.fromkeys(each[: 2 * _LONGEST] for each in lost))
