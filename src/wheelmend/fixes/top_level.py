"""`top_level.txt`, from which `importlib.metadata` tells which project owns an import."""

from wheelmend.binary.elf.search import SITE_PACKAGES, installed_path
from wheelmend.wheel.edits import Put
from wheelmend.wheel.wheel import Wheel


def gone_names(wheel: Wheel) -> list[str]:
    """The names that the file lists, and that the wheel has no package or module of."""
    if _path(wheel) not in wheel:
        return []
    present = import_names(wheel)
    names = dict.fromkeys(map(_name, wheel.read(_path(wheel), against_record=False).splitlines()))
    return [name for name in names if name and name.partition("/")[0] not in present]


def import_names(wheel: Wheel) -> set[str]:
    """The names at the top of the installed wheel, less their suffixes."""
    places = (installed_path(path) for path in wheel.files() if ".dist-info/" not in path)
    inside = (place.removeprefix(f"{SITE_PACKAGES}/") for place in places)
    return {place.partition("/")[0].partition(".")[0] for place in inside}


def without_names(wheel: Wheel, names: list[str]) -> Put:
    """The edit that drops these names, and keeps all other bytes."""
    lines, unwanted = wheel.read(_path(wheel)).splitlines(keepends=True), set(names)
    return Put(_path(wheel), b"".join(line for line in lines if _name(line) not in unwanted))


def _path(wheel: Wheel) -> str:
    return f"{wheel.dist_info}/top_level.txt"


def _name(line: bytes) -> str:
    return line.decode("utf-8-sig", errors="replace").strip()
