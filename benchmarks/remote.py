"""Planning, staging and committing on MinIO."""

import re
import statistics
import time
from collections import Counter
from contextlib import contextmanager
from functools import partial
from itertools import product
from urllib.parse import quote

from benchmarks.measure import measure, median, rival, wheelmend
from tests.support.large import require_free_gigabytes
from tests.support.proxy import Wire
from tests.support.release import STORES, Release
from tests.support.s3 import s3_server
from tests.support.wheels import torch_name

CAPPED_BYTES_PER_SECOND = 25e6
MANY_LINKS = 20_000
MANY_RUNS = 4000
VARIANTS = ["rocm7.1", "rocm7.2"]
PYTHONS = [f"cp3{minor}-cp3{minor}" for minor in range(10, 15)] + ["cp314-cp314t"]


class Published:
    def __init__(self, release, wire, wheel):
        self.release, self.wire, self.size = release, wire, wheel.stat().st_size
        self.key = f"whl/test/{wheel.name}"
        release.put_wheel(self.key, wheel)
        release.write_index()
        self.flags = ["--bucket", release.buckets["s3"], "--wheel", wheel.name]

    def run(self, command, *, proxied):
        """Leaves the stores as they were."""
        self.wire.requests.clear()
        environment = self.release.environment(self.wire.urls if proxied else None)
        before = self.release.server.cpu_seconds()
        usage = measure(wheelmend(command, *self.flags), environment)
        self.server_seconds = self.release.server.cpu_seconds() - before
        for store, bucket in self.release.buckets.items():
            for upload in self.release.open_uploads(store):
                self.release.client.abort_multipart_upload(Bucket=bucket, **upload)
            for key in self.release.keys(store, "wheelmend/"):
                self.release.delete(key, [store])
        time.sleep(10 if self.size > 1e9 and command == "stage" else 0)  # MinIO empties its trash.
        return usage

    def cpu_split(self, latest):
        return f"wheelmend {latest.cpu_seconds:.0f}, MinIO {self.server_seconds:.0f}"

    def traffic(self, store):
        """The shares of the wheel that were read and uploaded."""
        requests = [request for request in self.wire.requests if request.store == store]
        read, sent = (sum(getattr(r, way) for r in requests) for way in ("received", "sent"))
        return read / self.size, sent / self.size


@contextmanager
def on_minio():
    with s3_server(minio=True) as server, Release(server) as release, Wire(server.url) as wire:
        yield release, wire


def stage(results, inputs, scratch, options):
    wheel = inputs.sound
    require_free_gigabytes(scratch, 42)
    with on_minio() as (release, wire):
        published = Published(release, wire, wheel)
        published.run("plan", proxied=True)
        results.check("plan: read", sum(r.received for r in wire.requests) / 1e6, "MB", at_most=5)

        published.run("stage", proxied=True)
        for store in STORES:
            read, sent = published.traffic(store)
            results.check(f"stage 6 GB: read from {store}", read, "× the wheel", at_most=1.02)
            results.check(f"stage 6 GB: uploaded to {store}", 100 * sent, "%", at_most=1)
        rounds = [published.run("stage", proxied=False) for _ in range(options.stage_rounds)]
        ours, last = median(rounds), rounds[-1]
        results.check("stage 6 GB: peak memory", ours.peak_mb, "MB", at_most=300)
        results.note("stage 6 GB: written to disk", f"{ours.written_mb:.1f} MB", "no scratch")
        results.note("stage 6 GB: seconds", f"{ours.seconds:.1f}")
        phases = re.findall(r"(?m)^(.+) \S+\.whl: .* in ([\d.]+) s$", last.log)
        results.note("stage 6 GB, last round: seconds", ", ".join(map(" ".join, phases)))
        results.note("stage 6 GB, last round: CPU seconds", published.cpu_split(last))
        if options.slow_rounds:
            command = rival("download_repack_upload", published.key, *release.buckets.values())
            theirs = measure(command, release.environment()).seconds
            results.note("download, repack, two uploads: seconds", f"{theirs:.1f}")
            results.note("stage 6 GB: faster than that", f"{theirs / ours.seconds:.3g} ×")


def faulty(results, inputs, scratch, options):
    wheel = inputs.faulty
    require_free_gigabytes(scratch, 42)
    with on_minio() as (release, wire):
        published = Published(release, wire, wheel)
        usage = published.run("stage", proxied=True)
        for store in STORES:
            read, sent = published.traffic(store)
            figure = f"read {read:.3f} × the wheel, uploaded {100 * sent:.1f} %"
            results.note(f"stage 6 GB, faulty headers: {store}", figure)
        results.note("stage 6 GB, faulty headers: CPU seconds", published.cpu_split(usage))
        results.check("stage 6 GB, faulty headers: peak memory", usage.peak_mb, "MB", at_most=300)
        results.note("stage 6 GB, faulty headers: written to disk", f"{usage.written_mb:.1f} MB")


def capped(results, inputs, scratch, options):
    with on_minio() as (release, wire):
        published = Published(release, wire, inputs.real)
        wire.bytes_per_second = CAPPED_BYTES_PER_SECOND
        ours = median([published.run("stage", proxied=True) for _ in range(3)])
        command = rival("one_connection", published.key, release.buckets["s3"])
        single = measure(command, release.environment(wire.urls)).seconds
    results.note(
        "555 MB at 25 MB/s a connection: seconds",
        f"whole stage {ours.seconds:.1f}, one GET {single:.1f} ({single / ours.seconds:.1f} ×)",
    )
    results.check("stage 555 MB: peak memory", ours.peak_mb, "MB", at_most=300)


