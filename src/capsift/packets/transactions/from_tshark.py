"""Reads the transactions of the registered protocols, in one run of tshark on just their connections."""

from collections.abc import Iterator
from typing import NamedTuple

from capsift import progress
from capsift.packets.index.packet_index import PacketIndex
from capsift.packets.reassembly.capture_excerpts import with_context
from capsift.packets.tshark import field_catalogue, field_output

from .connection_ends import Ends, ends_of_connections
from .pairing import Pairing
from .protocol_reader import TRANSACTION_PROTOCOLS, Frame, Protocol
from .transaction import Transaction

# The TCP connections to one of `$ports` that have no TLS hello.
_WITHOUT_TLS = """
FROM connections ANTI JOIN (FROM tls WHERE ja3 NOT NULL OR ja3s NOT NULL) USING (transport, stream)
WHERE transport = 'tcp' AND list_contains($ports::INTEGER[], server_port)
"""
# All packets of the connections in which Wireshark found one of the layers, and of those at a protocol's `plain_port`
# that are not TLS. ICMP errors are left out, since they only quote a packet.
_PACKETS = f"""
SELECT frame, time, from_client, transport, stream FROM packets SEMI JOIN (
    SELECT transport, stream FROM packets WHERE list_has_any(string_split(protocols, ':'), $layers)
    UNION SELECT transport, stream {_WITHOUT_TLS}
) USING (transport, stream) WHERE icmp_type IS NULL
"""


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
    ends = ends_of_connections(index)
    pairings: dict[tuple[str, Ends], Pairing] = {}
    for packet, values in _field_values(index, list(present.values())):
        layers = values["frame.protocols"][0].split(":")
        for name, protocol in present.items():
            if protocol.layer not in layers:
                continue
            stream_ends = ends[packet.transport, packet.stream]
            key = (name, _conversation(stream_ends))
            if key not in pairings:
                pairings[key] = Pairing(name, stream_ends)
            pairing = pairings[key]
            pairing.ends = stream_ends  # a UDP conversation may span several of Wireshark's streams
            frame = Frame(packet.frame, packet.time, packet.from_client, values, index.settings, pairing.session)
            with TRANSACTION_PROTOCOLS.guarding(name):
                for message in protocol.read(frame):
                    pairing.add(message, frame)
    transactions = []
    for pairing in pairings.values():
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


def _field_values(index: PacketIndex, protocols: list[Protocol]) -> Iterator[tuple[Packet, dict[str, list[str]]]]:
    """Yield each packet of these protocols, with the values of their fields."""
    layers = [protocol.layer for protocol in protocols]
    layer_by_port = {protocol.plain_port: protocol.layer for protocol in protocols if protocol.plain_port}
    chosen = index.select(Packet, _PACKETS, {"layers": layers, "ports": list(layer_by_port)})
    packets = {packet.frame: packet for packet in chosen}
    if not packets:
        return
    names = _field_names(index, protocols)
    decode_as = [f"-dtcp.port=={port},{layer}" for port, layer in layer_by_port.items()]
    # tshark reads an excerpt: a temporary capture of these packets, in which the frames have other numbers.
    with with_context(index, list(packets)) as excerpt:
        arguments = ["-r", str(excerpt.file), *decode_as, *index.arguments, "-Y", " or ".join(layers)]
        arguments += [*field_output.AS_FIELDS, *field_output.selected(["frame.number", *names])]
        for line in field_output.lines(index.settings, arguments):
            number_in_excerpt, *cells = line.decode(errors="replace").rstrip("\r\n").split("\t")
            packet = packets.get(excerpt.original(int(number_in_excerpt)))
            if packet is None:  # it is there only as context, as an IP fragment is
                continue
            progress.report("pairing requests and answers", packet.frame / index.summary.packets)
            values = {}
            for name, cell in zip(names, cells, strict=True):
                if cell:
                    values[name] = cell.split(field_output.REPEAT_SEPARATOR)
            yield packet, values


def _field_names(index: PacketIndex, protocols: list[Protocol]) -> list[str]:
    """Return the protocol stack's field and these protocols' own, without any that the installed tshark lacks."""
    wanted = ["frame.protocols"]
    for protocol in protocols:
        wanted += protocol.fields
    return field_catalogue.supported(index.settings, wanted)
