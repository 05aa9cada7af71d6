"""The site file's keys. Their docstrings are shown to users, in the schema."""

import re
from typing import Literal
from urllib.parse import urlsplit

from wheelmend.decoding import SomeOrAll, Table, Texts
from wheelmend.site.patterns import KeyPattern
from wheelmend.spelling import suggest

FORMAT = 1
_NAME = re.compile(r"[a-z0-9][a-z0-9._-]*", re.ASCII | re.IGNORECASE)
_HOST = r"([\w-]+(\.[\w-]+)*|\[[\da-f:]+\])(:\d{1,5})?(/[^\s?#]*)?"


def public_url_as_typed(text: str) -> str:
    """Normalizes a public URL, and gives "" for `none`. Raises ValueError if it is no URL."""
    url = "" if text.strip().lower() == "none" else text.strip()
    if url and not re.fullmatch(rf"https?://{_HOST}", url, re.IGNORECASE):
        raise ValueError(
            "the public URL must be the address that serves the primary store, such as "
            "https://wheels.example.org/pypi, with no password and no query"
        )
    return url.rstrip("/")


def as_url(host: str) -> str:
    """One of `hosts`, or a public URL, as installers ask for it. It is HTTPS unless it says."""
    url = urlsplit(host.strip() if "://" in host else f"https://{host.strip()}")
    netloc = url.netloc.lower().removesuffix(":443" if url.scheme == "https" else ":80")
    return f"{url.scheme}://{netloc}{url.path.rstrip('/')}"


def host_of(host_or_url: str) -> str:
    """The host alone, with any unusual port."""
    return urlsplit(as_url(host_or_url)).netloc


def _require_names(names: list[str], what: str) -> None:
    for name in names:
        if not _NAME.fullmatch(name.strip()):
            raise ValueError(f"the {what} name {name!r} must be letters, digits and hyphens")
        if sum(name.strip().lower() == other.strip().lower() for other in names) > 1:
            raise ValueError(f"two {what}s are named {name!r}")


def _require_connection(credentials: str, example: str, endpoint: str, hosts: Texts) -> None:
    if not re.fullmatch(r"([A-Za-z]\w{0,15})?", credentials.strip(), re.ASCII):
        raise ValueError(
            '"credentials" must be the short word that its variables start with, such as '
            f'"{example}". A secret never goes in this file'
        )
    if not re.fullmatch(rf"(https?://{_HOST})?", endpoint.strip(), re.IGNORECASE):
        raise ValueError('"endpoint" must be a URL with no password, such as https://HOST')
    for host in hosts:
        if not re.fullmatch(rf"(https?://)?{_HOST}", host.strip(), re.IGNORECASE):
            raise ValueError('each of "hosts" must be one host, such as "cdn.example.org"')


class StoreTable(Table):
    """A place that holds the site's files."""

    name: str
    """What reports and run records call the store."""
    url: str
    """`s3://BUCKET/PREFIX`, or a folder. A relative path starts at this file."""
    kind: Literal["s3", "r2"] = "s3"
    """A bucket's vendor. `s3` also stands for MinIO and other servers that speak its protocol."""
    credentials: str = ""
    """With `R2`, the keys are in R2_ACCESS_KEY_ID and its kin. boto3's own if left out."""
    endpoint: str = ""
    """The URL of a bucket's server, where that is not AWS."""
    region: str = ""
    """A bucket's region, where the credentials do not give it."""
    hosts: Texts = Texts()
    """Links to these hosts lead to this store. Each may have a path: `cdn.example.org/wheels`."""
    backups: str = ""
    """Where backups and run records go, in the same form as `url`."""
    public_read: bool = False
    """Whether a new file is public-read when it has no neighbour to take its ACL from."""
    optional: bool = False
    """Whether this mirror may be skipped, with a warning, when none of its variables is set."""

    def __post_init__(self) -> None:
        if not self.url.strip():
            raise ValueError('"url" is empty')
        _require_connection(self.credentials, "R2", self.endpoint, self.hosts)


class CdnTable(Table):
    """A cache in front of the site, from which wheelmend purges what it writes."""

    kind: Literal["cloudfront", "cloudflare"]
    """The service."""
    id: str
    """CloudFront's distribution id, or Cloudflare's zone id."""
    hosts: Texts = Texts()
    """The hosts of the site that it serves. The public URL's if left out."""
    credentials: str = ""
    """For Cloudflare: with `CF`, the token is in CF_API_TOKEN. `CLOUDFLARE` if left out."""
    endpoint: str = ""
    """The URL of the service's API, where that is not the usual one."""

    def __post_init__(self) -> None:
        if not re.fullmatch(r"[A-Za-z0-9]{1,32}", self.id.strip()):
            raise ValueError(
                '"id" must be the bare id of the distribution or the zone, not its ARN or its host'
            )
        if self.kind == "cloudfront" and self.credentials.strip():
            raise ValueError('CloudFront is purged with the AWS credentials: remove "credentials"')
        _require_connection(self.credentials, "CF", self.endpoint, self.hosts)


