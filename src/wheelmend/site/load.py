"""Finds the site file, reads it, and applies the store flags to it."""

import os
import re
from dataclasses import replace
from pathlib import Path
from urllib.parse import unquote, urlsplit

import msgspec

from wheelmend.decoding import Texts, decode_table, parse_toml, read_toml_file
from wheelmend.disk import user_path
from wheelmend.errors import UsageError
from wheelmend.progress import SILENT, Reporter
from wheelmend.site.channel import Channel
from wheelmend.site.flags import OneStoresFlags, StoreFlags
from wheelmend.site.patterns import is_plain_key
from wheelmend.site.site import Site, StoreSettings
from wheelmend.site.tables import SiteFile, StoreTable, host_of, public_url_as_typed
from wheelmend.store.address import Address, BucketAddress, FolderAddress
from wheelmend.wheel.limits import MIB

BUILTIN = Path(__file__).with_name("pytorch.toml")
USUAL_NAME = Path("wheelmend.toml")
MANUAL = "docs/sites.md"
MAX_SITE_FILE = MIB
_VAULT = "wheelmend"


def site_file_here() -> Path | None:
    """`./wheelmend.toml`, unless it has no stores: then it may be someone's recipe."""
    if not USUAL_NAME.is_file():
        return None
    with USUAL_NAME.open("rb") as file:
        start = file.read(MAX_SITE_FILE).replace(b"\0", b"")
    # By the text, so that a site file with a slip is refused, and is never passed over.
    has_stores = re.search(rb"(?im)^\W*(stores?\W*\]|stores\W*=|channels\W*\.)", start)
    return USUAL_NAME if has_stores else None


def load_site(
    path: Path | None,
    flags: StoreFlags = StoreFlags(),  # noqa: B008 - it is frozen
    work_dir: Path | None = None,
    reporter: Reporter = SILENT,
) -> Site:
    """The site of that file, or the built-in one. It connects to nothing."""
    origin = str(path or BUILTIN.name)
    text = read_toml_file(path or BUILTIN, origin, MAX_SITE_FILE)
    file = decode_table(SiteFile, parse_toml(text, origin), origin, MANUAL)
    public_url = public_url_as_typed(file.public_url)
    flags = flags if path else flags.for_builtin_site()

    reader = _StoreReader(path, flags.public_url or public_url)
    settings = [reader.settings(*each) for each in _with_flags(file.stores, flags, origin)]
    if str(settings[0].address) != str(reader.settings(file.stores[0], OneStoresFlags()).address):
        public_url = ""  # It serves the store that --bucket has replaced.
    variants = re.compile(file.variant_pattern) if file.variant_pattern else None
    channels = {
        name: Channel(name, table, table.page_patterns, table.wheel_pattern, variants)
        for typed, table in file.channels.items()
        if (name := typed.strip().lower())
    }
    _require_sound(settings, list(channels.values()), origin)
    _require_cdn_hosts(file, flags, origin)
    file = msgspec.structs.replace(file, public_url=public_url)
    return Site(file, path, channels, tuple(settings), flags, work_dir, reporter)


def _with_flags(
    stores: tuple[StoreTable, ...], flags: StoreFlags, origin: str
) -> list[tuple[StoreTable, OneStoresFlags]]:
    """The mirror's flags apply to the first mirror of its vendor, or else to the first mirror."""
    mirrors = sorted(stores[1:], key=lambda store: store.kind != "r2")
    if not mirrors and flags.of_mirror().any_given:
        raise UsageError(
            f"{origin} has no mirror for the --r2-* flags, or their variables, to apply to.",
            "Leave them out, or add a second [[stores]] table.",
        )
    others = (
        (store, flags.of_mirror() if store is mirrors[0] else OneStoresFlags())
        for store in stores[1:]
    )
    return [(stores[0], flags.of_primary()), *others]


