"""The `relabel` fix."""

from dataclasses import replace
from urllib.parse import unquote

from packaging.utils import canonicalize_name
from packaging.version import InvalidVersion, Version

from wheelmend.fixes.base import Fix, Outcome, already_fixed, would_fix
from wheelmend.wheel.edits import Edit, Put, Rename, RenameWheel
from wheelmend.wheel.metadata import MetadataFields
from wheelmend.wheel.name import WheelName
from wheelmend.wheel.wheel import Wheel


class Relabel(Fix):
    """Changes the version in the file name, the dist-info and data folders, and METADATA."""

    version: str | None = None
    """The whole new version, such as `2.11.0+cu132`; without a label, the wheel has none."""
    public: str | None = None
    """Only the part before the `+`; each wheel keeps its label."""
    local: str | None = None
    """Only the label after the `+`; empty for none, as PyPI demands."""

    def __post_init__(self) -> None:
        given = {key: value for key, value in self.own_keys().items() if value is not None}
        if not given or (self.version is not None and len(given) > 1):
            raise ValueError('give either "version", or "public" and "local" or one of these two')
        if "+" in unquote(self.public or ""):
            raise ValueError(f'"public" is {self.public!r}: with a label, give it as "version"')
        try:
            self._new_version(Version("0"))
        except InvalidVersion:
            values = " with ".join(f'"{key}" = {value!r}' for key, value in given.items())
            raise ValueError(f"{values} does not make a valid version") from None

    def _new_version(self, old: Version) -> str:
        if self.version is not None:
            return str(Version(unquote(self.version)))
        public = old.public if self.public is None else self.public.strip()
        local = old.local if self.local is None else unquote(self.local).strip().removeprefix("+")
        return str(Version(f"{public}+{local}" if local else public))

    def relabelled_parts(self, name: WheelName) -> frozenset[str]:
        if not name.has_version(self._new_version(name.parsed_version)):
            return frozenset()
        parts = {"public": self.public, "local": self.local}
        return frozenset(part for part in parts if self.version or parts[part] is not None)

    def plan(self, wheel: Wheel) -> Outcome:
        version = self._new_version(wheel.name.parsed_version)
        if wheel.name.has_version(version):
            # Another spelling would publish a twin, and installers may keep choosing the old file.
            version = wheel.name.version
        edits: list[Edit] = []
        path = f"{wheel.dist_info}/METADATA"
        headers = MetadataFields.parse(wheel.read(path))
        if headers.values("Version") != [version]:
            edits.append(Put(path, bytes(headers.with_values("Version", [version]))))
        folders = _renamed_folders(wheel, version)
        for path in wheel.entries:
            top, slash, rest = path.partition("/")
            if slash and top in folders:
                edits.append(Rename(path, f"{folders[top]}/{rest}"))
        if version == wheel.name.version:
            if not edits:
                return already_fixed(f"the version is {version}")
            return would_fix(
                edits, f"make METADATA and the folders say {version}, as the name does"
            )
        edits.append(RenameWheel(replace(wheel.name, version=version)))
        return would_fix(edits, f"relabel {wheel.name.version} as {version}")


def _renamed_folders(wheel: Wheel, version: str) -> dict[str, str]:
    """Each is named after the file, which is where installers look for the data folder."""
    stem = f"{wheel.name.distribution}-{version}"
    folders = {wheel.dist_info: f"{stem}.dist-info"}
    for top in {path.partition("/")[0] for path in wheel.entries}:
        if top.endswith(".data") and canonicalize_name(top.split("-")[0]) == wheel.name.project:
            folders[top] = f"{stem}.data"
    return {old: new for old, new in folders.items() if old != new}
