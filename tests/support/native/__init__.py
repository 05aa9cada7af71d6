"""Real Mach-O, PE and ELF files, which build.sh made from code.c."""

import re
from pathlib import Path


def native(name, needs="", search="@loader_path"):
    """The bytes of a file in built/. `needs` and `search` fill in its import and its LC_RPATH."""
    data = (Path(__file__).with_name("built") / name).read_bytes()
    for placeholder, text in ((rb"LIBRARY-\d+\.dll", needs), (rb"FOLDER-\d+", search)):
        if room := re.search(placeholder, data):
            assert 0 < len(text) <= len(room[0])
            data = data.replace(room[0], text.encode().ljust(len(room[0]), b"\0"))
    return data
