"""Charles' status and switches, against the stand-in."""

import os

import pytest

from capsift.proxy.backends import proxy_for
from capsift.proxy.charles import process_lookup
from tests.support.charles import CERTIFICATE


def test_each_way_of_being_unreachable_is_told_apart(on_charles, charles, plain):
    def problem(capsift):
        status = capsift.proxy_status()
        assert not status["reachable"]
        error = capsift.error("list_requests", "live")
        assert error.endswith(status["problem"])
        return error

    charles.login = "admin:right"
    assert "asks for a user name" in problem(on_charles)
    assert "refused the user name or password" in problem(on_charles.with_settings(web_user="admin", web_pass="wrong"))
    charles.web_interface = False
    assert "Web Interface is disabled" in problem(on_charles)
    assert "not as Charles" in on_charles.with_settings(proxy_port=plain.server_port).proxy_status()["problem"]
    charles.stop()
    assert "not running" in problem(on_charles)


def test_a_change_that_charles_did_not_make_is_an_error(on_charles, charles):
    charles.obeys = False
    for call in (("set_recording", False), ("set_throttling", True), ("set_tool", "rewrite", True)):
        assert "is still" in on_charles.error(*call)


def test_quitting_fails_if_the_process_outlives_its_port(on_charles, monkeypatch):
    # The stand-in listens in this process, which goes on.
    monkeypatch.setattr(process_lookup, "_is_charles", lambda candidate: candidate.pid == os.getpid())
    assert "still runs" in on_charles.with_settings(timeout_ms=300).error("quit_proxy", confirm=True)


def test_quitting_does_not_wait_for_a_charles_on_another_port(on_charles, monkeypatch):
    monkeypatch.setattr(process_lookup, "_is_charles", lambda candidate: candidate.pid == os.getppid())
    assert on_charles.quit_proxy(confirm=True)["quit"]


@pytest.mark.parametrize("preset", ["256 kbps ISDN/DSL", "16 Mbps ADSL2+"])
def test_a_preset_arrives_as_charles_spells_it(on_charles, charles, preset):
    on_charles.set_throttling(True, preset.upper())
    assert charles.preset == preset


def test_only_turning_breakpoints_on_needs_confirmation(on_charles, charles):
    assert on_charles.error("set_tool", "Break points", True).startswith("ConfirmationRequired")
    assert not charles.tools_on
    on_charles.set_tool("breakpoints", True, confirm=True)
    assert charles.tools_on == {"breakpoints"}
    on_charles.set_tool("breakpoints", False)
    assert not charles.tools_on


def test_the_route_has_charles_certificate_even_with_the_web_interface_off(on_charles, charles):
    charles.web_interface = False
    route = proxy_for(on_charles.settings).route()
    assert (route.url, route.ca_file.read_bytes()) == (f"http://127.0.0.1:{charles.server_port}", CERTIFICATE)
    charles.web_interface = True
    assert on_charles.list_requests("live")["total"] == 0
