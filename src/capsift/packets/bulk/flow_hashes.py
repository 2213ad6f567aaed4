"""Hashes each frame's addresses and ports, so that frames which belong together can be found as numbers."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from capsift.packets.index.file_layout import BUCKETS, UNKNOWN_BUCKET, UNKNOWN_FLOW

from .frames import Numbers
from .headers import Headers, TransportLayer

Hashes = NDArray[np.uint64]

_QUIC_PORT = 443
_MULTIPLIER = np.uint64(0x9E3779B97F4A7C15)  # 2**64 over the golden ratio, the usual choice for mixing bits


@dataclass(frozen=True)
class FlowHashes:
    source: Hashes
    """The hash of the source's address."""
    destination: Hashes
    direction: Hashes
    """The hash of the addresses and ports, which differs between the two directions."""
    flow: Hashes
    """A hash of the addresses and ports that is the same in both directions. Without ports, only the hosts count."""
    bucket: NDArray[np.uint16]
    """A short hash of the two hosts. Frames with the same bucket go to the same run of tshark."""


def hash_rows(*columns: NDArray[np.integer]) -> Hashes:
    """Return a hash of each row of these columns."""
    hashes = np.ones(len(columns[0]), np.uint64)
    for column in columns:
        hashes = (hashes + column.astype(np.uint64)) * _MULTIPLIER
        hashes ^= hashes >> np.uint64(29)  # mixes the high bits into the low ones
    return hashes


def hash_flows(headers: Headers) -> FlowHashes:
    ip = headers.ip
    transport = headers.transport
    source = hash_rows(ip.version, ip.source[:, 0], ip.source[:, 1])
    destination = hash_rows(ip.version, ip.destination[:, 0], ip.destination[:, 1])
    sender = _hash_endpoints(source, transport.source_port, transport)
    receiver = _hash_endpoints(destination, transport.destination_port, transport)
    flow = sender + receiver  # a sum is the same in both directions
    return FlowHashes(
        source=source,
        destination=destination,
        direction=hash_rows(sender, receiver),
        flow=np.where(ip.has_ip, flow, np.uint64(UNKNOWN_FLOW)),
        bucket=np.where(ip.has_ip, _buckets(source, destination, transport), UNKNOWN_BUCKET).astype(np.uint16),
    )


def _hash_endpoints(addresses: Hashes, ports: Numbers, transport: TransportLayer) -> Hashes:
    """Return a hash of each address with its port and transport. Anything but TCP and UDP counts as port 0."""
    has_ports = transport.is_tcp | transport.is_udp
    return hash_rows(addresses, np.where(has_ports, ports, 0), transport.is_udp.astype(np.uint8))


def _buckets(source: Hashes, destination: Hashes, transport: TransportLayer) -> Hashes:
    """Return each frame's bucket, given the hashes of its two addresses. Both directions get the same bucket."""
    # A QUIC client may change its address in mid-connection, so for QUIC only the server's address counts.
    from_quic_server = transport.is_udp & (transport.source_port == _QUIC_PORT)
    to_quic_server = transport.is_udp & (transport.destination_port == _QUIC_PORT)
    hosts = np.select(
        [from_quic_server & ~to_quic_server, to_quic_server & ~from_quic_server],
        [source, destination],
        default=source + destination,
    )
    return hosts % np.uint64(BUCKETS - 1) + np.uint64(1)  # never 0, which is UNKNOWN_BUCKET
