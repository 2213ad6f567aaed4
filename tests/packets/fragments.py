"""Fragments the IP packets of a `Wire`."""

import struct

IP_START = 14
PAYLOAD_START = 34


def fragment_last(wire, cut, keep=(0, 1)):
    """Replace the last packet, of IPv4 or IPv6, by fragments. The first has `cut` bytes, a multiple of 8."""
    whole = wire.packets.pop()
    is_ipv4 = whole[IP_START] == 0x45
    payload = whole[PAYLOAD_START:] if is_ipv4 else whole[54:]
    for number in keep:
        offset, data = [(0, payload[:cut]), (cut, payload[cut:])][number]
        if is_ipv4:
            flags = struct.pack("!H", offset // 8 if number else 0x2000)
            head = whole[:16] + struct.pack("!H", 20 + len(data)) + whole[18:20] + flags + whole[22:PAYLOAD_START]
        else:
            extension = struct.pack("!BxHI", whole[20], offset if number else 1, 7)
            head = whole[:18] + struct.pack("!HB", 8 + len(data), 44) + whole[21:54] + extension
        wire.packets.append(head + data)
