"""A site whose wheels require each other."""

import sys

from tests.support.two_channels import TwoChannels

HERE = f"cp3{sys.version_info.minor}"
LINUX = "manylinux_2_17_x86_64"
PROMOTE = ("promote", "--from", "test", "--to", "stable", "--package")


class Site(TwoChannels):
    def add(self, release, *requires, tags="py3-none-any", on="test/cpu", python="", **more):
        lines = [f"Requires-Dist: {each}" for each in requires]
        lines += [f"Requires-Python: {python}"] * bool(python)
        key = f"{on}/{release.replace(' ', '-')}-{tags}.whl"
        return self.publish(key, metadata="".join(f"{line}\n" for line in lines), **more)

    def self_contained(self, value="true"):
        text = (path := self.root / "site.toml").read_text()
        for channel in ("test", "stable"):
            heading = f"[channels.{channel}]\n"
            text = text.replace(heading, f"{heading}self-contained = {value}\n")
        path.write_text(text)

    def findings(self, *flags, expect=0, channel="test", check="requirement-unsatisfied"):
        self.report = self("check", "--channel", channel, *flags, expect=expect).json
        found = self.report["findings"]
        return [(f["severity"], f["message"]) for f in found if check in ("", f["check"])]

    def unseen(self):
        return " ".join(self.report["unseen"])
