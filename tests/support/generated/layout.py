"""The ways in which a generated site differs from the plainest one."""

from dataclasses import replace

from tests.support.generated.values import Value, one_of

CHANNELS = ("test", "stable")


class Layout(Value):
    """By default: one folder, whose test channel has demo 1.0 and 1.1 on an HTML page."""

    bucket: bool = one_of(False, odds=0)
    mirror: bool = one_of(False, True, odds=0.35)
    links: str = one_of("relative", "from root", "absolute", "to the mirror", odds=0.4)
    prefix: bool = one_of(False, True)
    """Whether the stores are served at /pypi."""
    cache: str = one_of("", "named", "named", "unnamed", odds=0.5)
    """Only a purge empties it. The owner purges one that the site file does not name."""

    variants: str = one_of("", "labelled", "unlabelled", "cross-linked", odds=0.5)
    """cpu and cu130. Where they are cross-linked, cu130's pages link to cpu's files."""
    top_page: bool = one_of(False, True, odds=0.4)
    """Whether one more page lists the files of every variant."""
    alias: bool = one_of(False, True, odds=0.15)
    """Whether test/latest is a symbolic link to test/cu130."""
    shared_folder: bool = one_of(False, True, odds=0.15)
    """Whether the channels keep their files in the same folder."""
    released: str = one_of("", "copy", "copy", "link", "symlink", odds=0.6)
    """How the stable channel has 1.0: as a copy, or by a link of either kind to test's file."""
    immutable: bool = one_of(False, True, odds=0.35)

    encoding: str = one_of("html", "both", "both", "json", odds=0.4)
    odd_markup: bool = one_of(False, True)
    """CRLF, capitals, single quotes and a raw + in HTML; no white space in JSON."""
    lower_escapes: bool = one_of(False, True)
    """Whether a link spells + as %2b."""
    lists: bool = one_of(False, True, odds=0.4)
    """Whether each index has a list of its projects."""
    hashes: bool = one_of(True, False, odds=0.15)
    sidecars: bool = one_of(False, True, odds=0.4)
    python: str = one_of("", "stated", "stated", "narrower", odds=0.35)
    """What a link says of requires-python, compared with METADATA."""
    attested: bool = one_of(False, True, odds=0.1)
    dated: bool = one_of(False, True, odds=0.1)
    """Whether links have an upload time."""

    distribution: str = one_of("demo_pkg", "Demo_Pkg", "demo.pkg")
    padded: bool = one_of(False, True, odds=0.15)
    """Whether file names spell 1.1 as 1.01."""
    twin: str = one_of("", "plain", "plain", "respelled", "variant label", odds=0.3)
    """A second wheel of each version, for Windows."""
    native: bool = one_of(False, True)
    """Whether the first is for this platform alone."""
    sdists: bool = one_of(False, True, odds=0.3)
    neighbour: bool = one_of(False, True, odds=0.3)
    """Whether there is a second project, which no step names."""

    names_public_url: bool = one_of(True, False, odds=0.2)
    url_flag: bool = one_of(False, True, odds=0.15)
    """Whether commands are given --public-url, with the URL that is behind the cache."""
    names_wheels: bool = one_of(True, False, odds=0.15)
    generates: bool = one_of(False, True, odds=0.3)
    """Whether wheelmend owns the pages, although the owner's generator goes on writing them."""
    provenance: bool = one_of(False, True, odds=0.4)

    @classmethod
    def drawn(cls, chance):
        layout = super().drawn(chance)
        implied = {"hashes": True, "sidecars": True, "lists": True, "names_wheels": True}
        return replace(layout, **implied) if layout.generates else layout

    @property
    def is_possible(self):
        has_symlinks = self.alias or self.released == "symlink"
        return not (
            (self.bucket and has_symlinks)
            or (self.links == "to the mirror" and not self.mirror)
            or (self.top_page and self.variants in ("", "unlabelled"))
            or (self.alias and not self.variants)
            or (self.shared_folder and self.released in ("link", "symlink"))
            or (self.url_flag and self.cache != "named")
            or (self.cache and not self.names_public_url)
        )

    @property
    def is_described(self):
        """Whether the site file says enough to follow the links. If not, any refusal is right."""
        needs_url = self.links == "absolute" or (self.links == "from root" and self.prefix)
        return self.names_public_url or not needs_url

    @property
    def variant_names(self):
        return ("cpu", "cu130") if self.variants else ("",)

    @property
    def page_names(self):
        """By encoding. A server answers a folder's URL with the one that the client asks for."""
        return {
            "html": {"html": "index.html"},
            "json": {"json": "index.json"},
            "both": {"html": "index.html", "json": "index.v1_json"},
        }[self.encoding]

    def indexes(self, channel, variant=""):
        """The folders that a variant's users install from; with none named, every variant's."""
        names = [variant] if variant and self.variants else self.variant_names
        return [f"{channel}/{name}".rstrip("/") for name in names]

    def all_indexes(self, channel):
        alias = ["test/latest"] * (self.alias and channel == "test")
        return [*self.indexes(channel), *[channel] * self.top_page, *alias]

    def folder(self, channel, variant):
        """Where the files of that channel and variant lie."""
        if self.shared_folder:
            return f"files/{variant}".rstrip("/")
        return f"{channel}/{variant or 'files'}"
