"""What comes with a variant label (PEP 825): `variant.json`, and four markers."""

import json
import re

from packaging.requirements import Requirement

from wheelmend.wheel import limits
from wheelmend.wheel.name import WheelName
from wheelmend.wheel.wheel import Wheel

VARIANT_JSON = "variant.json"
_LARGEST_VARIANT_JSON = limits.MIB

_OPERAND = r"""(\b\w+\b|"[^"]*"|'[^']*')"""
_COMPARISON = re.compile(rf"{_OPERAND}\s*(not\s+in\b|in\b|===|[=!~]=|[<>]=?)\s*{_OPERAND}")
_VARIANT_COMPARISON = re.compile(
    r"""["'].* in variant_(namespaces|features|properties)"""
    r"""|["'].* variant_label|variant_label .*["']"""
)
_STAND_IN = re.compile(r'platform_version == "variant:((?:[0-9a-f]{2})+)"')


def label_problem(wheel: Wheel) -> str | None:
    """What keeps installers from finding the properties of the wheel's label in `variant.json`."""
    path, label = f"{wheel.dist_info}/{VARIANT_JSON}", wheel.name.label
    if path not in wheel:
        return f"is missing, but the file name has the variant label {label}"
    data = wheel.read(path, against_record=False)
    limits.require_within(_LARGEST_VARIANT_JSON, len(data), f"The size of {path}")
    try:
        document = json.loads(data)
    except (ValueError, RecursionError):
        return "is not JSON"
    variants = document.get("variants") if isinstance(document, dict) else None
    if isinstance(variants, dict) and label in variants:
        return None
    return f'has no entry in "variants" for the label {label}'


class VariantRequirement(Requirement):
    """A requirement that may use the variant markers, which packaging can't parse.

    In `marker`, each such comparison has a stand-in that is never true. `str` gives it back.
    """

    def __init__(self, text: str) -> None:
        super().__init__(_COMPARISON.sub(_stand_in, text) if "variant_" in text else text)

    def __str__(self) -> str:
        return _STAND_IN.sub(_original, super().__str__())


def _stand_in(match: re.Match[str]) -> str:
    spelled = " ".join(" ".join(match.groups()).split()).replace("'", '"')
    if not _VARIANT_COMPARISON.fullmatch(spelled):
        return match[0]
    spelled = " :: ".join(part.strip() for part in spelled.split("::"))
    return f' platform_version == "variant:{spelled.encode().hex()}" '


def _original(match: re.Match[str]) -> str:
    return bytes.fromhex(match[1]).decode(errors="replace")


def requirement_of(name: WheelName, line: str) -> Requirement:
    """Parses a wheel's Requires-Dist line. Raises ValueError if its installers may not.

    Only a label keeps a wheel from the installers that know no variant markers.
    """
    return VariantRequirement(line) if name.label else Requirement(line)
