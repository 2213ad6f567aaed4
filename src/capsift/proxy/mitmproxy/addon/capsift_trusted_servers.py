"""Accepts any certificate from the user's own servers, which `capsift.proxy.trusted_servers` describes."""

import ipaddress
import json
from contextlib import suppress
from pathlib import Path
from typing import Any

from mitmproxy import ctx  # type: ignore[import-not-found]
from OpenSSL import SSL  # type: ignore[import-not-found]

_VERIFICATION_FAILED = "Certificate verify failed"


class OwnServers:
    """An addon. It must be listed before the recording addon, so that the advice it adds to an error is recorded."""

    def tls_start_server(self, data: Any) -> None:
        if not _is_trusted(data.conn):
            return
        # Run mitmproxy's own hook early, so that there is a connection to change. Its regular run, after this hook,
        # leaves a connection alone that is set up already.
        ctx.master.addons.get("tlsconfig").tls_start_server(data)
        data.ssl_conn.set_verify(SSL.VERIFY_NONE, None)

    def error(self, flow: Any) -> None:
        if _VERIFICATION_FAILED not in flow.error.msg:
            return
        host = flow.request.host
        address = f"[{host}]" if ":" in host else host
        flow.error.msg += (
            f". If the server is your own, name it in set_recording's trust_hosts: {address}:{flow.request.port}"
        )


def _is_trusted(server: Any) -> bool:
    """Return whether the server is listed, and the address that we have really reached is not a public one.

    An entry with `only_on_loopback` requires a loopback address.
    """
    if not server.address or not server.peername:
        return False
    host, port, *_ = server.address
    peer = _peer_address(server)
    for listed in _listed_servers():
        is_named = listed["host"] == host.lower() and listed["port"] in (None, port)
        is_at_allowed_address = peer.is_loopback if listed["only_on_loopback"] else not peer.is_global
        if is_named and is_at_allowed_address:
            return True
    return False


def _peer_address(server: Any) -> ipaddress.IPv4Address | ipaddress.IPv6Address:
    """Return the address that we are connected to. `::ffff:10.0.0.1` counts as `10.0.0.1`."""
    without_zone = server.peername[0].partition("%")[0]
    address = ipaddress.ip_address(without_zone)
    if isinstance(address, ipaddress.IPv6Address) and address.ipv4_mapped:
        return address.ipv4_mapped
    return address


def _listed_servers() -> list[dict[str, Any]]:
    servers = []
    with suppress(OSError, ValueError):
        servers = json.loads(Path(ctx.options.capsift_folder, "own-servers.json").read_bytes())
    return servers
