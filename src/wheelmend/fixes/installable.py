"""Holds a fixed wheel to what installers accept, whichever fix made the change."""

import re
from collections.abc import Callable, Iterator
from functools import partial

from wheelmend.binary.elf.search import installed_path
from wheelmend.errors import FixError
from wheelmend.wheel.metadata import MetadataFields
from wheelmend.wheel.name import WheelName
from wheelmend.wheel.wheel import Wheel

_LONGEST_NAME = 255


def require_still_installs(old: Wheel, new: Wheel) -> None:
    """Raises FixError for a fault that the edits bring in. One that was there may stay."""
    for path, problem in (*_broken_files(old, new), *_lost_label(old, new), *_bad_names(old, new)):
        raise FixError(
            f"The fixes would keep {old.name} from installing as it should: {path} {problem}.",
            "Correct the recipe, or the file or diff that it names.",
        )


def is_in_scripts_subfolder(wheel: Wheel, path: str) -> bool:
    """Whether the member lies in a folder among the wheel's own scripts, which uv refuses."""
    scripts = wheel.dist_info.removesuffix("dist-info") + "data/scripts/"
    return path.startswith(scripts) and "/" in path.removeprefix(scripts)


def _broken_files(old: Wheel, new: Wheel) -> Iterator[tuple[str, str]]:
    judges: dict[str, Callable[[bytes], str | None]] = {
        "METADATA": partial(_metadata_problem, new.name),
        "WHEEL": _wheel_problem,
        "entry_points.txt": _entry_points_problem,
    }
    for name, problem_of in judges.items():
        before, after = f"{old.dist_info}/{name}", f"{new.dist_info}/{name}"
        was = old.entries.get(before)
        if after not in new or (was and was.content is new.entries[after].content):
            continue
        problem = problem_of(new.read(after, against_record=False))
        if problem and not (was and problem_of(old.read(before, against_record=False))):
            yield after, problem


def _metadata_problem(name: WheelName, data: bytes) -> str | None:
    from packaging.specifiers import SpecifierSet

    from wheelmend.wheel.label import requirement_of

    fields = MetadataFields.parse(data)
    if lacking := [each for each in ("Metadata-Version", "Name") if not fields.values(each)]:
        return f"would have no {lacking[0]}"
    try:
        data.decode()
        for line in fields.values("Requires-Dist"):
            requirement_of(name, line)
        for line in fields.values("Requires-Python"):
            SpecifierSet(line)
    except ValueError as error:
        return f"could not be parsed ({' '.join(str(error).splitlines()[:2])[:300]})"
    return None


def _wheel_problem(data: bytes) -> str | None:
    version = "".join(MetadataFields.parse(data).values("Wheel-Version")[:1])
    return None if re.fullmatch(r"1\.\d+", version) else "would have no Wheel-Version of 1.x"


def _entry_points_problem(data: bytes) -> str | None:
    from wheelmend.wheel.entry_points import parse_entry_points

    try:
        scripts = [each for each in parse_entry_points(data) if each.is_script]
    except ValueError as error:
        return f"could not be parsed ({error})"
    return next((each.described(fault) for each in scripts if (fault := each.malformed())), None)


def _lost_label(old: Wheel, new: Wheel) -> Iterator[tuple[str, str]]:
    from wheelmend.wheel.label import VARIANT_JSON, label_problem

    if new.name.label and label_problem(new) and not label_problem(old):
        yield (
            f"{new.dist_info}/{VARIANT_JSON}",
            f"would no longer define the label {new.name.label}",
        )


def _bad_names(old: Wheel, new: Wheel) -> Iterator[tuple[str, str]]:
    on_windows = new.name.platform.startswith("win")
    ignores_case = on_windows or new.name.platform.startswith("macosx")

    def place(path: str) -> str:
        return installed_path(path).lower() if ignores_case else installed_path(path)

    added = [path for path in new.files() if path not in old]
    if not added:
        return
    # A member that only moves with its .data folder, as in a relabel, keeps its place.
    known = {installed_path(path) for path in old.files() if path not in new}
    added = [path for path in added if installed_path(path) not in known]
    holders = {place(path): path for path in new.files() if path in old}
    for path in added:
        holder = holders.setdefault(place(path), path)
        if holder != path and not new.has_same_content(path, new, holder):
            yield path, f"would be installed over {holder}"
        elif is_in_scripts_subfolder(new, path):
            yield path, "would lie in a folder among the scripts, which uv refuses"
        elif max(len(name.encode()) for name in path.split("/")) > _LONGEST_NAME:
            yield path, f"would have a name of over {_LONGEST_NAME} bytes"
        elif on_windows and (character := re.search(r'[<>:"|?*]', path)):
            yield path, f"would have a {character[0]} in its name, which Windows refuses"
