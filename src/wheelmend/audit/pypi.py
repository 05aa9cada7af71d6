"""What PyPI refuses in an upload, and installers accept. The rules are those of warehouse."""

import re
from collections.abc import Iterator

from packaging.metadata import InvalidMetadata, Metadata, parse_email
from packaging.requirements import Requirement

from wheelmend.audit.declared import LONGEST_REQUIREMENT, value
from wheelmend.audit.findings import Check, Finding, FixTable, Severity
from wheelmend.audit.subject import Subject
from wheelmend.wheel.limits import MIB

_USUAL_SIZE_LIMIT = 100 * MIB
_HIGHEST_SIZE_LIMIT = 1024 * MIB
_HIGHEST_RATIO = 50
_ANY_RATIO_UP_TO = 64 * MIB
_LONGEST_SUMMARY = 512
_LONGEST_URL_LABEL = 32
_METADATA_VERSIONS = ("1.0", "1.1", "1.2", "2.1", "2.2", "2.3", "2.4", "2.5")
_LINUX = "x86_64|i686|aarch64|armv7l|ppc64le|s390x"
_PLATFORMS = (
    "any|win32|win_(amd64|arm64|ia64)|linux_armv[67]l",
    f"manylinux(1|2010)_(x86_64|i686)|manylinux2014_({_LINUX}|ppc64)",
    rf"(many|musl)linux_\d+_\d+_({_LINUX}|riscv64)|manylinux_\d+_\d+_ppc64",
    r"macosx_(10_\d+|(1[1-5]|26)_0)_(arm64|x86_64|universal2?|intel|i386|ppc(64)?|fat(3|64)?)",
    r"ios_\d+_\d+_(arm64|x86_64)_iphone(os|simulator)",
    r"android_\d+_(arm64_v8a|armeabi_v7a|x86|x86_64)",
    r"pyemscripten_\d+_\d+_wasm32",
)


def refusals(subject: Subject) -> Iterator[Finding]:
    """All the checks of `--for-pypi`."""
    yield from _name(subject)
    yield from _size(subject)
    yield from _script_names(subject)
    if subject.declared.metadata is not None:
        yield from _classifiers(subject)
        yield from _direct_urls(subject)
        for problem in _metadata_problems(subject):
            yield _in_metadata(subject, Check.PYPI_METADATA, problem)


def _in_metadata(subject: Subject, check: Check, message: str, *fixes: FixTable) -> Finding:
    return Finding(check, Severity.ERROR, f"{subject.wheel.dist_info}/METADATA", message, fixes)


def _name(subject: Subject) -> Iterator[Finding]:
    name = subject.wheel.name
    if label := name.parsed_version.local:
        message = f"has the local label +{label}, which PyPI refuses"
        fix: FixTable = {"kind": "relabel", "local": ""}
        yield Finding(Check.PYPI_LOCAL_LABEL, Severity.ERROR, "", message, (fix,))
    for tag in name.platform.lower().split("."):
        if not any(re.fullmatch(pattern, tag) for pattern in _PLATFORMS):
            message = f"has the platform tag {tag}, which PyPI refuses"
            yield Finding(Check.PYPI_PLATFORM_TAG, Severity.ERROR, "", message)
    if name.label:
        message = f"has the variant label {name.label}, and PyPI takes no file name with one"
        yield Finding(Check.PYPI_FILE_NAME, Severity.ERROR, "", message)
    if name.distribution != (normal := name.project.replace("-", "_")):
        message = f"starts with {name.distribution}, and PyPI takes only {normal}"
        yield Finding(Check.PYPI_FILE_NAME, Severity.ERROR, "", message)
    # PyPI opens the folder by the file name's exact spelling, and installers by its meaning.
    if subject.wheel.dist_info != (spelled := f"{name.distribution}-{name.version}.dist-info"):
        message = f"is not spelled as in the file name, and PyPI looks only in {spelled}"
        yield Finding(Check.PYPI_FILE_NAME, Severity.ERROR, subject.wheel.dist_info, message)


def _script_names(subject: Subject) -> Iterator[Finding]:
    rule = "and PyPI takes only letters, digits, `_`, `.` and `-` in a script's name"
    for each in subject.entry_points:
        if each.is_script and not re.fullmatch(r"[\w.-]+", each.name):
            path = subject.entry_points_path
            yield Finding(Check.PYPI_SCRIPT_NAME, Severity.ERROR, path, each.described(rule))


