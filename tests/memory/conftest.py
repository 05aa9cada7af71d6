import pytest

from tests.support.week import Week


@pytest.fixture
def week(tmp_path):
    with Week(tmp_path) as site:
        yield site
