"""A small sound channel for `check`, and ways to spoil it."""

from tests.support.release import NO_CACHE, STORES
from tests.support.wheels import wheel_bytes

NAME, TWIN = "demo-1.0+cpu-py3-none-any.whl", "demo-1.0+cpu-py2-none-any.whl"
KEY, PAGE = f"whl/test/cpu/{NAME}", "whl/test/cpu/demo/index.html"


def demo(name=NAME, text="print('demo')", metadata="Requires-Python: >=3.9\n"):
    return wheel_bytes(name, {"demo.py": text}, metadata=metadata)


def publish(release, names=(NAME, TWIN), **arguments):
    for name in names:
        release.put_wheel(f"{release.channel}/cpu/{name}", demo(name), **arguments)
    release.write_index()


def edit_page(release, change, stores=STORES, key=PAGE):
    for store in stores:
        text = change(release.get(key, store).decode())
        release.put(key, text.encode(), [store], ContentType="text/html", CacheControl=NO_CACHE)


def found(result, key="findings"):
    """Each kind of finding once, as `check:severity`."""
    return sorted({f"{each['check']}:{each['severity']}" for each in result.json[key]})
