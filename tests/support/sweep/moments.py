"""Names each request or file operation the same way in every run."""

import re
import threading
from collections import Counter

MOMENT = r"\d{8}T[\d.]+Z"
RUN_ID = rf"{MOMENT}-\w+"
# Also the random names of notes and pending files, and the ETag in a backup's name.
_VARIES = re.compile(rf"{RUN_ID}|[0-9a-f]{{16,}}|\w+(?=\.bak)")


def steady(key):
    return _VARIES.sub("*", key)


class Moments:
    """Counts equal operations, so the order in which threads take their turns does not matter."""

    def __init__(self):
        self._seen, self._lock = Counter(), threading.Lock()

    def __call__(self, operation, key):
        what = f"{operation} {steady(key)}"
        with self._lock:
            self._seen[what] += 1
            return f"{what} #{self._seen[what]}"
