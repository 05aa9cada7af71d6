"""What `check` can tell of the files that a channel links to on other hosts."""

from collections.abc import Iterator, Sequence

from wheelmend.audit.findings import Severity
from wheelmend.errors import WheelmendError
from wheelmend.installers.question import Candidate, GapError, Kind
from wheelmend.operations.check.findings import Finding
from wheelmend.operations.check.subjects import Subject
from wheelmend.operations.installing.offers import Offers
from wheelmend.store import http
from wheelmend.threads import DIRECTORIES_AT_ONCE, in_parallel
from wheelmend.wheel.source import sha256_of

_UNLIST = "`wheelmend withdraw --remove` takes the link away."


def of_their_bytes(
    offers: Offers, files: Sequence[Subject], current: set[str], *, rehash: bool
) -> tuple[list[Finding], set[str]]:
    """The findings, and the keys of the files that no answer came for.

    The `current` files are asked for. With `rehash`, all are read.
    """
    unseen: set[str] = set()

    def judge(subject: Subject) -> Iterator[Finding]:
        at, (page, link) = subject.location, subject.links[0]
        url, about = page.url_of(link), (at.key, at.file.project)
        hashes = {k.entry.sha256 for _, k in subject.links} - {None}
        try:
            offers.require_served(Candidate(at.filename, url=url, file_key=at.key))
            if rehash and hashes:
                site = offers.reader.site
                actual = sha256_of(
                    http.open_url(url, site.work_dir, is_foreign=True), site.reporter
                )
                if hashes != {actual}:
                    message = f"hashes to {actual}, and not to what {page.key} says"
                    remedy = f"Find out why it has changed. {_UNLIST}"
                    yield Finding(
                        "link-hash-wrong", Severity.ERROR, at.key, message, about, False, remedy
                    )
        except GapError as error:
            if error.gap.kind == Kind.BROKEN:
                message = f"is linked from {page.key}, but is not there"
                yield Finding(
                    "file-not-served", Severity.ERROR, at.key, message, about, False, _UNLIST
                )
            else:
                unseen.add(at.key)
        except WheelmendError:
            unseen.add(at.key)

    asked = [each for each in files if rehash or each.location.key in current]
    found = in_parallel(
        lambda each: list(judge(each)), asked, DIRECTORIES_AT_ONCE if rehash else 16
    )
    return [finding for its in found for finding in its], unseen
