"""Runs the benchmarks, and prints their figures as a Markdown table."""

import argparse
import compileall
import os
import subprocess
import sys
import tempfile
from functools import cached_property
from pathlib import Path

import wheelmend
from benchmarks import channel, local, own_index, promotion, remote
from benchmarks.chart import chart
from benchmarks.measure import Results
from tests.support.large import grow, require_free_gigabytes
from tests.support.programs import isolate_environment
from tests.support.s3 import HAS_MINIO

LOCAL = (local.small, local.big, local.members, local.audit, own_index.reproduce)
REMOTE = (
    *(remote.capped, remote.commit, remote.pages, remote.wide, remote.stage, remote.faulty),
    *(remote.history, channel.check, channel.resolve, promotion.promote),
    *(own_index.publish, own_index.index, own_index.retire),
)
SECTIONS = {section.__name__: section for section in (*LOCAL, *REMOTE)}


class Inputs:
    def __init__(self, folder):
        self._folder = folder
        self._environment = dict(os.environ)  # With the user's pip settings, before the isolation.
        folder.mkdir(parents=True, exist_ok=True)

    @cached_property
    def real(self):
        return self._torch("manylinux")

    def _torch(self, platform, *flags):
        pattern = f"torch-2.14.1-*-{platform}*.whl"
        if not any(self._folder.glob(pattern)):
            download = ["pip", "download", "--quiet", "--no-deps", "torch==2.14.1", *flags]
            command = [sys.executable, "-m", *download, "-d", self._folder]
            subprocess.run(command, check=True, env=self._environment)
        return next(self._folder.glob(pattern))

    @cached_property
    def windows(self):
        return self._torch("win_amd64", "--platform=win_amd64", "--python-version=3.12")

    def _grown(self, kind):
        path = self._folder / kind / self.real.name
        if not path.exists():
            require_free_gigabytes(self._folder, 25)
            grow(self.real, path.with_suffix(".part"), faulty=kind == "faulty").rename(path)
        return path

    @cached_property
    def sound(self):
        return self._grown("sound")

    @cached_property
    def faulty(self):
        return self._grown("faulty")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", nargs="+", choices=SECTIONS, default=list(SECTIONS))
    parser.add_argument("--inputs", type=Path, default=Path("build/bench"), help="kept for reuse")
    parser.add_argument("--slow-rounds", type=int, default=3, help="of the slow rivals; 0 for none")
    parser.add_argument("--stage-rounds", type=int, default=3)
    parser.add_argument("--check-wheels", type=int, default=2000, help="and ten times as many")
    parser.add_argument("--promote-scale", type=float, default=1, help="of the number of wheels")
    parser.add_argument("--chart", type=Path, help="where to write the SVG")
    options = parser.parse_args()
    if not HAS_MINIO and any(SECTIONS[name] in REMOTE for name in options.only):
        raise SystemExit(
            "MinIO is not on PATH. Run .ci/run once, or pick local sections with --only."
        )
    inputs, results = Inputs(options.inputs.resolve()), Results()
    isolate_environment()
    compileall.compile_dir(Path(wheelmend.__file__).parent, quiet=1)  # As pip does on install.
    print(f"{os.cpu_count()} cores, Python {sys.version.split()[0]}\n")
    print("| measure | figure | target |\n|---|---|---|")
    for name in options.only:
        with tempfile.TemporaryDirectory(prefix="wheelmend-bench-") as scratch:
            SECTIONS[name](results, inputs, Path(scratch), options)
    if options.chart:
        options.chart.write_text(chart(results.seconds))
    return int(any("MISSED" in target for _, _, target in results.rows))


if __name__ == "__main__":
    raise SystemExit(main())
