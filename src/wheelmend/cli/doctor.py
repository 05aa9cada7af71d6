"""`wheelmend doctor`."""

from argparse import ArgumentParser, Namespace
from collections import Counter
from dataclasses import asdict

from wheelmend.cli import site_options
from wheelmend.cli.options import named
from wheelmend.cli.view import Annotation, Block, Output, Table
from wheelmend.errors import StoreError
from wheelmend.operations.doctor.run import doctor
from wheelmend.progress import Reporter
from wheelmend.spelling import counted, words
from wheelmend.store.probes.results import Status

_SEVERITIES = {Status.FAILED: "error", Status.WARNING: "warning"}


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument(
        "--channel",
        type=named,
        nargs="+",
        action="extend",
        default=[],
        help="the channels whose folders are probed; default: all",
    )
    site_options.add_site(parser)


def run(args: Namespace, reporter: Reporter) -> Output:
    """Probes the site's stores, and reports what a real run would fail on."""
    site = site_options.site_from(args, reporter)
    names = dict.fromkeys(name.lower() for name in words(args.channel)) or site.channels
    probes = doctor(site, [site.channel(name) for name in names])

    # The worst come last, where they stay on the screen.
    ranked = sorted(probes, key=lambda each: list(Status).index(each.status))
    rows = [[each.store, each.name, each.status, each.message] for each in ranked]
    tally = Counter(each.status for each in probes)
    blocks: list[Block] = [
        Table(["store", "probe", "status", "what it means"], rows),
        f"{tally[Status.OK]} ok, {counted(tally[Status.WARNING], 'warning')}, "
        f"{tally[Status.FAILED]} failed.",
    ]
    annotations = [
        Annotation(_SEVERITIES[each.status], f"{each.name} on {each.store}", each.message)
        for each in probes
        if each.status in _SEVERITIES
    ]
    error = None
    if failed := [f"{p.name} on {p.store}" for p in probes if p.status == Status.FAILED]:
        error = StoreError(
            f"{counted(len(failed), 'probe')} failed: {', '.join(failed)}.",
            "Do what their messages say, then run doctor again.",
        )
    return Output("Doctor", blocks, {"probes": list(map(asdict, probes))}, error, annotations)
