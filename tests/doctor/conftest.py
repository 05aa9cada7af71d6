import pytest

from tests.doctor.clinic import Clinic


@pytest.fixture
def clinic(release, wire, tmp_path):
    wire.r2_rules.seconds_between_writes = 0
    return Clinic(release, wire, tmp_path / "site.toml")
