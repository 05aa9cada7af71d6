"""`publish`, `index` and retention on MinIO, and `reproduce`."""

import os
import random
import re
import shutil
import sys
from contextlib import chdir
from itertools import product
from pathlib import Path

from msgspec.structs import replace

from benchmarks.channel import TAGS, channel_of, put_a_build
from benchmarks.measure import measure, median, wheelmend
from tests.support import indexer
from tests.support.own_index import MAIN
from tests.support.programs import wheelmend as run_here
from tests.support.proxy import Wire
from tests.support.release import Release
from tests.support.s3 import s3_server
from tests.support.sites import link_to, page_of
from tests.support.web import serve_folder
from tests.support.wheels import File, wheel_bytes
from wheelmend.index.encodings import read_page
from wheelmend.index.generated import empty_html
from wheelmend.index.links import Hosts
from wheelmend.index.page import Edit
from wheelmend.site.load import BUILTIN


def _site_file(scratch, release, channels=MAIN):
    store = f'[[stores]]\nname = "s3"\nurl = "s3://{release.buckets["s3"]}"\n'
    (path := scratch / "site.toml").write_text(store + channels)
    return path


def publish(results, inputs, scratch, options):
    noise, dist = random.Random(0).randbytes, scratch / "dist"
    dist.mkdir()
    for number in range(24):
        name = f"demo-1.0-cp3{10 + number % 6}-none-linux_arch{number // 6}.whl"
        (dist / name).write_bytes(
            wheel_bytes(name, {"demo.dat": File(noise(40_000_000), stored=True)})
        )
    usages = {"ours": [], "s3pypi": []}
    with s3_server(minio=True) as server, Wire(server.url) as wire:
        wire.delay = 0.05
        for way in [*usages] * 3:
            with Release(server) as release:
                command = wheelmend("publish", dist, "--config", _site_file(scratch, release))
                if way == "s3pypi":
                    command = [Path(sys.executable).with_name("s3pypi"), "upload", *dist.iterdir()]
                    command += [
                        "--bucket",
                        release.buckets["s3"],
                        "--s3-endpoint-url",
                        wire.urls["s3"],
                    ]
                usages[way].append(measure(command, release.environment(wire.urls)))
                assert sum(key.endswith(".whl") for key in release.keys("s3")) == 24
    ours, theirs = map(median, usages.values())
    what = "publish 24 wheels of 40 MB, with 50 ms added"
    results.note(f"{what}: seconds", f"{ours.seconds:.1f}; s3pypi {theirs.seconds:.1f}")
    results.check(f"{what}, against s3pypi", ours.seconds / theirs.seconds, "×", at_most=1)
    results.check(f"{what}: peak memory", ours.peak_mb, "MB", at_most=400)


def _as_generated(release):
    """What a take-over would leave, which for this many wheels takes a quarter of an hour."""
    for key in (each for each in release.keys(prefix=release.channel) if each.endswith(".html")):
        page = read_page(key, release.get(key), "s3", Hosts())
        told = {"requires_python": None, "upload_time": "2020-01-01T00:00:00.000000Z"}
        edits = [Edit(None, replace(link.entry, **told)) for link in page.each_link()]
        empty = read_page(key, empty_html(f"Links for {key.split('/')[-2]}"), "s3", Hosts())
        release.put(key, empty.render(edits), ContentType="text/html")


