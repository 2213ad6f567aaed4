"""Reads the transactions of the registered protocols, in one run of tshark on just their connections."""

from collections.abc import Iterator
from typing import NamedTuple

from capsift import progress
from capsift.packets.index.packet_index import PacketIndex
from capsift.packets.index.query_steps import with_tables
from capsift.packets.reassembly.capture_excerpts import with_context
from capsift.packets.tshark import field_catalogue, field_output

from .connection_ends import Ends, ends_of_connections
from .pairing import Pairing
from .protocol_reader import TRANSACTION_PROTOCOLS, Frame, Protocol
from .transaction import Transaction

# The TCP connections to one of `$ports` that have no TLS hello. These are the protocols' *plain ports*, at which
# Wireshark expects TLS and so does not recognise a protocol that is spoken in the clear.
_WITHOUT_TLS = """
WITH hellos AS (FROM tls WHERE ja3 NOT NULL OR ja3s NOT NULL)
SELECT transport, stream FROM connections ANTI JOIN hellos USING (transport, stream)
WHERE transport = 'tcp' AND list_contains($ports::INTEGER[], server_port)
"""

# The connections in which Wireshark found one of `$layers`.
_RECOGNISED = "SELECT transport, stream FROM packets WHERE list_has_any(string_split(protocols, ':'), $layers)"

# All packets of those connections. ICMP errors are left out, since they only quote a packet.
_WANTED_PACKETS = """
SELECT frame, time, from_client, transport, stream
FROM packets SEMI JOIN wanted USING (transport, stream) WHERE icmp_type IS NULL
"""

_PACKETS = with_tables(
    without_tls=_WITHOUT_TLS,
    recognised=_RECOGNISED,
    wanted="FROM recognised UNION FROM without_tls",
    select=_WANTED_PACKETS,
)

_FieldValues = dict[str, list[str]]


class Packet(NamedTuple):
    frame: int
    time: float
    from_client: bool
    transport: str
    stream: int


def dissected_transactions(index: PacketIndex) -> list[Transaction]:
    """Return the transactions of every registered protocol. Each protocol on each connection is paired by itself."""
    present = {name: protocol for name, protocol in TRANSACTION_PROTOCOLS.items() if _may_be_present(protocol, index)}
    if not present:
        return []
    pairings = _Pairings(index)
    for packet, values in _field_values(index, list(present.values())):
        layers = values["frame.protocols"][0].split(":")
        for name, protocol in present.items():
            if protocol.layer in layers:
                pairings.read(name, protocol, packet, values)
    return pairings.transactions()


class _Pairings:
    """Keeps a `Pairing` for each protocol in each conversation."""

    def __init__(self, index: PacketIndex) -> None:
        self._settings = index.settings
        self._ends = ends_of_connections(index)
        self._pairings: dict[tuple[str, Ends], Pairing] = {}

    def read(self, name: str, protocol: Protocol, packet: Packet, values: _FieldValues) -> None:
        """Add the packet's messages of the protocol with this name to their conversation."""
        pairing = self._pairing_for(name, packet)
        frame = Frame(packet.frame, packet.time, packet.from_client, values, self._settings, pairing.session)
        with TRANSACTION_PROTOCOLS.guarding(name):
            for message in protocol.read(frame):
                pairing.add(message, frame)

    def _pairing_for(self, name: str, packet: Packet) -> Pairing:
        ends = self._ends[packet.transport, packet.stream]
        key = (name, _conversation(ends))
        if key not in self._pairings:
            self._pairings[key] = Pairing(name, ends)
        pairing = self._pairings[key]
        pairing.ends = ends  # a UDP conversation may span several of Wireshark's streams
        return pairing

    def transactions(self) -> list[Transaction]:
        transactions = []
        for pairing in self._pairings.values():
            transactions += pairing.transactions
        return transactions


def _conversation(ends: Ends) -> Ends:
    """Return what a request and its answer share: a TCP stream, or the addresses and ports of UDP.

    Wireshark 4.0 gives a first SNMP request a UDP stream of its own, apart from its answer.
    """
    return ends._replace(stream=0) if ends.transport == "udp" else ends


def _may_be_present(protocol: Protocol, index: PacketIndex) -> bool:
    if protocol.layer in index.summary.protocols:
        return True
    if not protocol.plain_port:
        return False
    return bool(index.rows(f"{_WITHOUT_TLS} LIMIT 1", {"ports": [protocol.plain_port]}))


def _field_values(index: PacketIndex, protocols: list[Protocol]) -> Iterator[tuple[Packet, _FieldValues]]:
    """Yield each packet of these protocols, with the values of their fields."""
    packets = _packets_by_frame(index, protocols)
    if not packets:
        return
    names = _field_names(index, protocols)
    # tshark reads an excerpt: a temporary capture of these packets, in which the frames have other numbers.
    with with_context(index, list(packets)) as excerpt:
        for line in field_output.lines(index.settings, ["-r", str(excerpt.file), *_arguments(index, protocols, names)]):
            number_in_excerpt, *cells = line.decode(errors="replace").rstrip("\r\n").split("\t")
            packet = packets.get(excerpt.original(int(number_in_excerpt)))
            if packet is None:  # it is there only as context, as an IP fragment is
                continue
            progress.report("pairing requests and answers", packet.frame / index.summary.packets)
            yield packet, field_output.values_by_field(names, cells)


def _packets_by_frame(index: PacketIndex, protocols: list[Protocol]) -> dict[int, Packet]:
    """Return the packets of every connection that may carry one of the protocols."""
    parameters = {"layers": [protocol.layer for protocol in protocols], "ports": list(_layer_by_plain_port(protocols))}
    return {packet.frame: packet for packet in index.select(Packet, _PACKETS, parameters)}


def _arguments(index: PacketIndex, protocols: list[Protocol], field_names: list[str]) -> list[str]:
    """Return the tshark arguments that print the frame number and these fields, for each packet of the protocols."""
    decode_as = [f"-dtcp.port=={port},{layer}" for port, layer in _layer_by_plain_port(protocols).items()]
    display_filter = " or ".join(protocol.layer for protocol in protocols)
    fields = field_output.selected(["frame.number", *field_names])
    return [*decode_as, *index.arguments, "-Y", display_filter, *field_output.AS_FIELDS, *fields]


def _layer_by_plain_port(protocols: list[Protocol]) -> dict[int, str]:
    return {protocol.plain_port: protocol.layer for protocol in protocols if protocol.plain_port}


def _field_names(index: PacketIndex, protocols: list[Protocol]) -> list[str]:
    """Return the protocol stack's field and these protocols' own, without any that the installed tshark lacks."""
    wanted = ["frame.protocols"]
    for protocol in protocols:
        wanted += protocol.fields
    return field_catalogue.supported(index.settings, wanted)
