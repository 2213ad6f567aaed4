"""Which addresses belong to a private network."""

from ipaddress import ip_address

import pytest

from capsift.checks.private_addresses import is_internal, is_outside


@pytest.mark.parametrize("address", ["10.1.2.3", "100.64.0.1", "224.0.0.251", "255.255.255.255", "::", "fd00::1"])
def test_internal_addresses(address):
    assert is_internal(ip_address(address))


@pytest.mark.parametrize("address", ["192.0.2.1", "198.18.0.1", "2001:db8::1"])
def test_documentation_addresses_stand_for_public_ones(address):
    assert not is_internal(ip_address(address))
    assert is_outside(address, "10.0.0.1")


def test_a_server_in_the_clients_own_ipv6_prefix_is_not_outside():
    assert not is_outside("2001:db8::1", "2001:db8::2")
