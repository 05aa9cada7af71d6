"""Checks that the file name, METADATA and WHEEL tell one story, and a true one."""

import re
from collections.abc import Iterator

from packaging.requirements import InvalidRequirement, Requirement
from packaging.specifiers import InvalidSpecifier, SpecifierSet
from packaging.tags import parse_tag
from packaging.utils import canonicalize_name, canonicalize_version

from wheelmend.audit import mends
from wheelmend.audit.declared import requires_python, value
from wheelmend.audit.findings import Check, Finding, FixTable, Severity
from wheelmend.audit.subject import Subject
from wheelmend.binary.native import ANY_PROCESSOR, Format
from wheelmend.spelling import some
from wheelmend.wheel.label import VARIANT_JSON, label_problem
from wheelmend.wheel.metadata import MetadataFields

_LONGEST_TAG = 200
_TAG = r"\w+(\.\w+)*(-\w+(\.\w+)*){2}"
# Slips that older installers let pass, and that have only one meaning.
_CORRECTIONS = {
    r"((?:>=|<)\s*\d+(?:\.\d+)*)\.\*": r"\1",  # >=1.8.*
    r"(>=\s*\d[\w.]*)\+[\w.]+": r"\1",  # >=1.8+cpu
    r"(?<=[\d*])\s*(?=(?:[<>]=?|!=)\s*\d)": ",",  # >=1.8<2
}


def metadata(subject: Subject) -> Iterator[Finding]:
    """Finds what installers miss or can't parse in METADATA and WHEEL."""
    wheel, declared = subject.wheel, subject.declared
    required = (
        ("METADATA", declared.metadata, ("Metadata-Version", "Name", "Version")),
        ("WHEEL", declared.wheel, ("Wheel-Version",)),
    )
    for name, headers, fields in required:
        path = f"{wheel.dist_info}/{name}"
        if path not in wheel:
            fixes: tuple[FixTable, ...] = ({"kind": "retag"},) if name == "WHEEL" else ()
            yield Finding(Check.METADATA, Severity.ERROR, path, "is missing", fixes)
        elif headers is not None and (lacking := [f for f in fields if not value(headers, f)]):
            yield Finding(Check.METADATA, Severity.ERROR, path, f"has no {some(lacking)}")
    for line in declared.invalid_requirements:
        message = f"has a Requires-Dist that installers can't parse: {line}"
        path = f"{wheel.dist_info}/METADATA"
        yield Finding(Check.METADATA, Severity.ERROR, path, message, _corrected(line))
    if declared.metadata is not None:
        yield from _unparsed(declared.metadata, f"{wheel.dist_info}/METADATA")
    if not re.match(r"1(\.|$)|$", version := value(declared.wheel, "Wheel-Version")):
        message = f"has the Wheel-Version {version}, and installers take only 1.x"
        yield Finding(Check.METADATA, Severity.ERROR, f"{wheel.dist_info}/WHEEL", message)


def _unparsed(fields: MetadataFields, path: str) -> Iterator[Finding]:
    try:
        bytes(fields).decode()
    except UnicodeDecodeError as error:
        message = f"is not UTF-8 at byte {error.start:,}, so pip refuses the wheel"
        yield Finding(Check.METADATA, Severity.ERROR, path, message)
    pythons = requires_python(fields)
    try:
        SpecifierSet(pythons)
    except InvalidSpecifier:
        message = f"has the Requires-Python {pythons}, which pip ignores and uv may refuse"
        yield Finding(Check.METADATA, Severity.WARNING, path, message)


def _corrected(line: str) -> tuple[FixTable, ...]:
    requirement, semicolon, marker = line.partition(";")
    # A name may end in a digit, so the corrections start at the first operator.
    name, *rest = re.split(r"(?=[<>=!~])", requirement, maxsplit=1)
    versions = "".join(rest)
    for slip, correction in _CORRECTIONS.items():
        versions = re.sub(slip, correction, versions)
    try:
        meant = Requirement(name + versions + semicolon + marker)
    except (InvalidRequirement, SyntaxError, RecursionError):
        return ()
    return mends.remove_requirement(line), mends.add_requirement(meant)


