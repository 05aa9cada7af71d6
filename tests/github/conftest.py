import pytest

from tests.support.github_api import GitHub
from tests.support.github_step import run_step
from tests.support.release import Release
from tests.support.s3 import s3_server


@pytest.fixture
def github(monkeypatch):
    with GitHub() as api:
        api.comments["caller/releases#7"] = []
        monkeypatch.setenv("GITHUB_API_URL", api.url)
        yield api


@pytest.fixture
def pytorch():
    """Under PyTorch's own bucket names, and so on a server of its own."""
    with (
        s3_server(frugal=True) as server,
        Release(server, ("pytorch", "pytorch-downloads")) as release,
    ):
        yield release


@pytest.fixture
def step(tmp_path):
    """Runs the action. A keyword's underscores stand for the hyphens of an input."""

    def run(command, expect=0, **inputs):
        named = {name.replace("_", "-"): value for name, value in inputs.items()}
        return run_step(tmp_path, {"command": command} | named, expect)

    return run


@pytest.fixture
def site(release):
    """The inputs that reach `release`."""
    return {"bucket": release.buckets["s3"], "public-url": release.public_url}
