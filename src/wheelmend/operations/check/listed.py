"""A reader for a whole channel. It lists the stores once, and asks for no key that is absent."""

from collections.abc import Iterable
from functools import lru_cache

from packaging.utils import canonicalize_name

from wheelmend.index.provenance import ENDING
from wheelmend.index.read_stores import StoreReader
from wheelmend.index.state import Copy, Linked
from wheelmend.operations.check.scope import Scope
from wheelmend.site import manage_v2
from wheelmend.site.channel import Channel
from wheelmend.site.file_name import project_of
from wheelmend.store.base import Document, Listing, Revision, Store
from wheelmend.threads import Once, in_parallel

_FOLDERS_AT_ONCE = 4  # A listing of 100,000 keys takes tens of megabytes.
_SIDECARS_KEPT = 100


class _Listings:
    """Lists the channel's roots at once, and any other folder when a link leads there."""

    def __init__(self, store: Store, scope: Scope) -> None:
        self._store, self._scope, self._projects = store, scope, scope.projects
        self._second_names = tuple(scope.site.second_names)
        self.etags: dict[str, str] = {}
        """By key. Of wheels and sidecars, only the selected projects' are kept."""
        self.stamps: dict[str, tuple[int, float]] = {}
        """The size and time of each of those."""
        self.files: dict[str, set[str]] = {}
        """By project: the keys of its files, and of those that only a sidecar is left of."""
        self.archived: set[str] = set()
        self._trees: list[str] = []
        self._folders: set[str] = set()
        self._once = Once()

        roots = {each.root for each in scope.channel.patterns if not each.has("folder")}
        outer = [r for r in roots if not any(r != other and r.startswith(other) for other in roots)]
        channels = scope.site.channels.values()
        others = {p.root for each in channels for p in each.patterns if not p.has("folder")}
        self._foreign = {
            root for root in others - roots if not any(r.startswith(root) for r in roots)
        }
        for root in outer:
            self._descend(root)
        in_parallel(lambda tree: self._keep(store.listing(tree, "")), self._trees, _FOLDERS_AT_ONCE)
        self._listed_trees = set(self._trees)

    def _descend(self, folder: str) -> None:
        """Goes level by level only where a folder has something to pass over."""
        channel = self._scope.channel
        has_variants = channel.variant_pattern and channel.wheels and folder == channel.wheels.root
        may_narrow = has_variants and self._scope.named_variants
        if not (may_narrow or any(root.startswith(folder) for root in self._foreign)):
            self._trees.append(folder)
            return
        listing = self._store.listing(folder)
        self._keep(listing)
        self._folders.add(folder)
        for group in listing.groups:
            name = group[len(folder) : -1]
            is_variant = channel.variant_pattern and channel.variant_pattern.fullmatch(name)
            is_unwanted = may_narrow and is_variant and not self._scope.has_variant(name)
            if not (is_unwanted or group in self._foreign):
                self._descend(group)

    def _keep(self, listing: Listing) -> None:
        for key, file in listing.files.items():
            if key.startswith(self._second_names):
                continue
            if project := project_of(wheel := key.removesuffix(".metadata").removesuffix(ENDING)):
                if self._projects is not None and project not in self._projects:
                    continue
                self.files.setdefault(project, set()).add(wheel)
            self.etags[key], self.stamps[key] = file.etag, (file.size, listing.times[key])
            if file.is_archived:
                self.archived.add(key.removesuffix(".metadata"))

    def cover(self, keys: Iterable[str]) -> None:
        """Makes sure that `etags` tells the truth about these keys."""

        def is_listed(folder: str) -> bool:
            above = (
                folder[: end + 1] for end in range(-1, len(folder)) if end < 0 or folder[end] == "/"
            )
            return folder in self._folders or not self._listed_trees.isdisjoint(above)

        def list_once(folder: str) -> None:
            self._once(folder, lambda: self._keep(self._store.listing(folder)))
            self._folders.add(folder)

        folders = {key[: key.rfind("/") + 1] for key in keys}
        if unlisted := [each for each in folders if not is_listed(each)]:
            in_parallel(list_once, unlisted, _FOLDERS_AT_ONCE)


