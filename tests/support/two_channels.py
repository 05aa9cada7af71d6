"""A site in two folders, with a test and a stable channel, and a web server in front."""

from contextlib import ExitStack
from pathlib import Path
from tempfile import mkdtemp
from urllib.parse import quote

from tests.support.programs import INSTALLERS, install, wheelmend
from tests.support.web import serve_folder
from tests.support.wheels import sha256, wheel_bytes

SITE = """
public-url = "{url}"
{more}

[[stores]]
name = "main"
url = "main"

[[stores]]
name = "mirror"
url = "mirror"

[channels.test]
wheels = "test/{{variant}}"
pages = ["test/{{variant}}/{{project}}/index.html"]

[channels.stable]
wheels = "stable/{{variant}}"
pages = ["stable/{{variant}}/{{project}}/index.html"]
sidecars = true
immutable = true
"""
STORES = ("main", "mirror")


def installed(index_url, scratch, *requirements):
    """The `NAME-VERSION` of all that pip and uv install, or None if both fail. They must agree."""
    answers = []
    for installer in INSTALLERS:
        target = Path(mkdtemp(dir=scratch))
        flags = ("--index-url", index_url, *requirements)
        done = install(installer, target, *flags, check=False, deps=True)
        answers.append(None if done.returncode else {p.stem for p in target.glob("*.dist-info")})
    assert answers[0] == answers[1]
    return answers[0]


class TwoChannels(ExitStack):
    def __init__(self, root):
        super().__init__()
        self.root = root
        for store in STORES:
            (root / store).mkdir()
        self.url = self.enter_context(serve_folder(root / "main"))
        self.configure()

    def configure(self, more=""):
        (self.root / "site.toml").write_text(SITE.format(url=self.url, more=more))

    def __call__(self, command, *args, expect=0):
        config = ("--config", self.root / "site.toml")
        return wheelmend(command, *config, "--json", *args, expect=expect)

    def put(self, key, data, stores=STORES):
        for store in stores:
            (self.root / store / key).parent.mkdir(parents=True, exist_ok=True)
            (self.root / store / key).write_bytes(data)

    def get(self, key, store="main"):
        return (self.root / store / key).read_bytes()

    def publish(self, key, files=(), metadata="", attributes="", stores=STORES):
        """A wheel and its link. Returns its bytes."""
        folder, _, name = key.rpartition("/")
        project = name.split("-")[0]
        data = wheel_bytes(name, dict(files) or {f"{project}/__init__.py": ""}, metadata=metadata)
        self.put(key, data, stores)
        page = f"{folder}/{project}/index.html"
        before = self.get(page) if (self.root / "main" / page).exists() else b"<!DOCTYPE html>\n"
        link = f'<a href="../{quote(name)}#sha256={sha256(data)}"{attributes}>{name}</a><br/>\n'
        self.put(page, before + link.encode())
        return data

    def files(self):
        """The hash of each file of the channels, by store and key."""
        paths = (p for c in ("test", "stable") for p in self.root.glob(f"*/{c}/**/*"))
        return {str(p.relative_to(self.root)): sha256(p) for p in paths if p.is_file()}

    def installed(self, index, *requirements):
        return installed(f"{self.url}/{index}", self.root, *requirements)
