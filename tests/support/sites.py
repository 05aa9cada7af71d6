"""The indexes of examples/sites, each with one broken release of the project `Demo_Pkg`."""

import json
import os
import re
import subprocess
import sys
from contextlib import ExitStack
from pathlib import Path
from unittest.mock import patch
from urllib.parse import quote, unquote, urlsplit

from botocore.exceptions import ClientError

from tests.support.folders import files_in
from tests.support.programs import install, run_python, wheelmend
from tests.support.release import Release
from tests.support.web import QuietHandler, serving
from tests.support.wheels import build_wheel, sha256, wheel_bytes

EXAMPLES = Path(__file__).parents[2] / "examples/sites"
NAME = "Demo_Pkg-1.0-py3-none-any.whl"
OLDER = "Demo_Pkg-0.9-py3-none-any.whl"
RECIPE = 'name = "cure"\n[[fix]]\nkind = "patch-text"\npath = "demo.py"\nfind = "broken"\nreplace = "fixed"\n'  # noqa: E501
JSON_TYPE = "application/vnd.pypi.simple.v1+json"


def demo_wheel(name=NAME, state="broken", python=">=3.9"):
    return wheel_bytes(
        name, {"demo.py": f"print({state!r})"}, metadata=f"Requires-Python: {python}\n"
    )


def page_of(*links):
    items = "".join(f"    {link}<br/>\n" for link in links)
    return f"<!DOCTYPE html>\n<html>\n  <body>\n{items}  </body>\n</html>\n".encode()


class StaticSite(ExitStack):
    """A folder or a bucket behind a web server, and its site file."""

    def __init__(self, folder, text, server=None):
        """`text` is the site file. Its bucket and its public host are replaced by the test's."""
        super().__init__()
        self.folder, self.selection, self.index = Path(folder), [], []
        self.url = self.enter_context(serving(self._handler()))
        self.bucket = None
        if named := re.search(r'url = "s3://([\w-]+)', text):
            self.bucket = self.enter_context(Release(server))
            self.enter_context(patch.dict(os.environ, self.bucket.environment()))
            text = text.replace(named[1], self.bucket.buckets["s3"])
        else:
            self.root = self.folder / re.search(r'(?m)^url = "(.*)"', text)[1]
            self.root.mkdir(parents=True)
        self.config, self.recipe = self.folder / "site.toml", self.folder / "cure.toml"
        self.config.write_text(re.sub(r"https://\w+\.example\.org", self.url, text))
        self.recipe.write_text(RECIPE)
        self._installs = 0

    def put(self, key, data, **arguments):
        if self.bucket:
            return self.bucket.put(key, data, ["s3"], **arguments)
        (self.root / key).parent.mkdir(parents=True, exist_ok=True)
        return (self.root / key).write_bytes(data)

    def get(self, key):
        try:
            return self.bucket.get(key) if self.bucket else (self.root / key).read_bytes()
        except (ClientError, OSError):
            return None

    def files(self):
        """All that is served."""
        if not self.bucket:
            return files_in(self.root)
        return {key: self.get(key) for key in self.bucket.keys() if "wheelmend/" not in key}  # noqa: SIM118

    def run(self, command, *args, expect=0):
        return wheelmend(command, "--config", self.config, "--json", *args, expect=expect)

    def fix(self, *args, command="repackage", expect=0):
        chosen = ("--package", "demo-pkg", "--version", "1.0", *self.selection)
        return self.run(command, *chosen, "--recipe", self.recipe, *args, expect=expect)

    def installed(self, installer, requirement="demo-pkg==1.0"):
        """What the module prints, or None if it can't be installed."""
        self._installs += 1
        target = self.folder / f"installed-{self._installs}"
        index = self.index or ["--index-url", f"{self.url}/simple/"]
        if install(installer, target, *index, requirement, check=False).returncode:
            return None
        return run_python(target, "import demo").stdout.strip()

    def _handler(self):
        site = self

        class Handler(QuietHandler):
            def do_GET(self):
                key = unquote(urlsplit(self.path).path)[1:]
                names = ["index.v1_json"] * (JSON_TYPE in self.headers.get("Accept", ""))
                for name in (*names, "index.html", "") if key.endswith("/") else [""]:
                    if data := site.get(key + name):
                        kind = JSON_TYPE if (key + name).endswith("json") else "text/html"
                        kind = "application/octet-stream" if ".whl" in key else kind
                        return self.answer(200, data, {"Content-Type": kind})
                return self.answer(404)

            do_HEAD = do_GET

        return Handler


def _generator(name, *args):
    subprocess.run([Path(sys.executable).with_name(name), *map(str, args)], check=True)


