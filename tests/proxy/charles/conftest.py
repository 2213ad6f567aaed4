import pytest

from capsift.proxy.charles import process_lookup
from tests.support.charles import PASSWORD


@pytest.fixture(autouse=True)
def no_charles_process(monkeypatch):
    """The developer may have the real one open."""
    monkeypatch.setattr(process_lookup, "exists", lambda: False)


@pytest.fixture
def logged_in(on_charles, charles):
    """Charles as it comes: it records the calls that control it."""
    charles.login, charles.records_itself = f"admin:{PASSWORD}", True
    return on_charles.with_settings(web_user="admin", web_pass=PASSWORD)
