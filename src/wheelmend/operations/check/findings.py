"""What `check` reports, and the findings that the user has accepted."""

from collections.abc import Iterable
from dataclasses import dataclass
from fnmatch import fnmatchcase
from urllib.parse import unquote

from wheelmend.audit.findings import Severity
from wheelmend.audit.waivers import split_waivers
from wheelmend.store.base import ArchivedError

_FIX = "`wheelmend check --fix`"
_IF_MEANT = "Upload the missing wheels, or waive this if they were dropped on purpose."
REMEDIES = {
    "link-dead": f"Upload the file again, or let {_FIX} drop the link.",
    "link-hash-wrong": f"{_FIX} corrects the link.",
    "link-hash-missing": f"{_FIX} adds the hash.",
    "link-metadata-wrong": f"{_FIX} corrects the link, or writes the sidecar.",
    "link-python-wrong": f"{_FIX} takes the value from the wheel's METADATA.",
    "link-size-wrong": f"{_FIX} corrects the size.",
    "link-incomplete": f"{_FIX} announces the sidecar.",
    "link-missing": f"{_FIX} lists the wheel again.",
    "link-yank-wrong": f"{_FIX} copies the yank that another of its links has.",
    "link-python-narrower": (
        "No action is needed if the index is stricter on purpose. Otherwise run the program that "
        "writes the pages."
    ),
    "link-repeated": "Remove the link to the file that is not meant.",
    "list-wrong": f"{_FIX} corrects the list.",
    "unlisted": (
        "No action is needed if the site leaves old versions off its pages on purpose. Otherwise "
        "run the program that writes the pages."
    ),
    "page-unreadable": (
        'Have the site\'s page generator write it again, or take it out of "pages" in the site '
        "file."
    ),
    "checksum-missing": f"{_FIX} stores it, by overwriting the wheel with the same bytes.",
    "checksum-wrong": f"{_FIX} writes the right bytes under the right checksum.",
    "sidecar-missing": f"{_FIX} writes it.",
    "sidecar-wrong": f"{_FIX} writes it again from the wheel.",
    "sidecar-orphaned": f"{_FIX} deletes it.",
    "sidecar-unchecksummed": f"{_FIX} writes it again, with a checksum.",
    "provenance-missing": f"{_FIX} copies it from a store that has it.",
    "provenance-wrong": f"{_FIX} replaces it with another store's right one, or else deletes it.",
    "wheel-missing": f"{_FIX} copies it from the primary.",
    "wheel-differs": f"{_FIX} replaces it with the primary's, and keeps a backup.",
    "wheel-unreadable": "Upload the wheel again. `wheelmend audit` tells what is wrong with it.",
    "reissue-stale": "Reissue the new build under a higher --build-tag, or withdraw this one.",
    "fix-lost": "Run `wheelmend repackage` with that recipe again.",
    "run-open": "Repeat the run's command to finish it, or end it with `wheelmend abort`.",
    "matrix-hole": "Upload the missing wheels, or waive this if they are not built.",
    "requirement-unsatisfied": "Add a wheel that satisfies it, or correct the requirement.",
    "dependency-unlisted": f"{_FIX} lists it again.",
    "metadata-differs": "Upload a wheel whose METADATA has the name and version of the file.",
    "page-missing": "Copy the page from the primary, or run the program that writes the pages.",
    "page-foreign": "`wheelmend index` takes it over.",
    "page-misplaced": f"{_FIX} writes the page under the normalized name.",
    "page-not-served": "Check who may read the page, and that the public URL is the store's.",
    "page-type-wrong": f"{_FIX} sets the type.",
    "file-archived": ArchivedError("").remedy,
    "file-forbidden": "Let the public read the file.",
    "file-not-served": "Check that the public URL is the store's, and purge any cached 404.",
    "link-unescaped": f"{_FIX} escapes it.",
    "link-time-missing": f"{_FIX} adds the time at which the store got the file.",
    "variant-lost": _IF_MEANT,
    "platform-lost": _IF_MEANT,
    "python-lost": _IF_MEANT,
    "requirements-changed": "Waive this if the change is meant.",
    "size-changed": "See with `wheelmend diff` what has changed, or waive this if that is meant.",
}
"""By check. Waivers and scripts rely on the names: add new ones, and never change one."""


@dataclass(frozen=True, slots=True)
class Finding:
    """One fault of a channel."""

    check: str
    severity: Severity
    where: str
    """The URL of the wheel, the sidecar, the page or the run at fault."""
    message: str
    about: tuple[str, ...] = ()
    """Further names that a waiver may match: the wheel's key, a project."""
    fixable: bool = False
    """Whether `--fix` mends it."""
    own_remedy: str = ""

    @property
    def remedy(self) -> str:
        return self.own_remedy or REMEDIES[self.check]


@dataclass(frozen=True)
class Waivers:
    """Pairs of a check and a glob, which is empty for all of the check's findings."""

    pairs: tuple[tuple[str, str], ...] = ()

    @classmethod
    def as_typed(cls, texts: Iterable[str]) -> "Waivers":
        return cls(tuple(sorted(set(split_waivers(texts, "--waive", REMEDIES)))))

    def cover(self, finding: Finding) -> bool:
        """Whether one of the waivers accepts this finding."""
        globs = [unquote(glob) or "*" for check, glob in self.pairs if check == finding.check]
        paths = (finding.where, *finding.about)
        names = (name for path in paths for name in (path, path.rpartition("/")[2]))
        return any(name == glob or fnmatchcase(name, glob) for name in names for glob in globs)