def s3pypi_upload(site, name, prefix="pypi"):
    wheel = build_wheel(site.folder / "dist", name, {"demo.py": "print('broken')"})
    where = ["--bucket", site.bucket.buckets["s3"], "--s3-endpoint-url", site.bucket.server.url]
    _generator("s3pypi", "upload", *where, "--prefix", prefix, wheel)


def s3pypi(site):
    s3pypi_upload(site, NAME)
    site.index = ["--index-url", f"{site.url}/pypi/"]


def dumb_pypi(site):
    lines = []
    for name in (OLDER, NAME):
        site.put(f"packages/{name}", wheel := demo_wheel(name))
        lines.append(
            {"filename": name, "hash": f"sha256={sha256(wheel)}", "requires_python": ">=3.9"}
        )
    (listed := site.folder / "packages.json").write_text("\n".join(map(json.dumps, lines)))
    options = ["--output-dir", site.root, "--packages-url", "../../packages/"]
    _generator("dumb-pypi", "--package-list-json", listed, *options)


def bandersnatch(site):
    files = []
    for name in (OLDER, NAME):
        digest = sha256(wheel := demo_wheel(name))
        key = f"packages/{digest[:2]}/{digest[2:4]}/{digest[4:]}/{name}"
        site.put(key, wheel)
        files.append({"filename": name, "hashes": {"sha256": digest}, "requires-python": ">=3.9"})
        files[-1] |= {"size": len(wheel), "url": f"../../{key}", "yanked": False}
    link = '<a href="{url}#sha256={hashes[sha256]}" data-requires-python="&gt;=3.9">{filename}</a>'
    for name in ("index.html", "index.v1_html"):
        site.put(f"simple/demo-pkg/{name}", page_of(*(link.format(**file) for file in files)))
    document = {"files": files, "meta": {"api-version": "1.1"}, "name": "demo-pkg"}
    document["versions"] = ["0.9", "1.0"]
    site.put("simple/demo-pkg/index.v1_json", json.dumps(document).encode())


def therock(site):
    for family in ("gfx94X-dcgpu", "gfx1151"):
        site.put(f"v2/{family}/{NAME}", wheel := demo_wheel(), ChecksumAlgorithm="SHA256")
        link = f'<a href="../{NAME}#sha256={sha256(wheel)}">{NAME}</a>'
        site.put(f"v2/{family}/demo-pkg/index.html", page_of(link), ContentType="text/html")
    site.selection = ["--variant", "GFX94x-dcgpu"]
    site.index = ["--index-url", f"{site.url}/v2/gfx94X-dcgpu/"]


def vllm(site):
    site.put(f"0123abc/{NAME}", demo_wheel())
    for folder in ("0123abc", "nightly", "1.0"):
        for variant in ("", "cu130/"):
            link = f'<a href="{"../" * (2 + bool(variant))}0123abc/{NAME}">{NAME}</a>'
            site.put(f"{folder}/{variant}demo-pkg/index.html", page_of(link))
    site.selection = ["--channel", "nightly", "--overwrite-release"]  # 1.0/ lists it too.
    site.index = ["--index-url", f"{site.url}/nightly/cu130/"]


def find_links(site):
    names = (OLDER, NAME, "other-1.0-py3-none-any.whl")
    keys = [f"torch-2.8.0+cu128/{name}" for name in names]
    for key, name in zip(keys, names, strict=True):
        site.put(f"whl/{key}", demo_wheel(name))
    links = [f'<a href="{quote(key)}">{name}</a>' for key, name in zip(keys, names, strict=True)]
    for torch in ("2.8.0", "2.8.1"):
        site.put(f"whl/torch-{torch}+cu128.html", page_of(*links))
    site.selection = ["--variant", "torch-2.8.0+cu128"]
    site.index = ["--find-links", f"{site.url}/whl/torch-2.8.1%2Bcu128.html"]


FILLERS = {
    each.__name__.replace("_", "-"): each
    for each in (s3pypi, dumb_pypi, bandersnatch, therock, vllm, find_links)
}

MINIMAL = '[[stores]]\nname = "main"\nurl = "web"\n[channels.stable]\npages = "simple/{project}/index.html"\n'  # noqa: E501
PAGE = "simple/demo-pkg/index.html"


def link_to(name, wheel, attributes="", folder="../../files/"):
    return f'<a href="{folder}{quote(name)}#sha256={sha256(wheel)}"{attributes}>{name}</a>'


def publish(site, *wheels):
    """On a site like MINIMAL. Each of `wheels` is a name, or (name, bytes, link's attributes)."""
    wheels = [(each, demo_wheel(each), "") if isinstance(each, str) else each for each in wheels]
    for name, wheel, _ in wheels:
        site.put(f"files/{name}", wheel)
    site.put(PAGE, page_of(*(link_to(*each) for each in wheels)))
