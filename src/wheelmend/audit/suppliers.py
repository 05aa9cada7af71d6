"""Who brings a library, or a symbol, that the wheel does not."""

import re
from collections.abc import Iterable, Sequence

from packaging.requirements import Requirement

from wheelmend.audit.findings import Severity, Verdict

_LEFT_TO_THE_HOST = {
    r"(nv)?cuda|nvml|nvapi64|nvencodeapi64|nvcuvid|nvoptix|nvidia-.+"
    r"|ze_loader|opencl|vulkan(-1)?|amdocl64": "the GPU driver",
    r"ibverbs|rdmacm|mlx5|efa": "the network adapter's driver",
    r"(ms)?mpi|oshmem|pmix|fabric|uc[pst]": "the cluster's own MPI stack",
    r"xcb": "libX11, which the policy promises and which needs it too",
}
# Libraries whose name says nothing of the project that ships them.
_PROJECTS_BY_LIBRARY = {
    r"c10.*|shm|torch.*|caffe2_nvrtc|g?omp|iomp5md": r"torch",
    r"cu(dart|blas|dnn|fft|file|pti|rand|solver|sparse|tensor).*|nccl|npp.*"
    r"|nv(rtc|jitlink|jpeg|toolsext|shmem|perf).*": r"nvidia-.*|cuda-toolkit|torch",
    r"amdhip64.*|amd_comgr|hip.*|hsa-.*|roc.*|rccl|miopen": r"rocm.*|torch",
    r"sycl\d*|ur_.*|mkl_.*|iomp5(md)?"
    r"|svml(_dispmd)?|mmd|imf|intlc|irng": r"intel-.*|mkl.*|onemkl-.*|dpcpp-.*|torch",
    r"arrow.*|parquet": r"pyarrow",
}
# The dependencies whose libraries lie in the same folder in every release.
_FOLDERS_BY_LIBRARY = {
    r"c10(_\w+)?|shm|torch(_(cpu|cuda|hip|xpu|python))?": ("torch", "torch/lib"),
    r"arrow(_\w+)?|parquet": ("pyarrow", "pyarrow"),
}
# These system libraries leave some symbols without a version, so only the name tells.
_UNVERSIONED_SYMBOLS = {
    "libz": r"inflate|deflate|crc32|adler32|gz|(un)?compress|zlib|zError|get_crc_table",
    "libexpat": r"XML_",
    "libGL": r"gl",
    "libICE": r"_?Ice",
    "libSM": r"_?Sm",
    **dict.fromkeys(("libX11", "libXext", "libXrender"), r"_?X|_?x[a-z]"),
    **dict.fromkeys(("libglib-2.0", "libgobject-2.0", "libgthread-2.0"), r"_?g(lib)?_"),
}
_OF_PYTHON = re.compile(r"_?Py|_*py_")
# Extensions often leave out -ldl, -lpthread and -lm, since the interpreter has linked them.
_OF_C_LIBRARY = re.compile(
    r"dl(m?open|close|v?sym|addr1?|error|info)|_*pthread_\w+|sem_\w+|(open|fork)pty"
    r"|(a?(sin|cos|tan)h?|atan2|sincos|exp(2|10|m1)?|log(2|10|1p|b)?|pow|sqrt|cbrt|hypot|erfc?"
    r"|[lt]gamma|floor|ceil|trunc|l{0,2}(round|rint)|nearbyint|nextafter|remainder|f(mod|max|min|ma))"
    r"[fl]?|fe(get|set|clear|test|raise)\w+"
)


def stem_of(library: str) -> str:
    """`omp` for `libomp.so.5`, `@rpath/libomp.5.dylib` and `OMP.dll`."""
    name = library.rpartition("/")[2].lower()
    return re.split(r"\.so\b|(\.\d{1,9}){0,4}\.dylib$|\.dll$", name)[0].removeprefix("lib")


def left_to_others(
    library: str, requirements: Sequence[Requirement], *, searches_other_packages: bool
) -> Verdict | None:
    """Who probably brings a library that neither the wheel nor the system does; None if no one."""
    if part := host_part_bringing(library):
        return Severity.NOTE, f"left to {part}"
    if project := dependency_bringing(library, requirements):
        return Severity.NOTE, f"left to the dependency {project}"
    if requirements and searches_other_packages:
        return Severity.WARNING, "not bundled; its search path suggests that a dependency brings it"
    return None


def folder_in_dependency(library: str, requirements: Iterable[Requirement]) -> str | None:
    """Where in site-packages a declared dependency is known to keep the library."""
    declared = {requirement.name.lower() for requirement in requirements}
    for pattern, (project, folder) in _FOLDERS_BY_LIBRARY.items():
        if project in declared and re.fullmatch(pattern, stem_of(library)):
            return folder
    return None


def host_part_bringing(library: str) -> str | None:
    """The part of the host, such as a driver, that brings this library.

    None unless the library has to match the host, so that no wheel should bundle it.
    """
    stem = stem_of(library)
    parts = (part for key, part in _LEFT_TO_THE_HOST.items() if re.fullmatch(key, stem))
    return next(parts, None)


def dependency_bringing(library: str, requirements: Iterable[Requirement]) -> str | None:
    """The requirement whose name, or known family of libraries, fits the library."""
    stem = stem_of(library)
    family = re.split(r"[-_.]", stem)[0]
    projects = [pattern for key, pattern in _PROJECTS_BY_LIBRARY.items() if re.fullmatch(key, stem)]
    found = None
    for requirement in requirements:
        words = re.split(r"[-_.]+", requirement.name.lower())
        project = "-".join(words)
        if {family, f"lib{family}"} & {*words, *requirement.extras}:
            return requirement.name
        if any(re.fullmatch(pattern, project) for pattern in projects):
            found = found or requirement.name
    return found


def is_of_python(symbol: str) -> bool:
    """Whether the interpreter exports the symbol."""
    return _OF_PYTHON.match(symbol) is not None


def is_of_c_library(symbol: str) -> bool:
    """Whether a part of glibc that the interpreter has linked exports the symbol."""
    return _OF_C_LIBRARY.fullmatch(symbol) is not None


def system_exports(libraries: Iterable[str]) -> re.Pattern[str]:
    """Matches the start of the symbols that these system libraries export without a version."""
    patterns = (_UNVERSIONED_SYMBOLS.get(library.partition(".so")[0]) for library in libraries)
    return re.compile("|".join(sorted(filter(None, patterns))) or r"(?!)")
