import pytest

from tests.packets.views.scene import write_scene


@pytest.fixture(scope="session")
def capture(tmp_path_factory):
    return write_scene(tmp_path_factory.mktemp("wire"))
