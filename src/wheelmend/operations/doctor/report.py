"""Doctor's report: one result for each probe and store, over all the places tried."""

import re
from dataclasses import dataclass

from wheelmend.store.probes.names import PROBE_FILE
from wheelmend.store.probes.results import Outcome, Results, Status


@dataclass(frozen=True)
class Probe:
    """The result of one probe on one store."""

    name: str
    store: str
    status: Status
    message: str


# In the order of the report, each with what it means if the probe fails.
_STAKES = {
    "secrets": "Without them, this store can't be probed further.",
    "connection": "No command can use this store, and it can't be probed further.",
    "list": "A run can't find wheels or records, or tell a missing file from a forbidden one.",
    "write": "A run can't store sidecars, pages or its records.",
    "read": "A run can't read wheels, pages or its records.",
    "upload": "A run can't back up, stage or restore a wheel.",
    "abort": "A run that is given up would leave its uploads open.",
    "delete": "A run can't remove a wheel, undo a reissue or prune its backups.",
    "conditional-write": "A run could overwrite someone else's page, or another job's record.",
    "conditional-complete": "A commit could overwrite a wheel that someone has just uploaded.",
    "conditional-delete": "",
    "lease": "Two runs could write one project at the same time.",
    "part-checksum": "A part that is damaged on its way could go live.",
    "copied-part-etag": "A run can't stage a large wheel.",
    "plus-in-key": "A wheel with a local version, such as 1.0+cpu, can't be fixed.",
    "checksum": "The indexer crashes on a sidecar for which the store keeps no SHA-256.",
    "access": "A fixed wheel can't be given the access that the original has.",
    "tags": "A wheel that has tags can't be fixed.",
    "versioning": "",
    "object-lock": "",
    "reads-through": "A run can't tell which files this mirror holds.",
    "pages": "A run can't keep the links right.",
    "public-url": "A run can't check what users get.",
    "cache-lifetime": "",
    "private-backups": "",
    "purge": "Caches would serve old bytes after a commit.",
    "time": "",
    "clean-up": "",
}


def report(results: Results) -> list[Probe]:
    """One result for each probe, with the worst status that it had in any place."""
    outcomes = results.outcomes.copy()  # A probe that stalled may still add one.
    names = sorted({each.name for each in outcomes}, key=list(_STAKES).index)
    return [_merged(name, results.store, [o for o in outcomes if o.name == name]) for name in names]


def _merged(name: str, store: str, outcomes: list[Outcome]) -> Probe:
    def having(status: Status | None) -> list[Outcome]:
        return sorted((o for o in outcomes if o.status == status), key=lambda o: o.place)

    failed, warned, untried = having(Status.FAILED), having(Status.WARNING), having(None)
    status = Status.FAILED if failed else Status.WARNING if warned or untried else Status.OK
    shown = failed + warned or having(Status.OK)
    sentences = [*_causes(shown, name), _STAKES[name] if failed else ""]
    sentences += [each.remedy for each in shown]
    for reason in dict.fromkeys(each.text for each in untried):
        places = ", ".join(each.place for each in untried if each.text == reason)
        sentences.append(f"Not tried{places and ' in '}{places}, since {reason}.")
    return Probe(name, store, status, " ".join(filter(None, dict.fromkeys(sentences))))


def _causes(outcomes: list[Outcome], name: str) -> list[str]:
    """Sentences that differ only in their place become one, which names all those places."""
    if name == "clean-up":  # Here the files' own names matter.
        return [each.text for each in outcomes]
    places: dict[str, list[str]] = {}
    for each in outcomes:
        where = rf"{re.escape(each.place)}(?:{PROBE_FILE.pattern}|(?=[.,]?(?:\s|$)))"
        text = re.sub(where, "\0", each.text) if each.place else each.text
        places.setdefault(text, []).append(each.place)
    return [text.replace("\0", ", ".join(dict.fromkeys(found))) for text, found in places.items()]
