"""Finds the packets that hold nothing but ciphertext, in which tshark could read nothing without keys.

A doubtful packet is not taken for ciphertext. tshark then dissects it, which only costs time.
"""

from collections.abc import Iterator
from enum import IntEnum

import numpy as np
from numpy.typing import NDArray

from capsift.framing.tcp_flags import SYN

from .flow_hashes import FlowHashes
from .frames import Mask, Numbers
from .headers import Headers
from .tls_records import APPLICATION_DATA, CHANGE_CIPHER_SPEC, HANDSHAKE, starts_with_hello, tls_record_types

_TLS_PORTS = (443, 465, 636, 993, 995)
"""Wireshark takes these for TLS without seeing a handshake."""
_SSH_PORT = 22
_HANDSHAKE_BYTES = 48_000
"""One side of a TLS or SSH handshake has fewer bytes than this."""
_GIGABYTE = 2**30
_QUIC_VERSIONS = (1, 0x6B3343CF)  # versions 1 and 2
# The first two bits of a QUIC packet.
_LONG_HEADER = 0b11
_SHORT_HEADER = 0b01

_Candidate = tuple[int, int, int, bool, bool]
"""A TCP packet's position in its batch, its direction, its sequence number, whether it is part of a handshake, and
whether it starts a TLS record of application data. A plain tuple, since most packets make one."""


class Cipher(IntEnum):
    """The names are Wireshark's for these protocols."""

    NONE = 0
    TLS = 1
    SSH = 2
    QUIC = 3


class CiphertextFinder:
    """Follows the handshakes of one file's flows. Give it the batches in order."""

    def __init__(self, http_flows: set[int]) -> None:
        """`http_flows` are the flows known to be plain HTTP. The caller adds to this set before each batch."""
        self._tcp = _TcpHandshakes(http_flows)
        self._quic = _QuicHandshakes()

    def find(self, headers: Headers, hashes: FlowHashes) -> NDArray[np.uint8]:
        """Return the `Cipher` of each frame."""
        ciphers = np.zeros(len(hashes.flow), np.uint8)
        ciphers[self._quic.positions_past_handshake(headers, hashes)] = Cipher.QUIC
        tcp_positions = self._tcp.positions_past_handshake(headers, hashes)
        tcp_ciphers = np.where(headers.transport.has_port([_SSH_PORT]), Cipher.SSH, Cipher.TLS)
        ciphers[tcp_positions] = tcp_ciphers[tcp_positions]
        return ciphers


class _TcpHandshakes:
    """Follows the TLS and SSH handshakes in each direction of each flow."""

    def __init__(self, http_flows: set[int]) -> None:
        self._http_flows = http_flows
        self._flows_with_hello: set[int] = set()
        self._data_starts: dict[int, int] = {}
        """For each direction, the sequence number from which its bytes are known to be past the handshake."""

    def positions_past_handshake(self, headers: Headers, hashes: FlowHashes) -> list[int]:
        """Return the positions in the batch of the payloads that follow their direction's handshake."""
        positions = []
        for position, direction, seq, is_handshake, starts_data_record in self._candidates(headers, hashes):
            if is_handshake:
                self._data_starts.pop(direction, None)  # the data starts only after this packet
                continue
            if self._is_data(direction, seq, starts_data_record):
                positions.append(position)
        return positions

    def _candidates(self, headers: Headers, hashes: FlowHashes) -> Iterator[_Candidate]:
        """Return the SYNs and the payloads of the encrypted flows, in order."""
        transport = headers.transport
        record_types = tls_record_types(headers)
        is_handshake = (transport.flags & SYN != 0) | np.isin(record_types, (HANDSHAKE, CHANGE_CIPHER_SPEC))
        chosen = headers.is_plain & transport.is_tcp & self._in_encrypted_flow(headers, hashes, record_types)
        chosen &= is_handshake | (transport.payload_size > 0)
        return zip(
            np.flatnonzero(chosen).tolist(),
            hashes.direction[chosen].tolist(),
            transport.seq[chosen].tolist(),
            is_handshake[chosen].tolist(),
            (record_types[chosen] == APPLICATION_DATA).tolist(),
            strict=True,
        )

    def _in_encrypted_flow(self, headers: Headers, hashes: FlowHashes, record_types: Numbers) -> Mask:
        """Return whether each frame's flow has had a TLS Hello, or is on a port of TLS or SSH without being HTTP."""
        is_hello = starts_with_hello(headers, record_types)
        self._flows_with_hello.update(hashes.flow[is_hello].tolist())
        on_usual_port = headers.transport.has_port([_SSH_PORT, *_TLS_PORTS])
        is_http = _is_among(hashes.flow, self._http_flows)
        return (on_usual_port & ~is_http) | _is_among(hashes.flow, self._flows_with_hello)

    def _is_data(self, direction: int, seq: int, starts_data_record: bool) -> bool:
        """Return whether a payload lies past the handshake, and update the start of its direction's data.

        The data starts at the first TLS record of application data, or else `_HANDSHAKE_BYTES` after the first payload.
        """
        data_start = self._data_starts.setdefault(direction, seq + _HANDSHAKE_BYTES)
        # Negative for a payload before the start. Sequence numbers wrap, so the distance is a signed 32-bit number.
        bytes_past_start = (seq - data_start + 2**31) % 2**32 - 2**31
        is_before_start = bytes_past_start < 0
        if is_before_start and not starts_data_record:
            return False
        # Move the start back if it was assumed too late, and forward before a distance of 2 GB comes out negative.
        if is_before_start or bytes_past_start > _GIGABYTE:
            self._data_starts[direction] = seq
        return True


class _QuicHandshakes:
    """Remembers which flows have had a QUIC packet with a long header, as the handshake's packets have."""

    def __init__(self) -> None:
        self._flows: set[int] = set()

    def positions_past_handshake(self, headers: Headers, hashes: FlowHashes) -> list[int]:
        """Return the positions in the batch of the packets with a short header that follow a long one in their flow."""
        is_long = _has_long_quic_header(headers)
        # The arrays narrow down the candidates. The loop then checks that the long header came first.
        flows_by_batch_end = self._flows.union(hashes.flow[is_long].tolist())
        is_short = _has_quic_form(headers, _SHORT_HEADER) & _is_among(hashes.flow, flows_by_batch_end)
        positions = []
        for position in np.flatnonzero(is_long | is_short).tolist():
            flow = int(hashes.flow[position])
            if is_long[position]:
                self._flows.add(flow)
                continue
            if flow in self._flows:
                positions.append(position)
        return positions


def _has_long_quic_header(headers: Headers) -> Mask:
    version = headers.transport.payload_number(1, size=4)
    return _has_quic_form(headers, _LONG_HEADER) & np.isin(version, _QUIC_VERSIONS)


def _has_quic_form(headers: Headers, form: int) -> Mask:
    """Return whether each frame is UDP whose payload starts with these two bits."""
    has_form: Mask = headers.transport.payload_number(0) >> 6 == form
    return headers.is_plain & headers.transport.is_udp & has_form


def _is_among(flows: NDArray[np.uint64], wanted: set[int]) -> Mask:
    """Return whether each flow is in the set. Unlike with `np.isin`, the time does not grow with the set."""
    distinct, distinct_of_frame = np.unique(flows, return_inverse=True)
    return np.array([flow in wanted for flow in distinct.tolist()], bool)[distinct_of_frame]
