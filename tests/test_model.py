import pytest

from capsift.model import Exchange


@pytest.mark.parametrize(
    ("address", "host"),
    [
        ("10.0.0.1:5000", "10.0.0.1"),
        ("10.0.0.1", "10.0.0.1"),
        ("[2001:db8::1]:5000", "2001:db8::1"),
        ("2001:db8::1:5000", "2001:db8::1"),
        ("::1", "::1"),
        ("", ""),
    ],
)
def test_the_clients_host_is_its_address_without_the_port(address, host):
    assert Exchange(method="GET", url="http://a.test/", client_address=address).client_host == host
