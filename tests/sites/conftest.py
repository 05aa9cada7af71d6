import pytest

from tests.support.sites import MINIMAL, StaticSite


@pytest.fixture
def site(tmp_path):
    """An empty folder, with the shortest site file there is."""
    with StaticSite(tmp_path, MINIMAL) as served:
        yield served
