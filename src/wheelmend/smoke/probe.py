"""The child process. It runs as a script, with nothing but the standard library.

Arguments: the folder for its reports, then the libraries to load.
"""

import ctypes
import resource
import sys
from pathlib import Path

_LARGEST_FILE = 64 << 20


def main(reports: Path, libraries: list[str]) -> None:
    """Loads each library, and saves the process's memory maps from before and after."""
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    # A library that prints in a loop must not fill the disk.
    allowed, _ = resource.getrlimit(resource.RLIMIT_FSIZE)
    if not 0 <= allowed < _LARGEST_FILE:
        resource.setrlimit(resource.RLIMIT_FSIZE, (_LARGEST_FILE, _LARGEST_FILE))
    maps = Path("/proc/self/maps")
    (reports / "before").write_bytes(maps.read_bytes())
    for library in libraries:
        try:
            ctypes.CDLL(library)
        except OSError as error:
            sys.exit(str(error))
    (reports / "after").write_bytes(maps.read_bytes())
    # The exit handlers run from here on, and can still crash or hang.


if __name__ == "__main__":
    main(Path(sys.argv[1]), sys.argv[2:])
