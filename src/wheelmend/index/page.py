"""Reads a PEP 503 page, and changes single links in it without touching any other byte."""

import html
import re
from dataclasses import dataclass
from urllib.parse import quote, unquote, urljoin, urlsplit

# Bounded and possessive, so that a page of unclosed quotes costs linear time.
_ANCHOR = re.compile(r"""<a\s(?:"[^"]{0,2000}+"|'[^']{0,2000}+'|[^<>"']++){0,40}+>""", re.I)
_ATTRIBUTE = re.compile(r"""\s([\w-]++)\s*+=\s*+(?:"([^"]*+)"|'([^']*+)'|([^\s>]++))""")
_REST_OF_LINK = re.compile(r"[^<]*+</a>(?:<br ?/?>)?", re.I)
_METADATA_ATTRIBUTES = ("data-dist-info-metadata", "data-core-metadata")


@dataclass(frozen=True)
class Link:
    url: str
    """As written, without its fragment."""
    key: str
    sha256: str | None
    metadata_sha256: tuple[str | None, ...]
    """One for each metadata attribute that the link has; None where it names no hash."""
    span: tuple[int, int]

    @property
    def host(self) -> str:
        return urlsplit(self.url).netloc


def _attributes(tag: str) -> dict[str, re.Match[str]]:
    return {match[1].lower(): match for match in _ATTRIBUTE.finditer(tag)}


def _value_span(attribute: re.Match[str]) -> tuple[int, int]:
    return attribute.span(attribute.lastindex or 0)


def _value(attribute: re.Match[str]) -> str:
    return html.unescape(attribute[attribute.lastindex or 0])


def _sha256(text: str) -> str | None:
    return text.removeprefix("sha256=").lower() if text.startswith("sha256=") else None


def _tag_with(tag: str, sha256: str | None, metadata_sha256: str | None) -> str:
    if sha256:
        start, stop = _value_span(_attributes(tag)["href"])
        url = re.split(r"(?<!&)#", tag[start:stop])[0]  # `&#43;` starts no fragment.
        tag = f"{tag[:start]}{url}#sha256={sha256}{tag[stop:]}"
    present = [name for name in _METADATA_ATTRIBUTES if name in _attributes(tag)]
    if metadata_sha256 and not present:
        after = _attributes(tag)["href"].end()
        added = "".join(f' {name}="sha256={metadata_sha256}"' for name in _METADATA_ATTRIBUTES)
        return tag[:after] + added + tag[after:]
    for name in present:
        attribute = _attributes(tag)[name]
        start, stop = _value_span(attribute) if metadata_sha256 else attribute.span()
        tag = tag[:start] + (f"sha256={metadata_sha256}" if metadata_sha256 else "") + tag[stop:]
    return tag


class Page:
    def __init__(self, key: str, data: bytes) -> None:
        self.key = key
        # Latin-1 maps every byte to itself, so what is not edited stays as it is.
        self._text = data.decode("latin-1")
        self._changes: list[tuple[int, int, str]] = []
        self.links = [link for tag in _ANCHOR.finditer(self._text) if (link := self._link(tag))]

    @classmethod
    def empty(cls, key: str, project: str) -> "Page":
        title = f"    <h1>Links for {project}</h1>\n"
        return cls(key, f"<!DOCTYPE html>\n<html>\n  <body>\n{title}  </body>\n</html>\n".encode())

    def unchanged(self) -> "Page":
        return Page(self.key, self._text.encode("latin-1"))

    def _link(self, tag: re.Match[str]) -> Link | None:
        attributes = _attributes(tag[0])
        if "href" not in attributes:
            return None
        try:
            url, _, fragment = _value(attributes["href"]).strip().partition("#")
            metadata = [_value(attributes[n]) for n in _METADATA_ATTRIBUTES if n in attributes]
            key = unquote(urlsplit(urljoin(f"/{self.key}", url)).path).lstrip("/")
        except ValueError:
            return None
        return Link(url, key, _sha256(fragment), tuple(map(_sha256, metadata)), tag.span())

    def links_to(self, key: str) -> list[Link]:
        return [link for link in self.links if link.key == key]

    def update(self, link: Link, sha256: str | None, metadata_sha256: str | None) -> None:
        """A `sha256` of None leaves the fragment; a `metadata_sha256` of None drops the hashes."""
        start, stop = link.span
        self._changes.append(
            (start, stop, _tag_with(self._text[start:stop], sha256, metadata_sha256))
        )

    def url_for(self, key: str) -> str:
        """How this page would link to a key: from the same host as its other wheels."""
        sibling = next((link for link in self.links if link.key.endswith(".whl")), None)
        host = (
            f"{urlsplit(sibling.url).scheme}://{sibling.host}" if sibling and sibling.host else ""
        )
        return f"{host}/{quote(key)}"

    def add(self, key: str, sha256: str | None, metadata_sha256: str | None) -> None:
        url = html.escape(self.url_for(key))
        tag = _tag_with(f'<a href="{url}">', sha256, metadata_sha256)
        following = (link.span[0] for link in self.links if quote(link.key) > quote(key))
        body_end = re.search(r"</body>|\Z", self._text, re.I)
        assert body_end is not None
        position = self._line_start(next(following, body_end.start()))
        newline = "\r\n" if "\r\n" in self._text else "\n"
        text = html.escape(key.rpartition("/")[2])
        self._changes.append((position, position, f"    {tag}{text}</a><br/>{newline}"))

    def remove(self, link: Link) -> None:
        start, stop = link.span
        if rest := _REST_OF_LINK.match(self._text, stop):
            stop = rest.end()
        if line_end := re.compile(r"\r?\n").match(self._text, stop):
            start, stop = self._line_start(start), line_end.end()
        self._changes.append((start, stop, ""))

    def _line_start(self, position: int) -> int:
        """The start of the line, if only indentation comes before `position`."""
        start = self._text.rfind("\n", 0, position) + 1
        return position if self._text[start:position].strip() else start

    def render(self) -> bytes:
        pieces, position = [], 0
        for start, stop, text in sorted(self._changes):
            pieces += [self._text[position:start], text]
            position = max(position, stop)
        return "".join([*pieces, self._text[position:]]).encode("latin-1")
