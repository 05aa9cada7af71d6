"""Writes one recipe file for each wheel that has something to cure."""

from collections import Counter
from collections.abc import Sequence
from pathlib import Path

from wheelmend.audit.findings import Check, Finding
from wheelmend.audit.recipe import recipe_for, refusal
from wheelmend.audit.run import Audit, Target
from wheelmend.disk import whole_file
from wheelmend.progress import Reporter
from wheelmend.wheel.wheel import Wheel


def save_recipes(
    targets: Sequence[Target],
    result: Audit,
    folder: Path,
    work_dir: Path | None,
    reporter: Reporter,
) -> list[Path | None]:
    """Returns each target's recipe file, or None where there is nothing to suggest.

    Each recipe is planned against its wheel first, as `repackage` will plan it.
    """
    namesakes = Counter(name for name, _ in {(each.name, each.variant) for each in targets})
    saved: list[Path | None] = []
    for target in targets:
        stem = str(target.name).removesuffix(".whl")
        if namesakes[target.name] > 1:
            stem += f".{target.variant.replace('/', '-')}"
        path = folder / f"{stem}.toml"
        findings = result.curable(target)
        if findings:
            wheel = Wheel(target.open(), target.name, work_dir)
            findings = _accepted(findings, wheel, target.variant, reporter)
        if text := recipe_for(findings, target.name, target.variant):
            with whole_file(path, len(text.encode())) as file:
                file.write(text.encode())
        elif path.exists():
            reporter.warn(
                f"{path} is from an earlier audit; this one has no recipe for that wheel."
            )
        saved.append(path if text else None)
    return saved


def _accepted(
    findings: list[Finding], wheel: Wheel, variant: str, reporter: Reporter
) -> list[Finding]:
    """Leaves out the checks whose fixes would be refused, and says so."""
    if refusal(findings, wheel, variant) is None:
        return findings
    by_check: dict[Check, list[Finding]] = {}
    for finding in findings:
        by_check.setdefault(finding.check, []).append(finding)
    accepted: list[Finding] = []
    for check, alike in by_check.items():
        if cause := refusal(accepted + alike, wheel, variant):
            reporter.warn(f"The recipe for {wheel.name} leaves out {check}: {cause}")
        else:
            accepted += alike
    return accepted