class _StoreReader:
    def __init__(self, path: Path | None, public_url: str) -> None:
        self._path, self._public_url = path, public_url

    def settings(self, table: StoreTable, flags: OneStoresFlags) -> StoreSettings:
        address = flags.store(self._address(table, "url", flags))
        if table.backups.strip():
            vault = self._address(table, "backups", flags)
        elif isinstance(address, BucketAddress):
            vault = replace(address, prefix=f"{address.prefix}{_VAULT}/")
        else:
            vault = replace(address, path=self._beside(address.path))
            vault = replace(vault, setting=self._setting(table, "backups", flags))
        hosts = Texts(host.strip() for host in table.hosts)
        return StoreSettings(address, flags.vault(vault), hosts, table.optional)

    def _setting(self, table: StoreTable, key: str, flags: OneStoresFlags) -> str:
        if self._path is None:
            return f"{flags.start}bucket"
        return f'"{key}" of the store {table.name} in {self._path}'

    def _beside(self, folder: Path) -> Path:
        """With a public URL of /pypi, the folder above `pypi` is served too."""
        for name in reversed(unquote(urlsplit(self._public_url).path).split("/")[1:]):
            if name != folder.name:
                break
            folder = folder.parent
        return folder.parent / f".{folder.name}.{_VAULT}"

    def _address(self, table: StoreTable, key: str, flags: OneStoresFlags) -> Address:
        text, name = getattr(table, key).strip(), table.name.strip().lower()
        setting = self._setting(table, key, flags)
        scheme, is_url, rest = text.partition("://")
        if not is_url or scheme.lower() == "file":
            folder = user_path(unquote(rest) if is_url else text)
            start = self._path.parent if self._path else Path()
            return FolderAddress(name, Path(os.path.realpath(start / folder)), setting)
        if scheme.lower() not in ("s3", "r2") or "@" in rest or not is_plain_key(rest):
            raise UsageError(
                f"The {setting} is neither s3://BUCKET/PREFIX nor a folder.",
                'Correct it. The address that users fetch from goes in "public-url", and that of '
                'an S3 server in "endpoint".',
            )
        bucket, _, prefix = f"{rest.rstrip('/')}/".partition("/")
        return BucketAddress(
            name,
            bucket,
            prefix,
            setting,
            "r2" if scheme.lower() == "r2" else table.kind,
            table.credentials.strip().upper().rstrip("_"),
            table.endpoint.strip(),
            table.region.strip(),
            table.public_read,
        )


def _require_sound(stores: list[StoreSettings], channels: list[Channel], origin: str) -> None:
    folders = [each.address.path for each in stores if isinstance(each.address, FolderAddress)]
    for index, store in enumerate(stores):
        address, vault = store.address, store.vault
        if type(address) is not type(vault):
            raise UsageError(
                f"{origin}: the store {store.name} and its backups are not of one kind.",
                "Keep a bucket's backups in a bucket on the same server, and a folder's backups "
                "in a folder.",
            )
        if twin := next((o for o in stores[:index] if _is_same(o.address, address)), None):
            raise UsageError(
                f"The stores {twin.name} and {store.name} are both {address}.",
                f"Check {address.setting}.",
            )
        if isinstance(vault, FolderAddress) and any(map(vault.path.is_relative_to, folders)):
            raise UsageError(
                f"The backups of the store {store.name} would be served: {vault} lies in a store.",
                f"Set {vault.setting} to a folder outside it.",
            )
        if isinstance(vault, BucketAddress):
            for root in (root for channel in channels for root in channel.roots if root):
                if str(vault).startswith(f"{address}/{root}".rstrip("/")):
                    raise UsageError(
                        f"The backups of the store {store.name} would lie in {vault}, where an "
                        f"indexer that scans {root} would find them.",
                        'Choose another --backup-prefix, or "backups" in the site file.',
                    )
    pages = (page.text for channel in channels for page in channel.pages)
    if folders and (page := next((page for page in pages if page.endswith("/")), None)):
        raise UsageError(
            f'{origin}: the page "{page}" ends in a slash, which no file in a folder does.',
            f'Write "{page}index.html".',
        )


def _require_cdn_hosts(file: SiteFile, flags: StoreFlags, origin: str) -> None:
    """A CDN that serves none of the site's hosts would silently never be purged."""
    public = list(filter(None, (public_url_as_typed(file.public_url), flags.public_url)))
    known = {host_of(host) for host in (*public, *(h for s in file.stores for h in s.hosts))}
    for cdn in file.cdns:
        unknown = [host for host in map(host_of, cdn.hosts) if host not in known]
        if unknown or not (cdn.hosts or public):
            raise UsageError(
                f"{origin}: the CDN {cdn.id.strip()} serves "
                + (f"{unknown[0]}, which is no host of the site." if unknown else "no host."),
                'Each of the CDN\'s "hosts" must be the host of "public-url", or among the '
                '"hosts" of a store.',
            )


def _is_same(one: Address, other: Address) -> bool:
    return replace(one, name="", setting="") == replace(other, name="", setting="")