def _pad_pages(release, count):
    """Gives each page that many links to nightlies of the same release, in manage_v2's form."""
    digest = f"sha256={'0' * 64}"
    attributes = f'data-dist-info-metadata="{digest}" data-core-metadata="{digest}"'
    names = (torch_name(version=f"2.13.0.dev{20000000 + number}") for number in range(count))
    padding = "".join(
        f'    <a href="/whl/test/rocm7.2/{quote(name)}#{digest}" {attributes}>{name}</a><br/>\n'
        for name in names
    ).encode()
    pages = release.pages().items()
    release.write_index(
        {k: page.replace(b"  </body>", padding + b"  </body>") for k, page in pages}
    )


def _commit_window(variants, pythons, links=0, delay=0.05):
    with on_minio() as (release, wire):
        release.publish_broken(variants, pythons)
        _pad_pages(release, links)
        environment, flags = release.environment(wire.urls), ("--bucket", release.buckets["s3"])
        measure(wheelmend("stage", *flags), environment)
        wire.requests.clear()
        wire.delay = delay
        measure(wheelmend("commit", *flags), environment)
        if links:
            _assert_linked(release)
        else:
            release.assert_agreement()
        swaps = [r.arrived for r in wire.writes() if r.operation == "CompleteMultipartUpload"]
        return max(r.answered for r in wire.writes() if r.key.endswith(".html")) - min(swaps)


def _assert_linked(release):
    for key, bare in release.pages().items():
        assert set(bare.splitlines()) <= set(release.get(key).splitlines())


def commit(results, inputs, scratch, options):
    one, twelve = (
        statistics.median(_commit_window(*shape) for _ in range(3))
        for shape in ((VARIANTS[1:], PYTHONS[:1]), (VARIANTS, PYTHONS))
    )
    results.note("commit window: seconds", f"one wheel {one:.2f}, twelve {twelve:.2f}")
    results.check("commit: twelve against one", twelve / one, "×", at_most=4)


def wide(results, inputs, scratch, options):
    """A fix of one wheel, on a site of 3 channels and 60 variants with two projects each."""
    channels, variants = ("whl", "whl/test", "whl/nightly"), [f"cu{n}" for n in range(100, 160)]
    keys = [
        f"{channel}/{variant}/{project}/index.html"
        for channel, variant, project in product(channels, variants, ("torch", "numpy"))
    ]
    with on_minio() as (release, wire):
        release.publish_broken(VARIANTS[1:], PYTHONS[:1])
        release.write_index(dict.fromkeys(keys, b'<a href="https://example.org/x-1.zip">x</a>'))
        command = wheelmend("repackage", "--bucket", release.buckets["s3"], "--rocm", VARIANTS[1])
        usage = measure(command, release.environment(wire.urls))
        reads = Counter((r.store, r.key) for r in wire.requests if r.operation == "GetObject")
        results.note("wide site: requests, seconds", f"{len(wire.requests)}, {usage.seconds:.1f}")
    for project, most in (("torch", 1), ("numpy", 0)):
        counts = [reads[store, key] for store in STORES for key in keys if f"/{project}/" in key]
        results.check(f"wide site: downloads of a page of {project}", max(counts), "", at_most=most)


def history(results, inputs, scratch, options):
    """A plan, with no runs in the vault and with many of other projects."""
    with on_minio() as (release, wire):
        release.publish_broken(VARIANTS[1:], PYTHONS[:1])
        environment, flags = release.environment(wire.urls), ("--bucket", release.buckets["s3"])

        def plan():
            wire.requests.clear()
            seconds = measure(wheelmend("plan", *flags), environment).seconds
            return len(wire.requests), seconds

        alone, _ = plan()
        measure(wheelmend("plan", "--save", *flags), environment)
        [key] = release.keys("s3", "wheelmend/runs/")
        record, run = release.get(key).decode().replace('"planned"', '"aborted"'), key.split("/")[2]
        for each in release.keys("s3", "wheelmend/"):
            release.delete(each, ["s3"])
        for number in range(MANY_RUNS):
            other = (
                f"20200101T00{number // 60 % 60:02}{number % 60:02}.{number // 3600:03}Z-00000000"
            )
            text = record.replace(run, other).replace("torch-", f"other{number % 200}-")
            release.put(key.replace(run, other), text.encode(), ["s3"])
        building, (built, _) = plan(), plan()
    results.note("history: requests, seconds to build", "{}, {:.0f}".format(*building))
    results.note("plan: requests", f"{alone} with no runs, {built} with {MANY_RUNS:,}")
    results.check("plan: requests, against none", built / alone, "×", at_most=1.2)


def _reissue_cpu_seconds(links):
    with on_minio() as (release, _):
        release.publish_broken(VARIANTS, [*PYTHONS, *(f"{each}d" for each in PYTHONS)])
        _pad_pages(release, links)
        command = wheelmend("repackage", "--bucket", release.buckets["s3"], "--build-tag", "1")
        usage = measure(command, release.environment())
        assert len(release.wheel_keys()) == 48
        _assert_linked(release)
        return usage.cpu_seconds


def pages(results, inputs, scratch, options):
    def compare(what, measured):
        rounds = [(measured(0), measured(MANY_LINKS)) for _ in range(3)]
        bare, large = map(statistics.median, zip(*rounds, strict=True))
        results.note(f"{what}: seconds", f"bare pages {bare:.2f}, {MANY_LINKS:,} links {large:.2f}")
        results.check(f"{what}: against bare pages", large / bare, "×", at_most=3)

    compare("CPU for 24 reissues", _reissue_cpu_seconds)
    for delay in (0.05, 0):
        what = f"commit window of 12, {1000 * delay:.0f} ms a request"
        compare(what, partial(_commit_window, VARIANTS, PYTHONS, delay=delay))
