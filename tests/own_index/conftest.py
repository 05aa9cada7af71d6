import pytest

from tests.support.own_index import WITH_VARIANTS, OwnIndex, Upstream


@pytest.fixture
def site(tmp_path):
    with OwnIndex(tmp_path) as running:
        yield running


@pytest.fixture
def in_bucket(tmp_path, server):
    with OwnIndex(tmp_path, server=server) as running:
        yield running


@pytest.fixture
def with_variants(tmp_path):
    with OwnIndex(tmp_path, WITH_VARIANTS) as running:
        yield running


@pytest.fixture
def upstream():
    with Upstream() as running:
        yield running
