"""Secrets that tshark knows by name, in the protocols that have no reader here."""

import re
from collections.abc import Iterator

from capsift.packets.index.packet_index import PacketIndex
from capsift.packets.reassembly.excerpts import with_context
from capsift.packets.tshark import fields

from .login import Login

# Protocol: the fields of the user and of the password.
_LOGINS = {
    "mqtt": ("mqtt.username", "mqtt.passwd"),  # for MQTT inside WebSocket
    "pap": ("pap.peer_id", "pap.password"),
    "pgsql": ("", "pgsql.password"),
    "radius": ("radius.User_Name", "radius.User_Password"),
    "tacplus": ("tacplus.user", "tacplus.auth_password"),
    "tds": ("tds.7login.username", "tds.7login.password"),
}
_FRAMES = """
SELECT frame, time, src, dst, dst_port, transport, stream, encrypted FROM packets
WHERE regexp_matches(protocols, ?) AND (protocols NOT LIKE '%:mqtt%' OR protocols LIKE '%:websocket:mqtt%')
QUALIFY transport IS DISTINCT FROM 'tcp' OR row_number() OVER (PARTITION BY transport, stream ORDER BY frame) <= 16
"""
_LEADING_UP = f"""
SELECT DISTINCT p.frame FROM packets p JOIN ({_FRAMES}) f USING (transport, stream)
WHERE transport = 'tcp' AND p.frame < f.frame
"""


def logins(index: PacketIndex) -> Iterator[Login]:
    seen = index.summary.protocols
    present = [name for name in _LOGINS if name in seen and (name != "mqtt" or "websocket" in seen)]
    pattern = f":({'|'.join(present)})(:|$)"
    packets = {row[0]: row[1:] for row in index.rows(_FRAMES, [pattern])} if present else {}
    if not packets:
        return
    earlier = index.rows(_LEADING_UP, [pattern])
    names = ["frame.number", *fields.supported(index.settings, [n for p in present for n in _LOGINS[p] if n])]
    with with_context(index, [*packets, *(frame for (frame,) in earlier)]) as excerpt:
        arguments = ["-r", str(excerpt.file), *index.arguments, "-T", "fields", "-E", "occurrence=f"]
        for line in fields.lines(index.settings, [*arguments, *fields.selected(names)]):
            values = dict(zip(names, line.decode(errors="replace").split("\t"), strict=False))
            frame = excerpt.original(int(values["frame.number"]))
            for protocol in present if frame in packets else ():
                user, secret = (values.get(name, "") for name in _LOGINS[protocol])
                if secret:
                    time, client, server, port, transport, stream, encrypted = packets[frame]
                    # PostgreSQL's usual answer to a challenge is no password, though it can be cracked.
                    kind = "md5" if re.fullmatch(r"md5[0-9a-f]{32}", secret) else "password"
                    login = Login(protocol, kind, user, secret, client=client or "", server=server or "")
                    login.port, login.encrypted, login.time, login.frames = port or 0, encrypted, time, [frame]
                    login.transport, login.stream = transport or "", stream
                    yield login
