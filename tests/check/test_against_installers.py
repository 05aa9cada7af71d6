"""Over generated indexes, `check` has an error exactly where pip or uv fails to install a project.

`WHEELMEND_INDEXES=N` tries N seeds.
"""

import os
import random
import sys
from tempfile import mkdtemp

import pytest

from tests.support.programs import INSTALLERS, install
from tests.support.two_channels import TwoChannels

MANY = int(os.environ.get("WHEELMEND_INDEXES", "0"))
MINOR = sys.version_info.minor
OURS, OTHER = (f"cp3{each}-cp3{each}" for each in (MINOR, MINOR + 1))
LINUX = f"manylinux_2_17_{os.uname().machine}"
TAGS = [*["py3-none-any"] * 8, f"{OURS}-{LINUX}", f"cp38-abi3-{LINUX}", f"{OTHER}-{LINUX}"]
TAGS += [f"{OURS}-win_amd64", "py2-none-any"]
PYTHONS = [*[""] * 10, ">=3.8", f">3.{MINOR}.99", f"<3.{MINOR}", f"!=3.{MINOR}.*"]
SPECIFIERS = [*[""] * 5, ">=1", ">=2", "<2", "==1.0", "==2.0", ">2"]
MARKERS = [*[""] * 6, '; sys_platform == "win32"', '; os_name == "posix"', '; extra == "more"']
NAMES = ["app", "aaa", "bbb", "ccc"]


def fill(site, chance):
    """Each project requires only later ones, and `absent`, which has no page."""
    for position, name in enumerate(NAMES):
        versions = ["1.0", "2.0", *["3.0rc1"] * (chance.random() < 0.2)] if position else ["1.0"]
        for version in (each for each in versions if not position or chance.random() < 0.9):
            later = [each for each in NAMES[position + 1 :] if chance.random() < 0.6]
            later += ["absent"] * (chance.random() < 0.05)
            lines = ["Provides-Extra: more"] + [
                f"Requires-Dist: {each}{'[more]' * (chance.random() < 0.2)}"
                f"{chance.choice(SPECIFIERS)}{chance.choice(MARKERS)}"
                for each in later
            ]
            tags, python, attributes = "py3-none-any", "", ""
            if position:
                tags, python = chance.choice(TAGS), chance.choice(PYTHONS)
                attributes += ' data-yanked=""' * (chance.random() < 0.12)
            lines += [f"Requires-Python: {python}"] * bool(python)
            if python and chance.random() < 0.5:
                attributes += f' data-requires-python="{python.replace("<", "&lt;")}"'
            metadata = "".join(f"{line}\n" for line in lines)
            site.publish(f"test/cpu/{name}-{version}-{tags}.whl", (), metadata, attributes)
            print(name, version, tags, attributes, lines)


@pytest.mark.parametrize("seed", range(MANY) or [0, 1, 2, 3, 25, 45])
def test_an_error_is_a_failed_install(tmp_path, seed):
    with TwoChannels(tmp_path) as site:
        config = site.root / "site.toml"
        config.write_text(config.read_text().replace(".test]", ".test]\nself-contained = true"))
        fill(site, random.Random(seed))
        flags = ("--index-url", f"{site.url}/test/cpu", "--only-binary", ":all:", "app")
        installs = [
            install(each, mkdtemp(dir=tmp_path), *flags, check=False, deps=True)
            for each in INSTALLERS
        ]
        result = site("check", "--channel", "test", "--package", "app", expect=None)
    failures = [each.stderr for each in installs if each.returncode]
    print(f"{len(failures)} of 2 installers fail.")
    assert result.status == (4 if failures else 0), (result.json["findings"], failures)
    assert "resolved" not in " ".join(result.json["unseen"])
