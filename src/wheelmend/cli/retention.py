"""`wheelmend withdraw` by a range of versions, by age or by count."""

import re
from argparse import Namespace
from dataclasses import replace

from packaging.specifiers import SpecifierSet
from packaging.utils import canonicalize_name

from wheelmend.cli import one_run, options
from wheelmend.cli.view import Block, Output, Table, abridged
from wheelmend.cli.wheels_view import variant_in_words
from wheelmend.errors import UsageError
from wheelmend.operations.results import WheelResult
from wheelmend.operations.retention.retire import Policy, Retire
from wheelmend.operations.withdraw import MAX_REASON
from wheelmend.site.site import Site
from wheelmend.spelling import counted

_HAS_A_RANGE = re.compile(r"[<>~!]=|[<>]|\.\*")


def policy_from(args: Namespace) -> Policy | None:
    """None if the flags name exact versions."""
    typed = " ".join(args.package)
    if args.older_than is None and args.keep_last is None and not _HAS_A_RANGE.search(typed):
        return None
    for flag in (each for each in ("wheel", "selection") if getattr(args, each)):
        raise UsageError(
            f"--{flag} names exact files, and retention selects whole versions.",
            "Take one of the two out.",
        )
    ranges: dict[str, SpecifierSet] = {}
    # A comma or a space before an operator goes on with the same project.
    joined = re.sub(r"(?<=[\d*])[\s,]+(?=[<>=!~])", ",", re.sub(r"(?<=[<>=])\s+", "", typed))
    for word in re.split(r"[\s,]+(?=\w)", joined.strip(", \n\r\t")) if typed else ():
        name, specifier = _range(word, args.version)
        if ranges.setdefault(name, specifier) != specifier:
            raise UsageError(f"{name} is named twice.", f"Give it one range, as in '{name}>=1,<2'.")
    if args.version and not ranges:
        raise UsageError("--version needs a project.", "Pass --package too.")
    return Policy(ranges, args.older_than, args.keep_last)


def _range(word: str, version: str | None) -> tuple[str, SpecifierSet]:
    try:
        if found := re.fullmatch(r"([\w.-]+)[\s,]*([<>=!~].*)?", word, re.ASCII | re.DOTALL):
            typed = found[2] or (f"=={version.strip()}" if version else "")
            return canonicalize_name(found[1]), SpecifierSet(re.sub("(?i)%2b", "+", typed))
    except ValueError:
        pass
    raise UsageError(
        f"{word[:80]!r} is not a project with a range of versions.",
        "Write it as 'demo<2' or 'demo>=1.4,<2', in quotes for the shell.",
    )


def run(args: Namespace, site: Site, policy: Policy) -> Output:
    """Withdraws the versions that the policy selects, and says which of them are spared."""
    args.package, args.version = list(policy.ranges), None
    selections = options.selections_from(args, site, whole_channel=True)
    reason = f"retention: {policy.in_words()}"[:MAX_REASON] if args.reason is None else args.reason
    operation = Retire(selections, policy, reason, args.remove, args.overwrite_release)
    output = one_run.carry_out(args, site, operation, "Withdrawn")
    assert output.report is not None
    spared = [
        {"project": r.project, "variant": r.variant, "version": str(r.version), "reason": why}
        for r, why in operation.spared.items()
    ]
    blocks: list[Block] = []
    if rows := [
        [r.project, variant_in_words(r.variant), str(r.version), why]
        for r, why in operation.spared.items()
    ]:
        table = Table(["project", "variant", "version", "why"], rows)
        blocks += ["These versions are spared:", *abridged(table)]
    if size := sum(map(_backed_up, output.report.wheels)):
        blocks.append(f"The backups take {counted(size, 'byte')}, which `wheelmend prune` frees.")
    data = output.data | {"spared": spared, "bytes_to_free": size}
    return replace(output, blocks=[*output.blocks, *blocks], data=data)


def _backed_up(file: WheelResult) -> int:
    return (file.size or 0) * sum("remove" in state for state in file.stores.values())
