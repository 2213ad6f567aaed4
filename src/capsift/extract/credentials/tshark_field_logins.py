"""Finds logins in the fields that tshark dissects. All registered `FieldExtractor`s share one run of tshark."""

from collections.abc import Iterator
from typing import NamedTuple

from capsift.packets.index.packet_index import PacketIndex
from capsift.packets.index.query_steps import with_tables
from capsift.packets.reassembly.capture_excerpts import with_context
from capsift.packets.tshark import field_catalogue, field_output

from .extractors import LOGIN_EXTRACTORS, FieldExtractor
from .login import Login

# The packets whose layers match `_stack_pattern`. A login comes early, so a TCP connection gives only its first 16
# such packets. Other transports give all of theirs.
_CANDIDATES = """
SELECT frame, time, src, dst, dst_port, transport, stream, encrypted FROM packets
WHERE regexp_matches(protocols, ?)
QUALIFY transport IS DISTINCT FROM 'tcp' OR row_number() OVER (PARTITION BY transport, stream ORDER BY frame) <= 16
"""
# The earlier packets of their TCP connections, without which tshark could not dissect them.
_LEADING_UP = with_tables(
    candidates=_CANDIDATES,
    select="""
    SELECT DISTINCT packets.frame FROM packets JOIN candidates USING (transport, stream)
    WHERE transport = 'tcp' AND packets.frame < candidates.frame
    """,
)


class _Packet(NamedTuple):
    frame: int
    time: float
    client: str | None
    server: str | None
    port: int | None
    transport: str | None
    stream: int | None
    encrypted: bool


def logins(index: PacketIndex) -> Iterator[Login]:
    extractors = _applicable_extractors(index)
    if not extractors:
        return
    for packet, values in _dissected_candidates(index, list(extractors.values())):
        for name, extractor in extractors.items():
            password = values.get(extractor.password_field)
            if password:
                with LOGIN_EXTRACTORS.guarding(name):
                    yield _login(extractor, packet, values)


def _applicable_extractors(index: PacketIndex) -> dict[str, FieldExtractor]:
    seen = index.summary.protocols
    applicable = {}
    for name, extractor in LOGIN_EXTRACTORS.items():
        if isinstance(extractor, FieldExtractor) and all(layer in seen for layer in _layers(extractor)):
            applicable[name] = extractor
    return applicable


def _layers(extractor: FieldExtractor) -> list[str]:
    if extractor.carrier:
        return [extractor.carrier, extractor.layer]
    return [extractor.layer]


def _stack_pattern(extractors: list[FieldExtractor]) -> str:
    """Return a regex for the protocol stacks that an extractor reads, such as `eth:ip:tcp:websocket:mqtt`."""
    layer_paths = [":".join(_layers(extractor)) for extractor in extractors]
    return f":({'|'.join(layer_paths)})(:|$)"


def _dissected_candidates(
    index: PacketIndex, extractors: list[FieldExtractor]
) -> Iterator[tuple[_Packet, dict[str, str]]]:
    """Yield each packet that may hold a login, with the first value of each of the extractors' fields."""
    pattern = _stack_pattern(extractors)
    packets = map(_Packet._make, index.rows(_CANDIDATES, [pattern]))
    candidates = {packet.frame: packet for packet in packets}
    if not candidates:
        return
    frames = [*candidates, *index.values(_LEADING_UP, [pattern])]
    for frame, values in _dissect(index, frames, _field_names(extractors)):
        if frame in candidates:
            yield candidates[frame], values


def _dissect(index: PacketIndex, frames: list[int], field_names: list[str]) -> Iterator[tuple[int, dict[str, str]]]:
    """Run tshark on these frames and their context. Yield each frame's number with the first value of each field."""
    names = ["frame.number", *field_catalogue.supported(index.settings, field_names)]
    with with_context(index, frames) as excerpt:
        arguments = ["-r", str(excerpt.file), *index.arguments, "-T", "fields", "-E", "occurrence=f"]
        arguments += field_output.selected(names)
        for line in field_output.lines(index.settings, arguments):
            values = dict(zip(names, line.decode(errors="replace").split("\t"), strict=False))
            yield excerpt.original(int(values["frame.number"])), values


def _field_names(extractors: list[FieldExtractor]) -> list[str]:
    names = []
    for extractor in extractors:
        if extractor.user_field:
            names.append(extractor.user_field)
        names.append(extractor.password_field)
    return names


def _login(extractor: FieldExtractor, packet: _Packet, values: dict[str, str]) -> Login:
    secret = values[extractor.password_field]
    return Login(
        extractor.layer,
        "password",
        values.get(extractor.user_field, ""),
        secret,
        client=packet.client or "",
        server=packet.server or "",
        port=packet.port or 0,
        encrypted=packet.encrypted,
        time=packet.time,
        frames=[packet.frame],
        transport=packet.transport or "",
        stream=packet.stream,
    )
