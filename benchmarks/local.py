"""Fixing and auditing a file on disk."""

import shutil
import sys
import zipfile
from pathlib import Path

from benchmarks.measure import measure, median, rival, wheelmend
from tests.support.wheels import File, build_wheel, torch_name

METADATA_RECIPE = 'name = "x"\n[[fix]]\nkind = "add-requirement"\nrequirement = "six"\n'


def compare(results, label, wheel, scratch, rounds, slow_rounds):
    out, library, recipe = scratch / "out", scratch / "libgomp.so.1", scratch / "recipe.toml"
    with zipfile.ZipFile(wheel) as archive:
        library.write_bytes(archive.read("torch/lib/libgomp.so.1"))
    recipe.write_text(METADATA_RECIPE)
    fix = wheelmend("repackage", "--wheel", wheel, "--output-dir", out)
    commands = {
        "SHA-256": rival("sha256", wheel),
        "cp": ["cp", wheel, out],
        "wheelmend": fix,
        "wheelmend, metadata only": [*fix, "--recipe", recipe],
        "editwheel": rival("editwheel", wheel, out / wheel.name, library),
        "unpack and repack": rival("unpack_and_repack", wheel, out / wheel.name),
    }
    samples = {name: [] for name in commands}
    for number in range(rounds):  # In turns, so that a noisy minute hits all alike.
        for name, command in commands.items():
            if name != "unpack and repack" or number < slow_rounds:
                out.mkdir()
                measure(["cat", wheel])  # Each starts with its input in the page cache.
                samples[name].append(measure(command))
                shutil.rmtree(out)
    usage = {name: median(each) for name, each in samples.items() if each}
    seconds = results.seconds[label] = {name: each.seconds for name, each in usage.items()}
    results.note(f"{label}: seconds", ", ".join(f"{n} {s:.2f}" for n, s in seconds.items()))
    results.check(f"{label}: peak memory", usage["wheelmend"].peak_mb, "MB", at_most=300)
    return seconds, max(seconds["SHA-256"], seconds["cp"])


def small(results, inputs, scratch, options):
    seconds, floor = compare(results, "555 MB", inputs.real, scratch, 7, options.slow_rounds)
    ours = seconds["wheelmend"]
    results.check("555 MB: against the floor", ours / floor, "×", at_most=2.5)
    if repack := seconds.get("unpack and repack"):
        results.note("555 MB: faster than unpack and repack", f"{repack / ours:.3g} ×")
        results.note("555 MB: the floor against unpack and repack", f"{repack / floor:.3g} ×")
    ratio = seconds["wheelmend, metadata only"] / seconds["SHA-256"]
    results.check("555 MB: metadata fix against SHA-256", ratio, "×", at_most=3)


def big(results, inputs, scratch, options):
    seconds, floor = compare(results, "6 GB", inputs.sound, scratch, 3, min(options.slow_rounds, 1))
    ours = seconds["wheelmend"]
    results.check("6 GB: against the floor", ours / floor, "×", at_most=1.25)
    results.note("6 GB: faster than editwheel", f"{seconds['editwheel'] / ours:.3g} ×")
    results.note("6 GB: the floor against editwheel", f"{seconds['editwheel'] / floor:.3g} ×")


def members(results, inputs, scratch, options):
    figures = []
    for count in (13_000, 65_000, 130_000):
        files = {f"torch/include/ATen/ops/header_{n}.h": File(b"x") for n in range(count)}
        wheel = build_wheel(scratch, torch_name(), files | {"torch/lib/libnuma.so.1": "x"})
        out = scratch / f"out-{count}"
        usage = measure(wheelmend("repackage", "--wheel", wheel, "--output-dir", out))
        figures.append(f"{count:,}: {usage.peak_mb:.0f} MB, {usage.seconds:.1f} s")
    results.note("by number of members", "; ".join(figures), "linear")


def _audit_against(results, label, wheel, rivals, rounds):
    """Times the audit and its rivals in turns, and returns each one's median usage."""
    commands = {"wheelmend": wheelmend("audit", wheel)}
    for tool, *flags in map(str.split, rivals):
        commands[" ".join([tool, *flags])] = [Path(sys.executable).with_name(tool), *flags, wheel]
    samples = {name: [] for name in commands}
    for number in range(3):
        for name, command in commands.items():
            if name == "wheelmend" or number < max(1, rounds):
                measure(["cat", wheel])
                samples[name].append(measure(command, statuses=(0, 4)))
    usage = {name: median(each) for name, each in samples.items()}
    figures = (f"{n} {u.seconds:.1f} ({u.cpu_seconds:.1f})" for n, u in usage.items())
    results.note(f"{label}: seconds (CPU seconds)", ", ".join(figures))
    results.check(f"{label}: peak memory", usage["wheelmend"].peak_mb, "MB", at_most=500)
    return usage.values()


def audit(results, inputs, scratch, options):
    ours, theirs = _audit_against(
        results, "audit", inputs.real, ["auditwheel show"], options.slow_rounds
    )
    ratio = theirs.seconds / ours.seconds
    results.check("audit: faster than auditwheel show", ratio, "×", at_least=5)
    results.note("audit: the same in CPU seconds", f"{theirs.cpu_seconds / ours.cpu_seconds:.3g} ×")

    # By default delvewheel stops at torch's first DLL; the flags make it read them all.
    rivals = ["delvewheel show", "delvewheel show --ignore-existing --analyze-existing"]
    label = "audit, Windows"
    ours, *others = _audit_against(results, label, inputs.windows, rivals, options.slow_rounds)
    for name, theirs in zip(rivals, others, strict=True):
        results.note(f"{label}: faster than {name}", f"{theirs.seconds / ours.seconds:.3g} ×")
