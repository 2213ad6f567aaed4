"""Writes rows of `packets` for the frames that tshark may never see, with the same columns as tshark's rows."""

import socket
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from capsift.framing.tcp_flags import SYN
from capsift.packets.index import protocol_layers
from capsift.packets.index.database import Database
from capsift.packets.index.link_headers import LINK_LAYERS
from capsift.packets.index.shard_tables import LAST_DATE

from .ciphertext import Cipher
from .flow_hashes import FlowHashes
from .frames import Mask, Numbers
from .headers import NO_MAC, NO_VLAN, Headers
from .tcp_options import ABSENT, read_syn_options
from .tls_records import ALERT, APPLICATION_DATA, tls_record_types

# `numbers` has the frames' header fields. Its addresses and protocol stacks are ids in the lookup tables `hosts`,
# `macs` and `stacks`.
_ROWS = f"""
SELECT frame,
    least(greatest(time, 0), {LAST_DATE}) AS time,
    length,
    captured_length::INTEGER AS captured_length,
    stacks.protocol, stacks.protocols,
    source_mac.text AS src_mac,
    destination_mac.text AS dst_mac,
    source.text AS src,
    destination.text AS dst,
    nullif(vlan, {NO_VLAN})::INTEGER AS vlan,
    stacks.ip_version,
    ttl::INTEGER AS ttl,
    if(ip_version = 4, dont_fragment, NULL) AS dont_fragment,
    stacks.transport,
    src_port::INTEGER AS src_port,
    dst_port::INTEGER AS dst_port,
    payload_bytes,
    if(transport = 'tcp', tcp_flags, NULL)::INTEGER AS tcp_flags,
    if(transport = 'tcp', seq, NULL) AS seq,
    if(transport = 'tcp', ack, NULL) AS ack,
    if(transport = 'tcp', window_value, NULL) AS window_value,
    nullif(mss, {ABSENT})::INTEGER AS mss,
    nullif(window_shift, {ABSENT})::INTEGER AS window_shift,
    stacks.depth, stacks.encrypted,
    if(tls_record IN ({ALERT}, {APPLICATION_DATA}), tls_record, NULL)::INTEGER AS tls_record
FROM numbers
JOIN stacks ON stacks.id = numbers.stack
JOIN hosts source ON source.id = numbers.src
JOIN hosts destination ON destination.id = numbers.dst
JOIN macs source_mac ON source_mac.id = numbers.src_mac
JOIN macs destination_mac ON destination_mac.id = numbers.dst_mac
"""
_TEXT_COLUMNS = {"id": "BIGINT", "text": "VARCHAR"}


def save_rows(
    db: Database, headers: Headers, hashes: FlowHashes, ciphers: NDArray[np.uint8], first_frame: int, file: Path
) -> None:
    """Write the batch's plain TCP packets and its ciphertext to a Parquet file. With none, no file is made."""
    kept = headers.is_plain & (headers.transport.is_tcp | (ciphers != Cipher.NONE))
    if not kept.any():
        return
    columns = _header_columns(headers, kept, first_frame)
    columns["src"], columns["dst"] = _put_hosts(db, headers, hashes, kept)
    columns["src_mac"], columns["dst_mac"] = _put_macs(db, headers, kept)
    columns["stack"] = _put_stacks(db, headers, ciphers, kept)
    db.connection.register("numbers", columns)
    db.save(_ROWS, file)
    db.connection.unregister("numbers")


def _header_columns(headers: Headers, kept: Mask, first_frame: int) -> dict[str, NDArray[Any]]:
    """Return the kept frames' columns that are plain numbers, by name."""
    frames = headers.frames
    transport = headers.transport
    is_syn = kept & transport.is_tcp & (transport.flags & SYN != 0)
    mss, window_shift = read_syn_options(headers, is_syn)
    of_all_frames: dict[str, NDArray[Any]] = {
        "frame": first_frame + np.arange(len(kept)),
        "time": frames.time,
        "length": frames.length,
        "captured_length": frames.captured_length,
        "vlan": headers.link.vlan,
        "ttl": headers.ip.ttl,
        "dont_fragment": headers.ip.dont_fragment,
        "src_port": transport.source_port,
        "dst_port": transport.destination_port,
        "payload_bytes": transport.payload_size,
        "tcp_flags": transport.flags,
        "seq": transport.seq,
        "ack": transport.ack,
        "window_value": transport.window,
        "mss": mss,
        "window_shift": window_shift,
        "tls_record": tls_record_types(headers),
    }
    return {name: values[kept] for name, values in of_all_frames.items()}


