"""Judges a plan by the pages as they would be, before anything is staged."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace

from msgspec.structs import replace as changed
from packaging.version import Version

from wheelmend.audit.findings import Severity
from wheelmend.errors import FindingsError, NoMatchError, WheelmendError
from wheelmend.index.read import Reader
from wheelmend.index.selection import Selections
from wheelmend.installers.question import GapError
from wheelmend.operations.check.findings import Finding, Waivers
from wheelmend.operations.check.scope import Scope
from wheelmend.operations.installing.completeness import Comparison, on_offer, release_before
from wheelmend.operations.installing.offers import Draft, Offers
from wheelmend.operations.installing.resolving import Verdict, resolve
from wheelmend.site.channel import Location
from wheelmend.site.site import Site
from wheelmend.spelling import counted, some
from wheelmend.transaction.changes import Change
from wheelmend.wheel.metadata import MetadataFields
from wheelmend.wheel.name import public_of

SECONDS_FOR_A_WITHDRAWAL = 60.0


def report(site: Site, verdict: Verdict, waivers: Waivers | None = None) -> None:
    """Warns of each finding. With `waivers`, even none, an error raises FindingsError."""
    standing = [each for each in verdict.findings if not (waivers and waivers.cover(each))]
    for each in standing:
        if each.severity == Severity.NOTE:
            site.reporter.note(f"The channel {each.message}.")
        else:
            site.reporter.warn(f"{_sentence(each)} {each.remedy}")
    for sentence in verdict.unseen:
        site.reporter.note(f"Not seen: {sentence}")
    if waivers and (errors := [each for each in standing if each.severity == Severity.ERROR]):
        raise FindingsError(
            f"The check found {counted(len(errors), 'error')}, of "
            f"{some(each.check for each in errors)}. {_sentence(errors[0])}",
            f"Nothing went live. {errors[0].remedy} --waive CHECK[:GLOB] accepts a finding.",
        )


def _sentence(finding: Finding) -> str:
    if finding.check == "page-missing":
        return f"{finding.where} {finding.message}."
    return f"{finding.message.replace('unlike', 'Unlike', finding.message.startswith('unlike'))}."


def of_promotion(
    reader: Reader, draft: Draft, selections: Selections, like: Version | None
) -> Verdict:
    """Resolves the new releases, and compares each with the one before on the target."""
    wheels = [each for each in draft.changes if each.location.is_wheel and each.content]
    if not wheels:
        return Verdict()
    site, first = reader.site, wheels[0]
    offers = Offers(reader, site.channel(first.location.channel), draft, keep=True)
    came_from = [site.channel(first.made_from.channel)] if first.made_from else []
    sources = [Offers(reader, each, Draft(), keep=True) for each in came_from]
    verdict = resolve(offers, (each.location for each in wheels), others=sources)
    any_version = tuple(replace(each, version="") for each in selections)
    scope, compared = Scope(site, offers.channel, any_version), 0
    for release in dict.fromkeys(each.location.file.release for each in wheels):
        ours = [each for each in wheels if each.location.file.release == release]
        if comparison := _with_release_before(offers, scope, ours, like):
            compared += 1
            verdict.findings += (
                replace(each, severity=Severity.ERROR) if each.check == "platform-lost" else each
                for each in comparison.findings()
            )
    if like and not compared:
        raise no_such_release(like, offers.channel.name)
    return verdict


def no_such_release(like: Version, channel: str) -> NoMatchError:
    """The error for a --like that names nothing."""
    return NoMatchError(
        f"The {channel} channel has no release {like} of the selected projects to compare with.",
        "Correct --like, or leave it out to compare with the release before.",
    )


def _with_release_before(
    offers: Offers, scope: Scope, promoted: Sequence[Change], like: Version | None
) -> Comparison | None:
    """Only what the selection would take of the old release counts."""
    reader, at = offers.reader, promoted[0].location
    listed = on_offer(offers, reader.project(at), at.file.project)
    selected = [each for each in listed if scope.selecting(each, each.variant)]
    before = like or release_before(selected, public_of(at.file.version))
    old = [each for each in selected if before and public_of(each.file.version) == before]
    sizes = {each.key: each.size for each in promoted}
    new = [each.location for each in promoted]
    new += [
        each for each in listed if each.file.release == at.file.release and each.key not in sizes
    ]

    def size_of(wheel: Location) -> int | None:
        with suppress(WheelmendError):
            found = None if wheel.key in sizes else reader.lookup(wheel)
            return found.open().size if found else sizes.get(wheel.key)
        return None

    return Comparison(offers, old, new, size_of) if old else None


def of_withdrawal(reader: Reader, changes: Sequence[Change], users: Iterable[Location]) -> Verdict:
    """Which of these wheels' releases would fail for a withdrawn project. It raises no error."""
    channel, gone = changes[0].location.channel, {each.location.file.project for each in changes}
    offers = Offers(reader, reader.site.channel(channel), Draft(changes), keep=True)
    verdict = resolve(offers, users, seconds=SECONDS_FOR_A_WITHDRAWAL)
    ours = (each for each in verdict.findings if not gone.isdisjoint(each.about))
    advice = "Withdraw that release too, or keep what it needs."
    return Verdict([replace(each, own_remedy=advice) for each in ours], verdict.unseen)


def of_fix(reader: Reader, draft: Draft, before: Mapping[str, bytes]) -> Verdict:
    """For the wheels whose requirements change. `before` has their old essential fields."""
    changes = [each for each in draft.changes if each.key in before]
    if not changes:
        return Verdict()
    offers = Offers(reader, reader.site.channel(changes[0].location.channel), draft, keep=True)
    for warning in dict.fromkeys(w for c in changes for w in _unlocked(offers, draft, c, before)):
        reader.site.reporter.warn(warning)
    return resolve(offers, (each.location for each in changes))


def _unlocked(
    offers: Offers, draft: Draft, change: Change, before: Mapping[str, bytes]
) -> Iterator[str]:
    """`uv lock` and Poetry read one wheel's requirements, and take them for the whole version."""
    at, index = change.location, offers.index_of(change.location.variant)
    old, new = (_requirements(each[at.key]) for each in (before, draft.metadata))
    originals = {each.made_from.key for each in draft.changes if each.made_from}
    for file in index.files(at.file.project) if old != new else ():
        if file.yanked is not None or not (file.key and file.key.endswith(".whl")):
            continue
        if (other := changed(at, key=file.key)).file.version != at.file.version:
            continue
        if file.key in originals:
            yield (
                f"Poetry may go on reading the requirements of the original of {at.file.project} "
                f"{at.file.version}, and not those of its reissue. Yank the original, or reissue "
                "under a local version, with a relabel."
            )
            continue
        with suppress(GapError):
            theirs = _requirements(index.metadata(file))
            if (new - old) - theirs or (old - new) & theirs:
                yield (
                    f"Other wheels of {at.file.project} {at.file.version}, such as "
                    f"{other.filename}, keep the old requirements. `uv lock` and Poetry take one "
                    "wheel's for all, so they may miss this change. Change every wheel of the "
                    "version, with a marker for the platform."
                )
                return


def _requirements(metadata: bytes) -> set[str]:
    return set(MetadataFields.parse(metadata).values("Requires-Dist"))
