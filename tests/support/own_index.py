"""A site whose pages wheelmend generates, and another index to take files from."""

import base64
import json
import os
from contextlib import ExitStack
from pathlib import Path
from tempfile import mkdtemp
from urllib.parse import quote, unquote, urlsplit

from tests.support.generated.owner import built
from tests.support.release import metadata_of
from tests.support.sites import JSON_TYPE, StaticSite, page_of
from tests.support.two_channels import installed
from tests.support.web import QuietHandler, serving
from tests.support.wheels import sha256, wheel_bytes

STORE = 'public-url = "https://pypi.example.org"\n[[stores]]\nname = "main"\nurl = "{url}"\n'
CHANNEL = """
[channels.{name}]
wheels = "{wheels}"
pages = ["{root}/{{project}}/index.html", "{root}/{{project}}/index.v1_json"]
generate = true
"""
MAIN = CHANNEL.format(name="main", wheels="packages", root="simple")
WITH_VARIANTS = "".join(
    CHANNEL.format(name=name, wheels=f"{name}/{{variant}}", root=f"{name}/{{variant}}")
    for name in ("test", "stable")
)


def file_of(release, *requires, tags="py3-none-any", text="", python=">=3.9"):
    """`release` is as `demo 1.0`. Returns a name and bytes. With no tags, it is an sdist."""
    name = release.replace(" ", "-") + (f"-{tags}.whl" if tags else ".tar.gz")
    if not tags:
        return name, built(name, text)
    lines = [f"Requires-Python: {python}", *(f"Requires-Dist: {each}" for each in requires)]
    module = {f"{release.split()[0].lower()}.py": text}
    return name, wheel_bytes(name, module, metadata="".join(f"{line}\n" for line in lines))


class OwnIndex(StaticSite):
    def __init__(self, folder, channels=MAIN, server=None):
        url = "s3://bucket" if server else "public"
        super().__init__(folder, STORE.format(url=url) + channels, server)

    def dist(self, *files):
        """A new folder with these files."""
        folder = Path(mkdtemp(dir=self.folder, prefix="dist-"))
        for name, data in files:
            (folder / name).write_bytes(data)
        return folder

    def publish(self, *files, flags=(), expect=0):
        return self.run("publish", self.dist(*files), *flags, expect=expect)

    def copy_in(self, *files, folder="packages", days_old=0):
        for name, data in files:
            self.put(f"{folder}/{name}", data)
            if days_old:
                then = (self.root / folder / name).stat().st_mtime - days_old * 86400
                os.utime(self.root / folder / name, (then, then))

    def gets(self, *requirements, index="simple"):
        """What both pip and uv install."""
        return installed(f"{self.url}/{index}/", self.folder, *requirements)

    def listed(self, project, index="simple"):
        """By file name, from the JSON page."""
        page = self.get(f"{index}/{project}/index.v1_json")
        return {each["filename"]: each for each in json.loads(page)["files"]} if page else {}

    def versions(self, project, index="simple"):
        page = self.get(f"{index}/{project}/index.v1_json")
        return json.loads(page)["versions"] if page else []


class Upstream(ExitStack):
    """Another index, at `index`. `seen` has each request's host, path and login."""

    def __init__(self, encoding="html"):
        super().__init__()
        self.encoding, self.files, self.said, self.seen = encoding, {}, {}, []
        self.login, self.query, self.is_down, self.moved_to = None, "", False, None
        self.url = self.enter_context(serving(self._handler()))
        self.index, self.files_at = f"{self.url}/simple", "../../files"

    def add(self, *files, **said):
        for name, data in files:
            self.files[name], self.said[name] = data, {"hashes": {"sha256": sha256(data)}} | said

    def _page(self, project):
        names = [n for n in self.files if n.split("-")[0].lower().replace("_", "-") == project]
        urls = {name: f"{self.files_at}/{quote(name)}{self.query}" for name in names}
        if not names:
            return None
        if self.encoding == "json":
            facts = {"upload-time": "2020-01-01T00:00:00Z", "requires-python": ">=3.9"}
            files = [
                {"filename": n, "url": urls[n], "size": len(self.files[n])} | facts | self.said[n]
                for n in names
            ]
            return json.dumps({"meta": {"api-version": "1.1"}, "files": files}).encode()

        def link(name):
            said = self.said[name]
            fragment = "".join(f"#{k}={v}" for k, v in said["hashes"].items())
            yank = f' data-yanked="{said["yanked"]}"' if "yanked" in said else ""
            return f'<a href="{urls[name]}{fragment}"{yank}>{name}</a>'

        return page_of(*map(link, names))

    def _handler(self):
        index = self

        class Handler(QuietHandler):
            def do_GET(self):
                url, given = urlsplit(self.path), self.headers.get("Authorization", "")
                login = base64.b64decode(given.removeprefix("Basic ")).decode()
                index.seen.append((self.headers["Host"].partition(":")[0], url.path, login))
                _, kind, name = unquote(url.path).rstrip("/").split("/", 2)
                if index.is_down or index.login not in (None, login):
                    return self.answer(400 if index.is_down else 401)
                if kind == "simple":
                    page = index._page(name)
                    as_type = JSON_TYPE if index.encoding == "json" else "text/html"
                    return self.answer(200 if page else 404, page or b"", {"Content-Type": as_type})
                if index.moved_to:
                    return self.answer(302, b"", {"Location": index.moved_to + url.path})
                if url.query != index.query.lstrip("?"):
                    return self.answer(403)
                data = index.files.get(name.removesuffix(".metadata"))
                data = metadata_of(data) if data and name.endswith(".metadata") else data
                return self.answer(200 if data else 404, data or b"")

            do_HEAD = do_GET

        return Handler
