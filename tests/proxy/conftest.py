import pytest
import trustme

from capsift.proxy.mitmproxy import mitmdump, shared_files
from tests.support import proxies
from tests.support.charles import stand_in
from tests.support.client import Capsift
from tests.support.origin import site
from tests.support.proxies import client_of


@pytest.fixture(scope="session")
def authority(tmp_path_factory):
    made = trustme.CA()
    made.file = tmp_path_factory.mktemp("authority") / "ca.pem"
    made.cert_pem.write_to_path(made.file)
    return made


@pytest.fixture
def secure(authority):
    with site("secure", authority) as server:
        yield server


@pytest.fixture
def plain():
    with site("plain") as server:
        yield server


@pytest.fixture
def charles():
    with stand_in() as server:
        yield server


@pytest.fixture
def on_charles(capsift, charles):
    return capsift.with_settings(proxy="charles", proxy_port=charles.server_port, cache_ttl_ms=0)


def _embedded(folder, authority):
    capsift = Capsift(
        db_path=str(folder),
        proxy="mitmproxy",
        proxy_port=0,
        mitmdump_path=proxies.mitmdump(),
        upstream_ca=str(authority.file),
    )
    yield capsift
    mitmdump.Mitmdump(capsift.settings, shared_files.home(capsift.settings) / "live").stop()


@pytest.fixture
def unstarted(private_home, authority):
    """An embedded proxy for this test alone."""
    yield from _embedded(private_home / "store", authority)


@pytest.fixture(scope="session")
def _shared_embedded(tmp_path_factory, authority):
    yield from _embedded(tmp_path_factory.mktemp("embedded"), authority)


@pytest.fixture
def embedded(_shared_embedded):
    """A running mitmdump, as good as new. Starting one for each test would take too long."""
    capsift = _shared_embedded
    status = capsift.set_recording(True)
    capsift.set_throttling(False)
    capsift.write_interception_rules(remove="all")
    for tool in (tool for tool, is_on in status["tools"].items() if is_on):
        capsift.set_tool(tool, False)
    capsift.clear_session(confirm=True)
    return capsift


@pytest.fixture
def client(embedded):
    with client_of(embedded.proxy_status()) as made:
        yield made
