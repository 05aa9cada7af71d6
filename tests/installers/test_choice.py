"""Who wins among wheels of one version, on systems that this machine can't be."""

import subprocess
import sys

import pytest

from wheelmend.index.entry import Entry
from wheelmend.installers.choice import miss_of, runs_on
from wheelmend.wheel.name import WheelName

ALL, SOME, NO_ONE = "everyone", "some", "no one"


@pytest.mark.parametrize(
    ("ours", "theirs", "reaches"),
    [
        ("cp312-cp312-manylinux_2_28_x86_64", "9-cp312-cp312-manylinux2014_x86_64", ALL),
        ("9-cp312-cp312-manylinux2014_x86_64", "cp312-cp312-manylinux_2_28_x86_64", SOME),
        ("cp312-cp312-manylinux2014_x86_64", "cp312-cp312-manylinux_2_17_x86_64", NO_ONE),
        ("cp312-cp312-manylinux_2_28_x86_64", "1-cp312-cp312-manylinux_2_28_aarch64", ALL),
        ("cp312-cp312-manylinux_2_28_x86_64", "1-cp312-cp312-musllinux_1_2_x86_64", ALL),
        ("1-cp312-cp312-manylinux_2_28_x86_64", "cp312-cp312-linux_x86_64", SOME),
        ("1-cp312-cp312-musllinux_1_2_x86_64", "cp312-cp312-linux_x86_64", SOME),
        ("1-cp312-cp312-linux_x86_64.manylinux_2_28_x86_64", "cp312-cp312-linux_x86_64", ALL),
        ("cp312-cp312-linux_x86_64", "cp312-cp312-manylinux_2_28_x86_64", SOME),
        ("1-CP312-CP312-win_amd64", "cp312-cp312-win_amd64", SOME),
        ("cp315-abi3.abi3t-win_amd64", "cp315-cp315t-win_amd64", SOME),
        ("cp313-cp313t-win_amd64", "1-cp313-cp313-win_amd64", ALL),
        ("2-cp312-cp312-win_amd64", "10-cp312-cp312-win_amd64", NO_ONE),
        ("cp39-abi3-win_amd64", "cp312-cp312-win_amd64", SOME),
        ("cp312-cp312-win_amd64", "1-cp39-abi3-win_amd64", ALL),
        ("cp312-cp312-macosx_10_9_universal2", "cp312-cp312-macosx_11_0_arm64", SOME),
        ("cp312-cp312-macosx_14_0_arm64", "1-cp312-cp312-macosx_11_0_arm64", ALL),
        ("py3-none-any", "cp312-cp312-win_amd64", SOME),
        ("py3-none-any", "1-py2.py3-none-any", NO_ONE),
        ("pp310-pypy310_pp73-win_amd64", "1-pp310-pypy310_pp73-win_amd64", NO_ONE),
    ],
)
def test_the_better_tag_wins_and_then_the_higher_build(ours, theirs, reaches):
    wheel, rival = (Entry(f"demo-1.0+cpu-{tags}.whl", "") for tags in (ours, theirs))
    unrelated = Entry(f"demo-1.0+cu130-99-{ours.lstrip('0123456789-')}.whl", "")
    miss = miss_of(wheel, [wheel, rival, unrelated, Entry("demo-1.0.tar.gz", "")], ())
    assert (ALL if miss is None else NO_ONE if miss.is_total else SOME) == reaches
    assert miss is None or rival.filename in miss.problem
    assert miss_of(wheel, [rival], [rival.filename]) is None


def test_of_twins_in_letter_case_neither_is_sure():
    wheel, twin = (Entry(f"{name}-1.0-py3-none-any.whl", "") for name in ("demo", "Demo"))
    assert not miss_of(wheel, [twin], ()).is_total


@pytest.mark.parametrize(
    ("tags", "pythons"),
    [
        ("cp315-abi3.abi3t", "3.15 3.15t 3.16 3.30t"),
        ("cp315-abi3t", "3.15t 3.30t"),
        ("cp312-abi3", "3.12 3.14 3.15 3.16"),
        ("cp314-cp314", "3.14"),
        ("cp314-cp314t", "3.14t"),
        ("cp314-none", "3.14 3.14t"),
        ("cp37-cp37m", "3.7"),
        ("cp27-cp27mu", "2.7"),
        ("cp312.cp314-cp312.cp314", "3.12 3.14"),
        ("py315-none", "3.15 3.15t 3.16 3.30t"),
        ("py2.py3-none", "2.7 3.7 3.12 3.14 3.14t 3.15 3.15t 3.16 3.30t"),
        ("py2-none", "2.7"),
        ("pp312-pypy312_pp73", ""),
    ],
)
def test_the_pythons_that_a_wheel_runs_on(tags, pythons):
    name = WheelName.parse(f"demo-1.0-{tags}-win_amd64.whl")
    asked = ["2.7", "3.7", "3.12", "3.14", "3.14t", "3.15", "3.15t", "3.16", "3.30t"]
    assert [python for python in asked if runs_on(name, python)] == pythons.split()


def test_the_import_leaves_out_the_slow_parts_of_packaging():
    code = "import sys, wheelmend.installers.choice; print(*sys.modules)"
    modules = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert not {"packaging.requirements", "packaging.specifiers"} & set(modules)