def _size(subject: Subject) -> Iterator[Finding]:
    archive = subject.wheel.archive
    size, unpacked = archive.source.size, sum(m.file_size for m in archive.members.values())
    has = f"has {size / MIB:,.1f} MiB"
    if size > _HIGHEST_SIZE_LIMIT:
        message = f"{has}, and PyPI grants no project more than {_HIGHEST_SIZE_LIMIT // MIB:,} MiB"
        yield Finding(Check.PYPI_SIZE, Severity.ERROR, "", message)
    elif size > _USUAL_SIZE_LIMIT:
        message = f"{has}; PyPI takes {_USUAL_SIZE_LIMIT // MIB} MiB, unless it granted more"
        yield Finding(Check.PYPI_SIZE, Severity.WARNING, "", message)
    if unpacked > max(_ANY_RATIO_UP_TO, _HIGHEST_RATIO * size):
        message = f"unpacks to {unpacked // size:,} times its size; PyPI takes {_HIGHEST_RATIO}"
        yield Finding(Check.PYPI_SIZE, Severity.ERROR, "", message)


def _values(subject: Subject, field: str) -> list[str]:
    metadata = subject.declared.metadata
    return list(dict.fromkeys(metadata.values(field))) if metadata else []


def _classifiers(subject: Subject) -> Iterator[Finding]:
    from trove_classifiers import classifiers, deprecated_classifiers

    for each in _values(subject, "Classifier"):
        if each in classifiers:
            continue
        verdict = "has deprecated" if each in deprecated_classifiers else "does not know"
        message = f"has a classifier that PyPI {verdict}: {each}"
        fix: FixTable = {"kind": "edit-metadata", "field": "Classifier", "remove": (each,)}
        # Such a classifier is there to stop an upload, so no recipe takes it out.
        fixes = () if each.lower().startswith("private") else (fix,)
        yield _in_metadata(subject, Check.PYPI_CLASSIFIER, message, *fixes)


def _direct_urls(subject: Subject) -> Iterator[Finding]:
    """The URL is not shown, since it may hold a token."""
    for field in ("Requires-Dist", "Provides-Dist", "Obsoletes-Dist"):
        for line in _values(subject, field):
            if direct := re.match(r"([\w.-]+)\s*(\[[^\]]*\]\s*)?@", line):
                message = f"names {direct[1]} by a direct URL in {field}, which PyPI refuses"
                yield _in_metadata(subject, Check.PYPI_DIRECT_URL, message)


def _is_requirement(line: str) -> bool:
    try:
        return len(line) <= LONGEST_REQUIREMENT and bool(Requirement(line))
    except (ValueError, SyntaxError, RecursionError):
        return False


def _metadata_problems(subject: Subject) -> list[str]:
    wheel, metadata, problems = subject.wheel, subject.declared.metadata, []
    assert metadata is not None
    raw, _ = parse_email(bytes(metadata))
    raw.pop("requires_dist", None)  # The check `metadata` has them.
    if raw.get("metadata_version", "") < "2.4":
        raw.pop("license_files", None)  # setuptools wrote it early, and twine leaves it out.
    try:
        Metadata.from_raw(raw)
    except* InvalidMetadata as group:
        lines = (str(error).splitlines()[0] for error in group.exceptions)
        problems += [f"is invalid for PyPI: {line}" for line in sorted(lines)]
    if not problems and (version := raw.get("metadata_version")) not in _METADATA_VERSIONS:
        problems.append(f"has the Metadata-Version {version}, which PyPI refuses")
    problems += [
        f"has an invalid {field}: {line.partition('@')[0][:200]}"  # A URL may hold a token.
        for field in ("Provides-Dist", "Obsoletes-Dist")
        for line in _values(subject, field)
        if not _is_requirement(line)
    ]
    if len(value(metadata, "Summary")) > _LONGEST_SUMMARY:
        problems.append(f"has a Summary of more than PyPI's {_LONGEST_SUMMARY} characters")
    problems += [
        f"has a Project-URL label of more than PyPI's {_LONGEST_URL_LABEL} characters: {label}"
        for label in raw.get("project_urls", {})
        if len(label) > _LONGEST_URL_LABEL
    ]
    problems += [
        f"names the License-File {path}, which PyPI misses in {wheel.dist_info}/licenses"
        for path in raw.get("license_files", [])
        if f"{wheel.dist_info}/licenses/{path}" not in wheel
    ]
    return problems