def _put_addresses(
    db: Database, table: str, addresses: NDArray[Any], text_at: Callable[[int], str | None]
) -> tuple[Numbers, Numbers]:
    """Make a table with an id and a text for each distinct address. Returns the sources' and the destinations' ids.

    `addresses` has a number for each source, and then one for each destination. `text_at` formats the address at a
    position in it. Only distinct addresses are formatted, since there are far fewer of them than packets.
    """
    _, first_positions, ids = np.unique(addresses, return_index=True, return_inverse=True)
    db.put(table, _TEXT_COLUMNS, enumerate(map(text_at, first_positions.tolist())))
    source_ids, destination_ids = np.split(ids.astype(np.int64), 2)
    return source_ids, destination_ids


def _put_hosts(db: Database, headers: Headers, hashes: FlowHashes, kept: Mask) -> tuple[Numbers, Numbers]:
    addresses = np.concatenate([headers.ip.source[kept], headers.ip.destination[kept]]).astype(">u8")
    versions = np.tile(headers.ip.version[kept], 2)

    def text_at(position: int) -> str:
        packed = addresses[position].tobytes()  # two 64-bit halves, which end with the address if it is IPv4
        if versions[position] == 4:
            return socket.inet_ntop(socket.AF_INET, packed[-4:])
        return socket.inet_ntop(socket.AF_INET6, packed)

    # `_put_addresses` needs a single number for each address, so it gets the hashes.
    address_hashes = np.concatenate([hashes.source[kept], hashes.destination[kept]])
    return _put_addresses(db, "hosts", address_hashes, text_at)


def _put_macs(db: Database, headers: Headers, kept: Mask) -> tuple[Numbers, Numbers]:
    macs = np.concatenate([headers.link.source[kept], headers.link.destination[kept]])

    def text_at(position: int) -> str | None:
        mac = int(macs[position])
        return None if mac == NO_MAC else mac.to_bytes(6).hex(":")

    return _put_addresses(db, "macs", macs, text_at)


def _put_stacks(db: Database, headers: Headers, ciphers: NDArray[np.uint8], kept: Mask) -> Numbers:
    """Make the table of the distinct protocol stacks, as Wireshark writes them, and return each frame's id in it."""
    stacks, ids = _distinct_stacks(headers, ciphers, kept)
    rows = [(stack_id, *protocol_layers.describe(stack)) for stack_id, stack in enumerate(stacks)]
    db.put("stacks", {"id": "BIGINT", **protocol_layers.STACK_COLUMNS}, rows)
    return ids


def _distinct_stacks(headers: Headers, ciphers: NDArray[np.uint8], kept: Mask) -> tuple[list[str], Numbers]:
    """Return the distinct protocol stacks of the kept frames, and each frame's position among them."""
    link_types = headers.frames.link_type[kept]
    has_vlan = headers.link.vlan[kept] != NO_VLAN
    is_ipv6 = headers.ip.version[kept] == 6
    kept_ciphers = ciphers[kept]
    keys = link_types << 16 | has_vlan << 9 | is_ipv6 << 8 | kept_ciphers  # one number for all that decides the stack
    _, first_of_each_key, positions = np.unique(keys, return_index=True, return_inverse=True)
    stacks = []
    for first in first_of_each_key.tolist():
        stacks.append(_stack_text(link_types[first], has_vlan[first], is_ipv6[first], Cipher(kept_ciphers[first])))
    return stacks, positions.astype(np.int64)


def _stack_text(link_type: int, has_vlan: bool, is_ipv6: bool, cipher: Cipher) -> str:
    """Return a protocol stack such as `eth:ethertype:ip:tcp:tls`."""
    layers = list(LINK_LAYERS[link_type])
    if has_vlan:
        layers += ["vlan", "ethertype"]
    layers.append("ipv6" if is_ipv6 else "ip")
    layers.append("udp" if cipher == Cipher.QUIC else "tcp")
    if cipher != Cipher.NONE:
        layers.append(cipher.name.lower())
    return ":".join(layers)
