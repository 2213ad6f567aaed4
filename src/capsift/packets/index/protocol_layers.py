"""Interprets a frame's protocol stack, such as `eth:ethertype:ip:udp:vxlan:eth:ethertype:ip:tcp:tls:http2`."""

import re
from itertools import groupby
from typing import NamedTuple

# Undissected bytes, Wireshark's own notes, body formats and the parts of certificates.
_NO_PROTOCOL = re.compile(
    r"data|ethertype|_ws\..*|media|mime_multipart|urlencoded-form|x509.*|pk(ix|cs).*|ns_cert_exts|cms|logotypecertextn"
)
_IP_VERSIONS = {"ip": 4, "ipv6": 6}
_ICMP = ("icmp", "icmpv6")
_TRANSPORTS = ("tcp", "udp", "sctp", *_ICMP)
# Protocols that only carry another, which is then the one to name.
_CARRIERS = frozenset({"tls", "dtls", "quic", "nbss", "tpkt", "cotp", "mbtcp", "wg"})
_CARRIED_BY_HTTP = frozenset({"http2", "websocket", "grpc", "dns", "tls"})
# A layer, and the protocol of which it is only a part when it lies on top of that protocol: an OCSP response is stapled
# to the certificate in TLS, and TLS is the handshake of QUIC.
_PART_OF = {"ocsp": "tls", "tls": "quic"}
_ENCRYPTING = frozenset({"tls", "dtls", "quic", "ssh", "wg"})


class Stack(NamedTuple):
    """A frame's protocol stack.

    Fields repeat in tunnels and in the packet that an ICMP error quotes. The frame's *own* IP and transport layers are
    the innermost that are not quoted. `nth_ip` and `nth_transport` say which value of a repeated field belongs to
    those layers, counting from 1. In `ip:udp:vxlan:eth:ip:tcp`, the second `ip.src` is the frame's own, so `nth_ip` is
    2, and `nth_transport` is 1, since there is only one TCP layer. Each is 0 if the frame has no such layer.
    """

    protocols: str
    protocol: str
    """The application protocol, else the transport. In a frame without a transport, the topmost layer."""
    depth: int
    """How many carriers, such as TLS, lie between the transport and `protocol`. -1 if `protocol` is the transport."""
    ip_version: int | None
    nth_ip: int
    transport: str | None
    nth_transport: int
    quotes: bool
    """Whether it is an ICMP error that quotes an IP packet."""
    encrypted: bool
    outer_version: int | None
    """The version of the outermost IP layer, in a tunnel."""


STACK_COLUMNS = {
    "protocols": "VARCHAR",
    "protocol": "VARCHAR",
    "depth": "INTEGER",
    "ip_version": "INTEGER",
    "nth_ip": "INTEGER",
    "transport": "VARCHAR",
    "nth_transport": "INTEGER",
    "quotes": "BOOLEAN",
    "encrypted": "BOOLEAN",
    "outer_version": "INTEGER",
}
"""The SQL type of each field of `Stack`."""


def layers_of(protocols: str) -> list[str]:
    """Return the stack's layers, without consecutive repeats and without those that are not protocols."""
    layers = [layer for layer in protocols.split(":") if layer and not _NO_PROTOCOL.fullmatch(layer)]
    return [layer for layer, _ in groupby(layers)]


def describe(protocols: str) -> Stack:
    """Interpret a value of `frame.protocols`."""
    own_layers, quoted = _split_after_icmp(protocols.split(":"))
    ip_versions = _ip_versions(own_layers)
    ip_version = ip_versions[-1] if ip_versions else None
    above_ip = _above_innermost_ip(own_layers)
    transport = next((layer for layer in above_ip if layer in _TRANSPORTS), None)
    if transport:
        protocol, depth = _application(transport, above_ip)
    else:
        protocol, depth = _topmost(protocols), 0
    return Stack(
        protocols=protocols,
        protocol=protocol,
        depth=depth,
        ip_version=ip_version,
        nth_ip=ip_versions.count(ip_version or 0),
        transport=transport,
        nth_transport=own_layers.count(transport or ""),
        quotes=bool(_ip_versions(quoted)),
        encrypted=not _ENCRYPTING.isdisjoint(above_ip),
        outer_version=ip_versions[0] if len(ip_versions) > 1 else None,
    )


def _split_after_icmp(layers: list[str]) -> tuple[list[str], list[str]]:
    """Return the frame's own layers, and those of the packet that ICMP quotes."""
    for position, layer in enumerate(layers):
        if layer in _ICMP:
            return layers[: position + 1], layers[position + 1 :]
    return layers, []


def _ip_versions(layers: list[str]) -> list[int]:
    """Return the version of each IP layer among these, the outermost first."""
    return [_IP_VERSIONS[layer] for layer in layers if layer in _IP_VERSIONS]


def _above_innermost_ip(layers: list[str]) -> list[str]:
    """Return the layers above the innermost IP layer, or all of them if none is IP."""
    for position in reversed(range(len(layers))):
        if layers[position] in _IP_VERSIONS:
            return layers[position + 1 :]
    return layers


def _topmost(protocols: str) -> str:
    layers = layers_of(protocols)
    return layers[-1] if layers else "unknown"


def _application(transport: str, above_ip: list[str]) -> tuple[str, int]:
    """Return the application protocol, looking through carriers such as TLS, and its `Stack.depth`.

    The layers `tcp:tls:http:json` give `http` at depth 1: TLS carries HTTP, but JSON is only HTTP's body.
    """
    layers = _above_transport(transport, above_ip)
    if not layers:
        return transport, -1
    protocol, *higher_layers = layers
    depth = 0
    for layer in higher_layers:
        if layer == protocol or _PART_OF.get(layer) == protocol:
            continue
        if not _carries(protocol, layer):
            break
        protocol = layer
        depth += 1
    return protocol, depth


def _above_transport(transport: str, above_ip: list[str]) -> list[str]:
    """Return the protocols above the transport, passing over a repeat of the transport itself."""
    following = above_ip[above_ip.index(transport) + 1 :]
    layers = layers_of(":".join(following))
    if layers and layers[0] == transport:
        return layers[1:]
    return layers


def _carries(protocol: str, layer: str) -> bool:
    return protocol in _CARRIERS or (protocol.startswith("http") and layer in _CARRIED_BY_HTTP)
