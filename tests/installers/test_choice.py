"""Who wins among wheels of one version, on systems that this machine can't be."""

import pytest

from wheelmend.index.entry import Entry
from wheelmend.installers.choice import miss_of

ALL, SOME, NO_ONE = "everyone", "some", "no one"


@pytest.mark.parametrize(
    ("ours", "theirs", "reaches"),
    [
        ("cp312-cp312-manylinux_2_28_x86_64", "9-cp312-cp312-manylinux2014_x86_64", ALL),
        ("9-cp312-cp312-manylinux2014_x86_64", "cp312-cp312-manylinux_2_28_x86_64", SOME),
        ("cp312-cp312-manylinux2014_x86_64", "cp312-cp312-manylinux_2_17_x86_64", NO_ONE),
        ("cp312-cp312-manylinux_2_28_x86_64", "1-cp312-cp312-manylinux_2_28_aarch64", ALL),
        ("cp312-cp312-manylinux_2_28_x86_64", "1-cp312-cp312-musllinux_1_2_x86_64", ALL),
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
