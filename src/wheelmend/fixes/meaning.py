"""When two spellings of a requirement mean the same."""

import ast
import re
from collections.abc import Hashable
from typing import NamedTuple, Self

from packaging.requirements import InvalidRequirement, Requirement
from packaging.utils import canonicalize_name

from wheelmend.wheel.label import VariantRequirement

_OPERAND = r"""(\w+|"[^"]*"|'[^']*')"""
_COMPARISON = re.compile(rf"{_OPERAND} (not in|in|[<>=!~]+) {_OPERAND}")
_MIRRORED = {"==": "==", "!=": "!=", "<": ">", ">": "<", "<=": ">=", ">=": "<="}
_PARTS = re.compile(r"(?s)([\w.-]*)\s*(\[[^\]]*\])?\s*(@\s*\S*|[^;]*);?(.*)")


class RequirementLine(NamedTuple):
    """A requirement cut into its parts as they are spelled, even one that does not parse."""

    name: str
    extras: str
    versions: str
    """A specifier, or `@` and a URL."""
    marker: str

    @classmethod
    def of(cls, text: str) -> Self:
        """Cuts a line. Parentheses around the versions are dropped."""
        match = _PARTS.match(text.strip())
        assert match
        name, extras, versions, marker = (part.strip() for part in match.groups(""))
        versions = versions.rstrip(";") if versions.startswith("@") else versions.strip("() ")
        return cls(name, extras, versions, marker.lstrip("; "))

    @property
    def subject(self) -> Hashable:
        """A value that is equal for lines that differ at most in their versions."""
        return meaning(str(self._replace(versions="")))

    def __str__(self) -> str:
        gap = " " if self.versions.startswith("@") else ""  # A URL may hold a semicolon.
        marker = self.marker and f"{gap}; {self.marker}"
        return f"{self.name}{self.extras}{gap}{self.versions}{marker}"


def meaning(text: str) -> Hashable:
    """A value that is equal for requirements that mean the same.

    One that does not parse is compared by its spelling.
    """
    try:
        requirement = VariantRequirement(text)
    except InvalidRequirement:
        rest = text.strip().removeprefix(_typed_name(text))
        return project_of(text), re.sub(r"[\s()]", "", rest).replace("'", '"')
    return (
        canonicalize_name(requirement.name),
        frozenset(map(canonicalize_name, requirement.extras)),
        requirement.specifier,
        requirement.url,
        requirement.marker and _marker_meaning(str(requirement.marker)),
    )


def project_of(text: str) -> str:
    """The project that a requirement names, even one that does not parse."""
    return canonicalize_name(_typed_name(text))


def _typed_name(text: str) -> str:
    return re.split(r"[^\w.-]", text.strip())[0]


def extras_in_marker(requirement: Requirement) -> list[str]:
    """The extras under which the requirement applies."""
    comparisons = map(_comparison, _COMPARISON.finditer(str(requirement.marker or "")))
    return [value for name, operator, value in comparisons if (name, operator) == ("extra", "==")]


def _comparison(match: re.Match[str]) -> tuple[str, str, str]:
    left, operator, right = match.groups()
    if left[0] in "\"'" and operator in _MIRRORED:
        left, operator, right = right, _MIRRORED[operator], left
    value = right.strip("\"'")
    return left, operator, canonicalize_name(value) if left == "extra" else value


def _marker_meaning(marker: str) -> Hashable:
    # With its comparisons quoted, a marker is a Python expression.
    quoted = _COMPARISON.sub(lambda match: repr(repr(_comparison(match))), marker)
    return _unordered(ast.parse(quoted, mode="eval").body)


def _unordered(node: ast.expr) -> Hashable:
    if not isinstance(node, ast.BoolOp):
        return ast.dump(node)
    operands = list(node.values)
    terms = set()
    for operand in operands:
        if isinstance(operand, ast.BoolOp) and type(operand.op) is type(node.op):
            operands += operand.values
        else:
            terms.add(_unordered(operand))
    return type(node.op).__name__, frozenset(terms)
