"""Which addresses are refused. No test connects to anything but loopback."""

import pytest

from capsift.errors import PermissionDenied
from capsift.net import address_policy
from tests.net.echo_app import SEEN, captured
from tests.support.files import entry, write_har


@pytest.mark.parametrize(
    ("address", "for_replay", "for_download"),
    [
        ("93.184.215.14", "", ""),
        ("2606:2800:21f:cb07::1", "", ""),
        ("127.0.0.1", "", "loopback"),
        ("::ffff:127.0.0.1", "", "loopback"),
        ("10.1.2.3", "", "private or reserved"),
        ("100.64.0.1", "", "private or reserved"),
        ("0.0.0.0", "", "private or reserved"),
        ("fc00::1", "", "private or reserved"),
        ("64:ff9b::a00:1", "", "private or reserved"),
        ("224.0.0.1", "", "multicast"),
        ("169.254.1.1", "link-local", "link-local"),
        ("::ffff:169.254.1.1", "link-local", "link-local"),
        ("fe80::1%eth0", "link-local", "link-local"),
    ],
)
def test_the_address_rule(address, for_replay, for_download):
    assert [address_policy.refusal(address, public_only=strict) for strict in (False, True)] == [
        for_replay,
        for_download,
    ]


def test_replay_asks_the_address_rule_before_it_connects(capsift, tmp_path, origin, monkeypatch):
    monkeypatch.setattr(address_policy, "refusal", lambda address, public_only: "link-local")
    assert "link-local" in capsift.error("replay_request", captured(tmp_path, origin), 0, confirm=True)
    assert SEEN == []


def test_link_local_addresses_are_skipped(capsift, tmp_path, port, resolved):
    path = write_har(tmp_path, entry(f"http://printer.test:{port}/"))
    resolved[:] = ["fe80::1", "169.254.1.1", "127.0.0.1"]
    assert address_policy.checked_addresses("printer.test", port, public_only=False) == ["127.0.0.1"]
    assert capsift.replay_request(path, 0, confirm=True)["status"] == 200
    with pytest.raises(PermissionDenied, match="without use_proxy"):
        address_policy.checked_addresses("printer.test", port, public_only=False, by_proxy=True)
    with pytest.raises(PermissionDenied, match="loopback"):
        address_policy.checked_addresses("printer.test", port, public_only=True)


def test_a_host_with_only_link_local_addresses_is_refused(resolved):
    resolved[:] = ["fe80::1", "169.254.1.1"]
    with pytest.raises(PermissionDenied, match="is at a link-local address"):
        address_policy.checked_addresses("printer.test", 80, public_only=False)