class ListedReader(StoreReader):
    """A wheel costs a HEAD, and so does a mirror's copy with another ETag."""

    def __init__(self, scope: Scope, *, is_thorough: bool) -> None:
        """With `is_thorough`, it also asks for the checksum of a mirror's copy with equal bytes."""
        super().__init__(scope.site)
        self._is_thorough = is_thorough
        self.has_skipped_checksums = False
        self._sidecar_with = lru_cache(_SIDECARS_KEPT)(lambda _etag_and_size: Once())
        self._listings = {store.name: _Listings(store, scope) for store in scope.site.stores}
        self._pages: dict[str, dict[str, str]] = {}
        """By project, then by key: the variant. Flat pages are under the empty name."""
        keys = {key for each in self._listings.values() for key in each.etags}
        for key in sorted(key for key in keys if not key.endswith((".whl", ".metadata", ENDING))):
            if (values := scope.channel.page_at(key)) and "folder" not in values:
                project = canonicalize_name(values.get("project", ""))
                self._pages.setdefault(project, {})[key] = values["variant"]

    def all_projects(self, channel: Channel, variants: Iterable[str]) -> set[str]:
        return set(self._pages).union(*(each.files for each in self._listings.values())) - {""}

    def page_keys(
        self, channel: Channel, project: str, variants: Iterable[str], versions: Iterable[str]
    ) -> dict[str, str]:
        return self._pages.get("", {}) | self._pages.get(project, {})

    def get(self, key: str, store: str) -> Document | None:
        self._listings[store].cover([key])
        return self.store(store).get_as_served(key) if key in self._listings[store].etags else None

    def held(self, project: str, linked: Iterable[str]) -> set[str]:
        for listings in self._listings.values():
            listings.cover(linked)
        return set().union(*(each.files.get(project, ()) for each in self._listings.values()))

    def copies(self, key: str, links: Linked) -> dict[str, Copy]:
        if key not in self._listings[self.primary].etags:  # It may have just been published.
            return super().copies(key, links)
        sidecar_key, copies = f"{key}.metadata", dict[str, Copy]()
        by_etag: dict[str, Document | None] = {}
        for store in self.site.stores:
            etags = self._listings[store.name].etags
            if (etag := etags.get(sidecar_key, "")) and not by_etag.get(etag):
                by_etag[etag] = self._sidecar(store, sidecar_key, links)
            first = copies[self.primary].file if copies and not self._is_thorough else None
            if first and first.sha256 and self._is_equal(store.name, key):
                file: Revision | None = first
                self.has_skipped_checksums = True
            else:
                file = store.head_as_served(key) if key in etags else None
            has_record = self.site.has_provenance and key + ENDING in etags
            record = store.get_as_served(key + ENDING) if has_record else None
            copies[store.name] = Copy(file, by_etag.get(etag), record=record)
        return copies

    def _sidecar(self, store: Store, key: str, links: Linked) -> Document | None:
        """The wheels of a build mostly share their METADATA, which is then read only once."""
        listings = self._listings[store.name]
        etag, (size, written) = listings.etags[key], listings.stamps[key]
        is_cold = key.removesuffix(".metadata") in listings.archived
        if self._is_thorough or is_cold or not store.features.parts:
            return store.get_as_served(key)
        alike = self._sidecar_with((etag, size))(None, lambda: store.get_as_served(key))
        if not (alike and alike.revision.etag == etag):
            return store.get_as_served(key)
        if alike.revision.key == key:
            return alike
        revision: Revision | None = Revision(key, size, etag)
        if manage_v2.needs_native_checksums(self.site):  # A listing does not tell of those.
            announcing = (page.data for page, link in links if link.entry.metadata_hashes)
            if any(manage_v2.has_read_checksum(each, written) for each in announcing):
                revision = Revision(key, size, etag, native_sha256=True)
            else:
                revision = store.head_as_served(key)
        return Document(alike.data, revision) if revision else None

    def _is_equal(self, mirror: str, key: str) -> bool:
        ours, theirs = self._listings[self.primary], self._listings[mirror]
        is_same_tag = ours.etags[key] and ours.etags[key] == theirs.etags.get(key)
        is_same = bool(is_same_tag) and ours.stamps[key][0] == theirs.stamps[key][0]
        return is_same and key not in theirs.archived

    def is_cold(self, key: str) -> bool:
        """Whether it or its sidecar is in an archive's class, which changes no ETag and no time."""
        return any(key in each.archived for each in self._listings.values())

    def stamp(self, key: str) -> tuple[int, float] | None:
        """The file's size and time on the primary, if it was listed."""
        return self._listings[self.primary].stamps.get(key)

    def etags(self, keys: tuple[str, ...]) -> list[str | None]:
        """Of each key in each store. None where it is absent."""
        for listings in self._listings.values():
            listings.cover(keys)
        return [each.etags.get(key) for each in self._listings.values() for key in keys]

    def identity(self, key: str) -> list[object] | None:
        """What changes whenever the file or its sidecar does, in any store. None if it is gone."""
        if key not in self._listings[self.primary].etags:
            return None
        found: list[object] = []
        for name, its in self._listings.items():
            for each in (key, f"{key}.metadata", *[key + ENDING] * self.site.has_provenance):
                if each in its.etags:
                    found += its.etags[each], its.stamps[each]
                else:
                    is_borrowed = name != self.primary and self.stamp(each)
                    found.append(is_borrowed and self._reads_through(name, each))
        return found

    def _reads_through(self, mirror: str, key: str) -> bool:
        return self._once(("reads through", mirror), lambda: self.store(mirror).reads_through(key))
