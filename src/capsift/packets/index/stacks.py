"""What a frame's protocol stack, such as `eth:ethertype:ip:udp:vxlan:eth:ethertype:ip:tcp:tls:http2`, says of it."""

import re
from itertools import groupby
from typing import NamedTuple

_NO_PROTOCOL = re.compile(
    r"data|ethertype|_ws\..*|media|mime_multipart|urlencoded-form|x509.*|pk(ix|cs).*|ns_cert_exts|cms|logotypecertextn"
)
_VERSIONS = {"ip": 4, "ipv6": 6}
_TRANSPORTS = ("tcp", "udp", "sctp", "icmp", "icmpv6")
_CARRIERS = frozenset({"tls", "dtls", "quic", "nbss", "tpkt", "cotp", "mbtcp", "wg"})
_OVER_HTTP = frozenset({"http2", "websocket", "grpc", "dns", "tls"})
_ENCRYPTING = frozenset({"tls", "dtls", "quic", "ssh", "wg"})


class Stack(NamedTuple):
    """Fields repeat in tunnels and in the packet that an ICMP error quotes. The counts pick the frame's own."""

    protocols: str
    protocol: str
    depth: int
    """How many carriers were seen through to reach `protocol`; -1 where it is no more than the transport."""
    ip_version: int | None
    nth_ip: int
    transport: str | None
    nth_transport: int
    quotes: bool
    encrypted: bool
    outer_version: int | None
    """Of the outermost IP layer, in a tunnel."""


def layers_of(protocols: str) -> list[str]:
    """Without repeats in a row, and without the layers that are no protocol."""
    layers = (layer for layer in protocols.split(":") if layer and not _NO_PROTOCOL.fullmatch(layer))
    return [layer for layer, _ in groupby(layers)]


def describe(protocols: str) -> Stack:
    every = protocols.split(":")
    own = every[: next((at + 1 for at, layer in enumerate(every) if layer in ("icmp", "icmpv6")), None)]
    networks = [at for at, layer in enumerate(own) if layer in _VERSIONS]
    network = networks[-1] if networks else -1
    position = next((at for at in range(network + 1, len(own)) if own[at] in _TRANSPORTS), None)
    if position is None:
        transport, protocol, depth = None, (layers_of(protocols) or ["unknown"])[-1], 0
    else:
        transport = own[position]
        protocol, depth = _application(transport, layers_of(":".join(own[position + 1 :])))
    return Stack(
        protocols,
        protocol,
        depth,
        ip_version=_VERSIONS[own[network]] if networks else None,
        nth_ip=own.count(own[network]) if networks else 0,
        transport=transport,
        nth_transport=own.count(transport or ""),
        quotes=bool(_VERSIONS.keys() & set(every[len(own) :])),
        encrypted=bool(_ENCRYPTING & set(own[network + 1 :])),
        outer_version=_VERSIONS[own[networks[0]]] if len(networks) > 1 else None,
    )


def _application(transport: str, above: list[str]) -> tuple[str, int]:
    protocol, depth = transport, -1
    for layer in above:
        if layer == "ocsp" and protocol == "tls":  # stapled to a certificate
            continue
        if depth >= 0 and protocol not in _CARRIERS and not (protocol.startswith("http") and layer in _OVER_HTTP):
            break
        if (protocol, layer) != ("quic", "tls") and layer != protocol:  # QUIC's handshake is TLS
            protocol, depth = layer, depth + 1
    return protocol, depth
