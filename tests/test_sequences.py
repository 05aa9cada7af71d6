"""Random sequences of all that happens to a release. After each exit 0, pip and uv get what the
command said they would. `WHEELMEND_SEQUENCES=N` runs N longer ones for each kind of store.
"""

import os
import random
import re
import tempfile
from collections import Counter
from itertools import product
from pathlib import Path

import pytest

from tests.support.programs import INSTALLERS, install
from tests.support.release import metadata_of
from tests.support.sites import StaticSite, link_to, page_of
from tests.support.wheels import contents, sha256, wheel_bytes

MANY = int(os.environ.get("WHEELMEND_SEQUENCES", "0"))
SITE = """\
public-url = "https://wheels.example.org"
[[stores]]
name = "main"
url = "{url}"
[channels.rc]
pages = "rc/{{project}}/index.html"
wheels = "rc/files"
promotes-to = "stable"
[channels.stable]
pages = "stable/{{project}}/index.html"
wheels = "stable/files"
"""
VERSIONS = ["1.0", "1.0", "1.1"]
CHANNELS = ["rc", "rc", "stable"]
REFUSALS = (2, 3, 5)


STEPS = [
    "upload",
    "reindex",
    "fix_in_place",
    "reissue",
    "relabel",
    "promote",
    "withdraw",
    "rollback",
]


