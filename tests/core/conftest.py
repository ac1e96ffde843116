import pytest

from tests.core.studio import Studio


@pytest.fixture
def studio(tmp_path):
    return Studio(tmp_path)
