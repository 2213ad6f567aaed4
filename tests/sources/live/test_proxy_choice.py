"""Which proxy `auto` stands for."""

import socket

import pytest

from capsift import settings as settings_module
from capsift.proxy import backends
from capsift.proxy.charles import config_file
from capsift.proxy.mitmproxy import mitmdump, shared_files
from capsift.sources.live import proxy_choice
from tests.support.client import column
from tests.support.origin import site


@pytest.fixture
def nobody(capsift, monkeypatch):
    """No Charles is installed, and nothing listens on the proxy's port."""
    monkeypatch.setattr(backends.charles_program, "_USUAL_PLACES", ())
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        yield capsift.with_settings(proxy_port=closed.getsockname()[1])


def chosen(capsift):
    return capsift.proxy_status()["proxy"]


def test_without_a_sign_of_charles_it_is_the_embedded_proxy(nobody):
    assert chosen(nobody) == "mitmproxy"
    assert "set_recording(true)" in nobody.error("list_requests", "live")
    with site("another program") as server:
        assert chosen(nobody.with_settings(proxy_port=server.server_port)) == "mitmproxy"


def test_a_charles_that_answers_is_used_and_its_stored_session_outlasts_it(nobody, charles):
    answering = nobody.with_settings(proxy_port=charles.server_port)
    answering.list_requests("live")
    assert (chosen(answering), chosen(nobody)) == ("charles", "mitmproxy")  # an empty session is none
    charles.add("http://app.test/kept")
    answering.list_requests("live", refresh=True)
    assert column(nobody.list_requests("live"), "url") == ["http://app.test/kept"]


def test_an_installed_charles_is_used_unless_the_embedded_proxy_runs(nobody, monkeypatch):
    config_file.usual_file().parent.mkdir(parents=True, exist_ok=True)
    config_file.usual_file().touch()
    assert chosen(nobody) == "charles"
    monkeypatch.setattr(proxy_choice, "embedded_is_running", lambda settings: True)
    assert chosen(nobody.with_settings(web_user="admin")) == "mitmproxy"
    assert chosen(nobody.with_settings(proxy="charles")) == "charles"


def test_a_proxy_that_is_starting_is_not_probed_for_charles(nobody, monkeypatch):
    answers = []

    def is_running(folder):
        answers.append(bool(answers))  # it is up once its starter has released the lock
        return answers[-1]

    monkeypatch.setattr(mitmdump, "is_running", is_running)
    with site("starting") as server:
        settings = nobody.with_settings(proxy_port=server.server_port).settings
        lock_file = shared_files.control_lock_file(settings)
        lock_file.parent.mkdir(parents=True, exist_ok=True)
        lock_file.touch()  # as its starter does
        assert (proxy_choice.with_chosen_proxy(settings).proxy, server.paths) == ("mitmproxy", [])


def test_a_setting_of_charles_counts_even_at_its_default(nobody, monkeypatch):
    def chosen_with(**flags):
        loaded = settings_module.load({"proxy_port": nobody.settings.proxy_port, **flags})
        return proxy_choice.with_chosen_proxy(loaded).proxy

    assert chosen(nobody.with_settings(web_pass="plum-tart")) == "charles"
    assert (chosen_with(), chosen_with(control_host="control.charles")) == ("mitmproxy", "charles")
    monkeypatch.setenv("CHARLES_PROXY_HOST", "127.0.0.1")
    assert chosen_with() == "charles"


def test_an_argument_of_charles_counts_for_its_call(nobody, tmp_path):
    written = nobody.write_interception_rules(path=tmp_path / "rules.xml", block_list="ads.test")
    assert "Import the XML" in written["next"][0]
    assert "Charles is not running" in nobody.error("set_tool", "dns-spoofing", True)
    assert nobody.proxy_status()["rules"] == []