class Release:
    """Each step draws its arguments from `chance`."""

    def __init__(self, site, chance):
        self.site, self.chance, self.done, self.builds, self.runs = site, chance, Counter(), 0, []

    def pick(self):
        """A channel that has wheels, and a version."""
        channel = self.chance.choice([each for each in CHANNELS if self.wheels(each)] or ["rc"])
        versions = sorted({name.split("-")[1].partition("+")[0] for name in self.wheels(channel)})
        return channel, self.chance.choice(versions or VERSIONS)

    def wheels(self, channel):
        files = self.site.files()
        keys = (key for key in files if key.startswith(f"{channel}/") and key.endswith(".whl"))
        return {key.rpartition("/")[2]: self.site.get(key) for key in keys}

    def upload(self, version=None):
        """A rebuild, if the version is there already."""
        self.builds, version = self.builds + 1, version or self.chance.choice(VERSIONS)
        name = f"demo-{version}-py3-none-any.whl"
        self.done["rebuild" if name in self.wheels("rc") else "upload"] += 1
        files = {"demo.py": f"build = {self.builds}\na = 0\nb = 0\n"}
        self.site.put(f"rc/files/{name}", wheel := wheel_bytes(name, files))
        self.site.put(f"rc/files/{name}.metadata", metadata_of(wheel))
        self.reindex("rc")

    def reindex(self, channel=None):
        """As a generator does that lists the folder, and keeps no yank."""
        links, channel = [], channel or self.pick()[0]
        for name, wheel in self.wheels(channel).items():
            sidecar = self.site.get(f"{channel}/files/{name}.metadata")
            announced = f' data-core-metadata="sha256={sha256(sidecar)}"' if sidecar else ""
            links.append(link_to(name, wheel, announced, "../files/"))
        if links:
            self.site.put(f"{channel}/demo/index.html", page_of(*links), ContentType="text/html")

    def command(self, what, channel, *args):
        """Returns the result if the command succeeded. A refusal must change nothing."""
        before, result = self.site.files(), self.site.run(*args, expect=None)
        if result.status:
            print(result.json["error"]["cause"])
            assert result.status in REFUSALS, result.stderr
            assert self.site.files() == before
            return None
        if run := result.json["run"]:
            self.runs.append((channel, run))
            self.done[what] += 1
        wheels = [each for each in result.json["wheels"] if each["status"] != "not-applicable"]
        self.check(channel, wheels, result.stderr, is_yank=what == "yank")
        return result

    def installed(self, installer, channel, requirement):
        """The files that tell one wheel from another, or None if nothing is installed."""
        target = Path(tempfile.mkdtemp(dir=self.site.folder))
        index = ("--index-url", f"{self.site.url}/{channel}/")
        done = install(installer, target, *index, requirement, check=False)
        assert not re.search(r"(?i)hash.*match|404|inconsistent", done.stderr), done.stderr
        paths = [target / "demo.py", *target.glob("*/WHEEL"), *target.glob("*/METADATA")]
        return None if done.returncode else [path.read_bytes() for path in paths]

    def check(self, channel, wheels, log, is_yank):
        held, promised = self.wheels(channel), {}
        for wheel in wheels:
            if (name := wheel["filename"]) in held:
                assert wheel["sha256"] in (None, sha256(held[name]))
                promised.setdefault(name.split("-")[1], []).append(name)
            else:
                assert name.encode() not in (self.site.get(f"{channel}/demo/index.html") or b"")
        for installer, (version, names) in product(INSTALLERS, promised.items()):
            if is_yank:
                got = self.installed(installer, channel, "demo")
                assert got not in [telling_files(held[name]) for name in names]
                continue
            # Only a warning that names the other file excuses getting it.
            named = re.findall(r"installers take (\S+) in place of", log)
            allowed = [telling_files(held[name]) for name in (*names, *named)]
            assert self.installed(installer, channel, f"demo==={version}") in allowed, (
                installer,
                log,
            )

    def fix(self, what, channel, version, fix, *flags):
        self.site.recipe.write_text(f'name = "x"\n[[fix]]\n{fix}\n')
        chosen = ("--channel", channel, "--package", "demo", "--version", version)
        return self.command(
            what, channel, "repackage", *chosen, "--recipe", self.site.recipe, *flags
        )

    def fix_in_place(self, *flags):
        """Beyond its own report: the newest build has the fix, unless a warning says otherwise."""
        (channel, version), which = self.pick(), self.chance.choice("ab")
        fix = (
            f'kind = "patch-text"\npath = "demo.py"\nfind = "{which} = 0"\nreplace = "{which} = 1"'
        )
        result = self.fix("reissue" if flags else "fix", channel, version, fix, *flags)
        original = self.wheels(channel).get(f"demo-{version}-py3-none-any.whl")
        if result and original and not re.search("in place of", result.stderr):
            got = self.installed("uv", channel, f"demo==={version}")[0].splitlines()
            assert f"{which} = 1".encode() in got
            assert got[0] == contents(original)["demo.py"].splitlines()[0]

    def reissue(self):
        builds = re.findall(r"-(\d+)-py3", " ".join(self.site.files()))
        newest = max(map(int, builds), default=0)
        self.fix_in_place("--build-tag", self.chance.choice([1, newest + 1, newest + 1]))

    def relabel(self):
        self.fix("relabel", "rc", self.pick()[1], 'kind = "relabel"\nlocal = "x"')

    def promote(self):
        chosen = ("--package", f"demo=={self.pick()[1]}", "--from", "rc", "--to", "stable")
        self.command("promote", "stable", "promote", *chosen)

    def withdraw(self):
        (channel, version), what = self.pick(), self.chance.choice(["yank", "removal"])
        chosen = ("--channel", channel, "--package", f"demo=={version}", "--reason", "broken")
        self.command(what, channel, "withdraw", *chosen, *["--remove"] * (what == "removal"))

    def rollback(self):
        if self.runs:
            channel, run = self.chance.choice([self.runs[-1], *self.runs[-3:]])
            self.command("rollback", channel, "rollback", run)


def telling_files(wheel):
    files = contents(wheel)
    return [
        next(files[p] for p in files if p.endswith(end)) for end in ("demo.py", "WHEEL", "METADATA")
    ]


@pytest.mark.parametrize("number", range(MANY or 1))
@pytest.mark.parametrize("url", ["web", pytest.param("s3://a-bucket", marks=pytest.mark.minio)])
def test_pip_and_uv_get_what_each_command_said(url, number, server, tmp_path):
    chance = random.Random(f"{url} {number}")
    steps = [*STEPS, "upload", "reissue", "rollback", "rollback"] * (2 if MANY else 1)
    with StaticSite(tmp_path, SITE.format(url=url), server) as site:
        release = Release(site, chance)
        release.upload("1.0")
        for step in chance.sample(steps, len(steps)):
            print(step)
            getattr(release, step)()
    print(dict(release.done))
    assert release.runs
