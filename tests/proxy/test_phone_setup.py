"""The steps for a phone, and their QR code."""

import segno

from capsift.cli.qr_code import print_qr_code
from capsift.proxy import phone_setup
from capsift.proxy.interface import ProxyStatus


def test_the_steps_name_an_address_that_a_phone_can_reach(monkeypatch):
    monkeypatch.setattr(phone_setup, "_own_addresses", lambda: ["192.168.1.9", "172.17.0.1"])
    setup = phone_setup.phone_setup(ProxyStatus("mitmproxy", True, "0.0.0.0:8080"))
    assert "server 192.168.1.9 (or 172.17.0.1), port 8080" in setup.steps[0]
    assert setup.certificate_url in setup.steps[2]


def test_on_loopback_they_say_how_to_open_the_proxy(embedded):
    shown = embedded.proxy_status()["phone"]
    assert "--proxy-host 0.0.0.0" in shown["steps"][0]
    assert "certificate_url" not in shown


def test_the_qr_code_has_the_modules_of_its_address(capsys):
    print_qr_code("http://mitm.it/")
    dark = []
    for line in capsys.readouterr().out.splitlines():
        dark.append([char in " ▄" for char in line])
        dark.append([char in " ▀" for char in line])
    expected = [list(map(bool, row)) for row in segno.make_qr("http://mitm.it/").matrix_iter()]
    assert dark[: len(expected)] == expected
