"""A site of two channels, and the commands of a release week as one-liners."""

from pathlib import Path
from tempfile import mkdtemp

from tests.support.programs import INSTALLERS, install
from tests.support.two_channels import TwoChannels
from tests.support.wheels import sha256

NAME = "demo-1.0-py3-none-any.whl"
KEY, RELEASED = f"test/cpu/{NAME}", f"stable/cpu/{NAME}"
PIN = ("--package", "demo==1.0", "--variant", "cpu")


def module(build=1, a=0, b=0):
    return f"build = {build}\na = {a}\nb = {b}\n"


class Week(TwoChannels):
    """The test channel starts with one wheel, whose module has two lines to fix."""

    def __init__(self, root):
        super().__init__(root)
        self.vault = root / ".main.wheelmend"
        self.flags = ("--config", root / "site.toml", "--json")
        self.publish(KEY, {"demo.py": module()})

    def rebuild(self, key=KEY, **lines):
        """The owner's CI uploads another build under the same name."""
        page = f"{key.rpartition('/')[0]}/demo/index.html"
        kept = [line for line in self.get(page).splitlines(True) if NAME.encode() not in line]
        self.put(page, b"".join(kept))
        return self.publish(key, {"demo.py": module(**{"build": 2} | lines)})

    def recipe(self, line):
        fix = f'kind = "patch-text"\npath = "demo.py"\nfind = "{line} = 0"\nreplace = "{line} = 1"'
        (path := self.root / f"{line}.toml").write_text(f'name = "set-{line}"\n[[fix]]\n{fix}\n')
        return path

    def fixing(self, line="a", channel="test"):
        return ("repackage", *PIN, "--channel", channel, "--recipe", self.recipe(line))

    def withdrawing(self, reason="broken", channel="test"):
        return ("withdraw", *PIN, "--channel", channel, "--reason", reason)

    promoting = ("promote", *PIN, "--from", "test", "--to", "stable")

    def run(self, *args):
        """The id of the run that the command made."""
        return self(*args).json["run"]

    def fix(self, line="a", channel="test", *flags):
        return self.run(*self.fixing(line, channel), *flags)

    def reissue(self, line="b", channel="test", tag=1):
        return self.fix(line, channel, "--build-tag", tag)

    def promote(self, *flags):
        return self.run(*self.promoting, *flags)

    def yank(self, reason="broken", channel="test"):
        return self.run(*self.withdrawing(reason, channel))

    def remove(self, reason="broken", channel="test"):
        return self.run(*self.withdrawing(reason, channel), "--remove", "--overwrite-release")

    def states(self):
        return {run["id"]: run["state"] for run in self("runs").json["runs"]}

    def refused(self, *args, expect=5):
        """The error of a command that must change nothing."""
        before, result = self.files(), self(*args, expect=expect)
        assert self.files() == before
        return result.stderr

    def vault_files(self):
        return {path: sha256(path) for path in self.vault.rglob("*") if path.is_file()}

    def gets(self, channel="test", requirement="demo", variant="cpu"):
        """The module that pip and uv install, or None if neither finds one."""
        found = set()
        for installer in INSTALLERS:
            target = Path(mkdtemp(dir=self.root))
            flags = ("--index-url", f"{self.url}/{channel}/{variant}", requirement)
            done = install(installer, target, *flags, check=False)
            assert "hash" not in done.stderr.lower(), done.stderr
            found.add(None if done.returncode else (target / "demo.py").read_text())
        [agreed] = found
        return agreed