class ChannelTable(Table):
    """One index on the site, such as the nightly or the stable one."""

    pages: Texts
    """The keys of a project's pages, with {project}, {variant}, {version} and {folder}."""
    wheels: str | None = None
    """The folder that wheels lie in, with {variant}, {project} and {version}."""
    immutable: bool = False
    """Whether overwriting a wheel needs --overwrite-release."""
    generate: bool = False
    """Whether wheelmend writes the whole pages. It implies `hashes` and `sidecars`."""
    hashes: bool | None = None
    """Whether every link has a hash. If left out, a new link is like the one beside it."""
    sidecars: bool = False
    """Whether every wheel gets a `.metadata` file. One that exists is always kept right."""
    provenance: bool | None = None
    """Whether each wheel that a run changes gets a public record, FILE.wheelmend."""
    top_level_everywhere: bool = False
    """Whether a wheel of the top level is also listed on the pages of every variant."""
    links_from_root: bool = False
    """Whether the links on a new page start with a slash. Otherwise they start at the page."""
    cache_control: str = ""
    """The Cache-Control header of a new page."""
    promotes_to: str = ""
    """The channel that this one's wheels are promoted to."""
    self_contained: SomeOrAll = SomeOrAll()
    """The projects that must install from this index alone, with no help from PyPI, or true."""

    def __post_init__(self) -> None:
        if not self.page_patterns or not all(each.text for each in self.page_patterns):
            raise ValueError('"pages" must name a page, such as "simple/{project}/index.html"')
        if all(each.has("folder") for each in self.page_patterns) and self.wheel_pattern is None:
            raise ValueError('wheels can\'t be found by a page with {folder}: add "wheels"')
        if self.generate and self.wheels is None:
            raise ValueError('"generate" needs to know where the files lie: add "wheels"')
        if self.generate and self.hashes is False:
            raise ValueError('"generate" gives every link a hash: take "hashes" out')
        self.wheel_pattern  # noqa: B018 - it raises for a wrong pattern

    @property
    def page_patterns(self) -> tuple[KeyPattern, ...]:
        allowed = ("project", "variant", "version", "folder")
        return tuple(KeyPattern.as_typed(page, allowed) for page in self.pages)

    @property
    def wheel_pattern(self) -> KeyPattern | None:
        if self.wheels is None:
            return None
        folder = f"{self.wheels.strip().rstrip('/')}/"
        return KeyPattern.as_typed(folder, ("variant", "project", "version"))


class Defaults(Table):
    """What a command works on where its flags are silent."""

    package: str = ""
    """The project."""
    version: str = ""
    """Its version."""
    channel: str = ""
    """The channel. A site with only one needs none."""
    variants: Texts = Texts()
    """The variants, of which any may be missing. All if left out."""
    recipes: Texts = Texts()
    """Built-in recipes, or files. A relative path starts at this file."""


class SiteFile(Table):
    """A static package index: its stores and its channels."""

    stores: tuple[StoreTable, ...]
    """The first is the primary. Any others mirror it."""
    channels: dict[str, ChannelTable]
    """By the name that --channel takes."""
    format: int = FORMAT
    """The version of the site file's format."""
    public_url: str = ""
    """The address at which users reach the primary store's files. It may have a path."""
    variant_pattern: str = ""
    """A regular expression for how the name of a variant, and its wheels' local label, starts."""
    indexer: Literal["manage_v2"] | None = None
    """The program that regenerates the pages, if the workflows are to wait for it and run it."""
    cdns: tuple[CdnTable, ...] = ()
    """The caches to purge. For a host that none of them serves, the URLs are listed instead."""
    erases_yanks: bool = False
    """Whether the pages are regenerated without their yanks. `withdraw` then needs --remove."""
    defaults: Defaults = Defaults()
    """What a command works on where its flags are silent."""

    def __post_init__(self) -> None:
        if self.format != FORMAT:
            raise ValueError(f'"format" is {self.format}, but this wheelmend reads {FORMAT}')
        if not (self.stores and self.channels):
            raise ValueError("a site needs at least one [[stores]] and one [channels.NAME] table")
        _require_names([store.name for store in self.stores], "store")
        _require_names(list(self.channels), "channel")
        public_url_as_typed(self.public_url)
        try:
            re.compile(self.variant_pattern)
        except re.error as error:
            raise ValueError(f'"variant-pattern" is no regular expression: {error}') from None
        known = [name.strip().lower() for name in self.channels]
        named = [("channel", self.defaults.channel)]
        named += [("promotes-to", each.promotes_to) for each in self.channels.values()]
        for key, name in named:
            if name and name.strip().lower() not in known:
                advice = suggest(name, known).rstrip(".")
                raise ValueError(f'"{key}" is {name!r}, which is no channel. {advice}')
