"""The `edit-metadata` fix."""

from collections.abc import Hashable
from difflib import get_close_matches

from packaging.metadata import InvalidMetadata, Metadata, parse_email

from wheelmend.decoding import Texts
from wheelmend.errors import FixError
from wheelmend.fixes.base import Fix, Outcome, already_fixed, nothing_to_remove, would_fix
from wheelmend.fixes.meaning import meaning
from wheelmend.fixes.members import require_identity_kept
from wheelmend.spelling import suggest
from wheelmend.wheel.edits import Put
from wheelmend.wheel.metadata import MetadataFields
from wheelmend.wheel.wheel import Wheel

_SINGLE_USE = """Metadata-Version Name Version Summary Description Description-Content-Type Keywords
    Author Author-email Maintainer Maintainer-email License License-Expression Requires-Python
    Home-page Download-URL"""
_MULTIPLE_USE = """Dynamic Platform Supported-Platform License-File Classifier Requires-Dist
    Requires-External Project-URL Provides-Extra Provides-Dist Obsoletes-Dist Import-Name
    Import-Namespace Requires Provides Obsoletes"""
_SPELLINGS = {name.lower(): name for name in f"{_SINGLE_USE} {_MULTIPLE_USE}".split()}


class EditMetadata(Fix):
    """Edits a field of METADATA."""

    field: str
    """Such as `Requires-Python` or `Classifier`."""
    set: Texts | None = None
    """All the values that it is to have; `[]` drops the field."""
    add: Texts = Texts()
    """Values to add to a field that may be repeated."""
    remove: Texts = Texts()
    """Values to remove."""

    @property
    def _name(self) -> str:
        name = self.field.strip().removesuffix(":")
        return _SPELLINGS.get(name.lower().replace("_", "-"), name)

    def __post_init__(self) -> None:
        name, new = self._name, (*(self.set or ()), *self.add)
        if name == "Version":
            raise ValueError(f'"field" is {name}, which must agree with the file name: use relabel')
        if (self.set is None) == (not self.add and not self.remove):
            raise ValueError('give either "set", or "add" and "remove" or one of these two')
        # A field that no standard knows may be dropped.
        if name.lower() not in _SPELLINGS and (new or (self.remove and self._is_slip())):
            raise ValueError(f'"field" is {self.field!r}. {self._advice().rstrip(".")}')
        if name in _SINGLE_USE.split() and (self.add or len(new) > 1):
            raise ValueError(f'{name} holds one value: give it as "set"')
        if name != "Description" and any(len(value.strip().splitlines()) != 1 for value in new):
            raise ValueError(f"each value of {name} must be one line of text")
        if both := [value for value in self.add if self._key(value) in map(self._key, self.remove)]:
            raise ValueError(f'{both[0]!r} is in both "add" and "remove"')

    def _is_slip(self) -> bool:
        name = self._name.lower()
        return name not in _SPELLINGS and bool(get_close_matches(name, _SPELLINGS, cutoff=0.85))

    def _advice(self) -> str:
        return suggest(self._name, _SPELLINGS.values())

    def _key(self, value: str) -> Hashable:
        if self._name == "Requires-Dist":
            return meaning(value)
        return "".join(value.lower().split()) if self._name == "Classifier" else value.strip()

    def plan(self, wheel: Wheel) -> Outcome:
        path = f"{wheel.dist_info}/METADATA"
        old = MetadataFields.parse(wheel.read(path))
        new, changes = (
            self._added_and_removed(old) if self.set is None else self._set(old, self.set)
        )
        if bytes(new) == bytes(old):
            if self._is_slip():
                guess = self._advice().partition(" Valid here")[0]
                return nothing_to_remove(f"METADATA has no field {self._name}. {guess}")
            outcome = already_fixed if self.set or self.add else nothing_to_remove
            return outcome(f"{self._name} in METADATA is as the recipe wants it")
        require_identity_kept(wheel, path, bytes(old), bytes(new))
        if problems := sorted(_problems(new) - _problems(old)):
            raise FixError(
                f"The edit would make METADATA of {wheel.name} invalid: {'; '.join(problems)}.",
                "Correct the value. If the field needs a newer metadata format, raise "
                "Metadata-Version in an earlier fix.",
            )
        return would_fix([Put(path, bytes(new))], *changes)

    def _set(
        self, old: MetadataFields, values: tuple[str, ...]
    ) -> tuple[MetadataFields, list[str]]:
        name = self._name
        if name == "Description":
            return old.without(name).with_body("".join(values)), ["replace the description"]
        wanted = [value.strip() for value in values]
        changes = [f"set {name}: {value}" for value in wanted] or [f"remove {name}"]
        return old.with_values(name, wanted), changes

    def _added_and_removed(self, old: MetadataFields) -> tuple[MetadataFields, list[str]]:
        name = self._name
        unwanted = [self._key(value) for value in self.remove]
        removed = [value for value in old.values(name) if self._key(value) in unwanted]
        present = [self._key(value) for value in old.values(name)]
        added = {key: v.strip() for v in self.add if (key := self._key(v)) not in present}.values()
        changes = [f"remove {name}: {value}" for value in removed]
        changes += [f"add {name}: {value}" for value in added]
        return old.with_added(name, added).without(name, removed.__contains__), changes


def _problems(headers: MetadataFields) -> set[str]:
    raw, unparsed = parse_email(bytes(headers))
    problems = {f"{name} can't be parsed" for name in unparsed}
    try:
        Metadata.from_raw(raw)
    except* InvalidMetadata as group:
        problems.update(str(error).splitlines()[0] for error in group.exceptions)
    return problems