def names(subject: Subject) -> Iterator[Finding]:
    """Finds a project or version that is not the file name's."""
    wheel, headers = subject.wheel, subject.declared.metadata
    name = wheel.name
    folder_project, _, folder_version = wheel.dist_info.removesuffix(".dist-info").rpartition("-")
    claims = (
        (f"{wheel.dist_info}/METADATA", value(headers, "Name"), value(headers, "Version")),
        (wheel.dist_info, folder_project, folder_version),
    )
    for path, project, version in claims:
        if project and canonicalize_name(project) != name.project:
            message = f"names the project {project}, but the file name has {name.distribution}"
            yield Finding(Check.NAME_MISMATCH, Severity.ERROR, path, message)
        if version and _normal(version) != _normal(name.version):
            message = f"has the version {version}, but the file name has {name.version}"
            fix: FixTable = {"kind": "relabel", "version": name.version}
            yield Finding(Check.NAME_MISMATCH, Severity.ERROR, path, message, (fix,))


def _normal(version: str) -> str:
    # Older tools wrote `_` for `+` and `!` in a folder's name.
    return canonicalize_version(version[:_LONGEST_TAG]).replace("+", "_").replace("!", "_")


def tags(subject: Subject) -> Iterator[Finding]:
    """Finds tags in WHEEL that are not the file name's."""
    wheel, headers = subject.wheel, subject.declared.wheel
    if headers is None:
        return
    path = f"{wheel.dist_info}/WHEEL"
    fixes: tuple[FixTable, ...] = ({"kind": "retag"},)
    lines = headers.values("Tag")
    well_formed = all(len(line) <= _LONGEST_TAG and re.fullmatch(_TAG, line) for line in lines)
    if not well_formed or {tag for line in lines for tag in parse_tag(line)} != wheel.name.tags:
        expected = f"{wheel.name.python}-{wheel.name.abi}-{wheel.name.platform}"
        message = f"has the tags {some(lines) or '(none)'}, but the file name has {expected}"
        yield Finding(Check.TAG_MISMATCH, Severity.ERROR, path, message, fixes)
    if (build := value(headers, "Build")) != wheel.name.build:
        message = f"has the build tag {build!r}, but the file name has {wheel.name.build!r}"
        yield Finding(Check.TAG_MISMATCH, Severity.WARNING, path, message)


def label(subject: Subject) -> Iterator[Finding]:
    """Finds a variant label that `variant.json` does not define, or that file without a label."""
    wheel = subject.wheel
    path = f"{wheel.dist_info}/{VARIANT_JSON}"
    if not wheel.name.label:
        if path in wheel:
            message = "is ignored, since the file name has no variant label"
            yield Finding(Check.VARIANT_LABEL, Severity.WARNING, path, message)
    elif path in subject.members and subject.members[path].damage:
        return  # That is a corrupt member.
    elif problem := label_problem(wheel):
        yield Finding(Check.VARIANT_LABEL, Severity.ERROR, path, problem)


def purelib(subject: Subject) -> Iterator[Finding]:
    """Finds native code in a wheel that calls itself pure."""
    wheel = subject.wheel
    if value(subject.declared.wheel, "Root-Is-Purelib").lower() != "true":
        return
    native = [
        path
        for path, each in subject.natives.items()
        if (each.format == Format.ELF or not each.is_program)
        and each.processors != (ANY_PROCESSOR,)
        and not re.match(r"[^/]+\.data/(?!purelib/)", path)
    ]
    if native:
        path = f"{wheel.dist_info}/WHEEL"
        message = (
            f"says Root-Is-Purelib: true, but the wheel holds native code ({some(native, 3)}); "
            "where purelib and platlib differ, it lands apart from the wheels that need it"
        )
        fix = mends.on_member(
            "patch-text",
            path,
            find=r"(?i)Root-Is-Purelib:\s*true",
            replace="Root-Is-Purelib: false",
        )
        fixes = ({**fix, "regex": True},)
        yield Finding(Check.NATIVE_IN_PURELIB, Severity.WARNING, path, message, fixes, (*native,))
