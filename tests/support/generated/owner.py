"""The owner's own uploader and page generator, which know nothing of wheelmend."""

import gzip
import io
import posixpath
import tarfile
from dataclasses import replace
from itertools import product
from urllib.parse import quote

from tests.support.generated.crawler import version_of
from tests.support.generated.pages import TYPES, Link, links_on, list_page, project_page
from tests.support.generated.site import NEIGHBOUR, NEWCOMER, PROJECT
from tests.support.release import metadata_of
from tests.support.wheels import PLATFORM, sha256, wheel_bytes

MODULE = "demo.py"


def built(filename, text):
    """A file whose module has this text, and two lines for recipes to fix."""
    text += "a = 0\nb = 0\n"
    if filename.endswith(".whl"):
        tags = filename.replace("-cu130.whl", ".whl")  # A variant label is not a tag.
        return wheel_bytes(tags, {MODULE: text}, metadata="Requires-Python: >=3.8\n")
    if filename.endswith(".json"):
        return b'{"variants": {"cu130": {}}}'
    with tarfile.open(fileobj=(buffer := io.BytesIO()), mode="w") as archive:
        member = tarfile.TarInfo(f"{filename.removesuffix('.tar.gz')}/{MODULE}")
        member.size = len(text)
        archive.addfile(member, io.BytesIO(text.encode()))
    return gzip.compress(buffer.getvalue(), mtime=0)


class Owner:
    def __init__(self, site):
        self._site, self._layout, self._builds = site, site.layout, 0

    def set_up(self):
        layout = self._layout
        for version in ("1.0", "1.1"):
            self.upload(version, also_released=bool(layout.released) and version == "1.0")
        if layout.neighbour:
            self.upload("1.0", NEIGHBOUR, also_released=bool(layout.released))
        for store in self._site.stores if layout.alias else ():
            store.symlink("test/latest", "test/cu130")

    def filenames(self, project, version, variant):
        layout = self._layout
        distribution = layout.distribution if project == PROJECT else project
        padded, label = version.replace(".", ".0"), f"+{variant}" * (layout.variants == "labelled")
        usual, other = (padded, version) if layout.padded else (version, padded)
        twins = {
            "plain": f"{usual}{label}-py3-none-win_amd64.whl",
            "respelled": f"{other}{label}-py3-none-win_amd64.whl",
            "variant label": f"{usual}{label}-py3-none-win_amd64-cu130.whl",
        }
        endings = [f"{usual}{label}-py3-none-{PLATFORM if layout.native else 'any'}.whl"]
        endings += [twins[layout.twin]] if layout.twin else []
        endings += [f"{usual}{label}-variants.json"] * (layout.twin == "variant label")
        endings += [f"{usual}{label}.tar.gz"] * layout.sdists
        return [f"{distribution}-{ending}" for ending in endings]

    def upload(self, version, project=PROJECT, also_released=False):
        """To the test channel. If the version is there, this is a rebuild."""
        layout, self._builds = self._layout, self._builds + 1
        for variant in layout.variant_names:
            holder = "cpu" if layout.variants == "cross-linked" else variant
            for filename in self.filenames(project, version, holder):
                data = built(filename, f"build = {self._builds}\nvariant = {holder!r}\n")
                key = f"{layout.folder('test', holder)}/{filename}"
                self._put(key, data)
                self._list("test", variant, project, key, data)
                if also_released:
                    released = self._release(key, f"{layout.folder('stable', holder)}/{filename}")
                    self._list("stable", variant, project, released, data)
        self._site.cache.kept.clear()

    def narrow_pythons(self):
        """Every link of the project gets a stricter requires-python."""
        for index in (*self._layout.all_indexes("test"), *self._layout.all_indexes("stable")):
            self.edit(index, lambda links: [replace(each, python=">=3.11") for each in links])

    def _put(self, key, data):
        for store in self._site.stores:
            store.put(key, data)
            if store.get(f"{key}.wheelmend"):
                store.delete(f"{key}.wheelmend")
            if self._layout.sidecars and key.endswith(".whl"):
                store.put(f"{key}.metadata", metadata_of(data))

    def _release(self, key, stable_key):
        """Returns the key that the stable channel is to link to."""
        if self._layout.released == "link":
            return key
        if self._layout.released == "copy":
            self._put(stable_key, self._site.stores[0].get(key))
            return stable_key
        for store, end in product(self._site.stores, ("", ".metadata")):
            if store.get(key + end) and not store.get(stable_key + end):
                store.symlink(stable_key + end, key + end)
        return stable_key

    def _list(self, channel, variant, project, key, data):
        layout, filename = self._layout, posixpath.basename(key)
        has_sidecar = layout.sidecars and filename.endswith(".whl")
        link = Link(
            filename,
            "",
            sha256(data) if layout.hashes else None,
            sha256(metadata_of(data)) if has_sidecar else None,
            {"": None, "stated": ">=3.8", "narrower": ">=3.10"}[layout.python],
            provenance=f"https://example.org/{sha256(data)}/{filename}"
            if layout.attested
            else None,
            uploaded=f"2020-01-01T00:{self._builds:02}:00Z" if layout.dated else None,
            size=len(data),
        )
        for index in (*layout.indexes(channel, variant), *[channel] * layout.top_page):
            for position, store in enumerate(self._site.stores):
                url = self._url(position, f"{index}/{project}", key)
                new = replace(link, url=url.replace("%2B", "%2b") if layout.lower_escapes else url)

                def with_it(links, new=new):
                    return [*(each for each in links if each.filename != filename), new]

                self.edit(index, with_it, project, [store])

    def _url(self, position, page_folder, key):
        site, safe = self._site, "/+" if self._layout.odd_markup else "/"
        if self._layout.links == "relative":
            return quote(posixpath.relpath(key, page_folder), safe)
        own_host = site.roots[position] if position else site.url
        roots = {"from root": site.prefix, "absolute": own_host, "to the mirror": site.roots[-1]}
        return f"{roots[self._layout.links]}/{quote(key, safe)}"

    def edit(self, index, change, project=PROJECT, stores=None, encodings=None):
        """Writes a project's pages anew, with `change(links)`, and the list above them."""
        layout = self._layout
        for store, encoding in product(stores or self._site.stores, encodings or layout.page_names):
            name, form = layout.page_names[encoding], (encoding, layout.odd_markup)
            old = store.get(key := f"{index}/{project}/{name}")
            if not (links := change(links_on(old, encoding) if old else [])) and not old:
                continue
            links.sort(key=lambda link: link.filename)
            versions = sorted({str(version_of(link.filename)) for link in links})
            store.put(key, project_page(project, links, versions, *form), TYPES[encoding])
            if layout.lists and not old:
                projects = (NEIGHBOUR, PROJECT, NEWCOMER)
                names = [each for each in projects if store.get(f"{index}/{each}/{name}")]
                store.put(f"{index}/{name}", list_page(names, *form), TYPES[encoding])
        self._site.cache.kept.clear()