def index(results, inputs, scratch, options):
    wheels, text = 10 * options.check_wheels, BUILTIN.read_text()
    text = re.sub(r"(?m)^(indexer|public-url) = .*\n", "", text)
    (config := scratch / "site.toml").write_text(text.replace(".test]", ".test]\ngenerate = true"))
    command = wheelmend("index", "--config", config, "--cache-dir", scratch / "cache")
    with channel_of(wheels) as release:
        _as_generated(release)
        first = measure(command, release.environment())
        put_a_build(release, "3.0.0")
        ours = measure(command, release.environment())
        assert release.get(f"{release.channel}/cpu/torch/index.html").count(b">torch-3.0.0") == len(
            TAGS
        )
        what = f"index of {wheels:,} wheels after {len(TAGS)} new ones"
        results.note(f"{what}: seconds", f"{ours.seconds:.1f}; with no cache {first.seconds:.1f}")
        results.note(f"{what}: peak memory", f"{ours.peak_mb:.0f} MB")
        if indexer.TEST_INFRA:
            with chdir(scratch):
                rival = indexer.manage_v2_command(release)
                theirs = measure(rival, indexer.shim_environment(release, scratch)).seconds
            results.note(f"manage_v2 on {wheels:,} wheels: seconds", f"{theirs:.1f}")
            results.check(f"{what}, faster than that", theirs / ours.seconds, "×", at_least=5)


def _fill_with_nightlies(release, count):
    """All are hard links on disk to one upload of 4 MB, which nothing is to read."""
    names = [
        f"demo-1.0.dev{n // len(TAGS)}-{TAGS[n % len(TAGS)]}.whl" for n in range(count + len(TAGS))
    ]
    filler = File(random.Random(0).randbytes(4_000_000), stored=True)
    wheel = wheel_bytes(names[0], {"demo.dat": filler})
    release.put_wheel(f"packages/{names[0]}", wheel, ["s3"])
    folder = Path(release.server.folder, release.buckets["s3"], "packages")
    for name, ending in product(names[1:], ("", ".metadata")):
        shutil.copytree(
            folder / f"{names[0]}{ending}", folder / f"{name}{ending}", copy_function=os.link
        )
    link = link_to("NAME", wheel, folder="../../packages/")
    release.put(
        "simple/demo/index.html", page_of(*(link.replace("NAME", n) for n in names)), ["s3"]
    )
    return count * len(wheel)


def retire(results, inputs, scratch, options):
    seconds = []
    for count in (options.check_wheels // 10, options.check_wheels):
        with s3_server(minio=True) as server, Wire(server.url) as wire:
            release = Release(server)  # The buckets go with the server, so none is emptied.
            size = _fill_with_nightlies(release, count)
            config = _site_file(scratch, release, MAIN.replace("generate = true", ""))
            command = wheelmend("withdraw", "--keep-last", "1", "--remove", "--config", config)
            usage = measure(command, release.environment(wire.urls))
            assert len(release.keys(prefix="packages/")) == 2 * len(TAGS)
            moved = sum(each.received + each.sent for each in wire.requests)
        seconds.append(usage.seconds)
        what = f"retire {count:,} wheels of 4 MB"
        results.note(
            what, f"{usage.seconds:.1f} s, {usage.peak_mb:.0f} MB, {len(wire.requests):,} requests"
        )
        results.check(f"{what}: through the runner", 100 * moved / size, "%", at_most=1)
    results.check("retire: ten times the wheels take", seconds[1] / seconds[0], "×", at_most=12)


def reproduce(results, inputs, scratch, options):
    """The real torch wheel, reissued with the built-in recipe."""
    (scratch / "public").mkdir()
    served = []
    with serve_folder(scratch / "public", served=served) as url:
        config = scratch / "site.toml"
        config.write_text(f'[[stores]]\nname = "main"\nurl = "public"\n{MAIN}provenance = true\n')
        run_here("publish", inputs.real, "--config", config)
        fix = ("--package", "torch==2.14.1", "--recipe", "rocm-bare-names", "--build-tag", "1")
        [wheel] = run_here("repackage", *fix, "--config", config, "--json").json["wheels"]
        usage = measure(wheelmend("reproduce", f"{url}/{wheel['key']}", "--work-dir", scratch))
    share = sum(served) / (inputs.real.stat().st_size + wheel["size"])
    results.note("reproduce, 555 MB: seconds", f"{usage.seconds:.1f}")
    results.check("reproduce, 555 MB: read, of the two wheels", share, "×", at_most=1.01)
    results.check("reproduce, 555 MB: peak memory", usage.peak_mb, "MB", at_most=300)
