"""MQTT, LDAP, SNMP, Kerberos, SOCKS and the carriers of NTLM."""

import re
from collections.abc import Iterator
from contextlib import suppress
from typing import NamedTuple

from capsift.content.text import to_text
from capsift.packets.reassembly.half_stream import HalfStream, Range

from . import ntlm
from .commands import answer_start, sasl_credentials
from .login import Attempt, judged

_SEQUENCE, _INTEGER, _OCTETS = 0x30, 0x02, 0x04
_MQTT_CONNECT = re.compile(rb"\x10[\x80-\xff]{0,3}[\x00-\x7f](?:\x00\x04MQTT|\x00\x06MQIsdp)(.)(.)..", re.DOTALL)
_MQTT_CONNACK = re.compile(rb"\x20[\x80-\xff]{0,3}[\x00-\x7f].(.)", re.DOTALL)
_SMB_STATUS = re.compile(rb"\xfeSMB.{4}(.{4})|\xffSMB.(.{4})", re.DOTALL)
_LDAP_BIND, _LDAP_BIND_RESULT, _LDAP_SIMPLE, _LDAP_SASL, _LDAP_IN_PROGRESS = 0x60, 0x61, 0x80, 0xA3, 14
_SNMP_REQUESTS, _SNMP_TRAPS = (0xA0, 0xA1, 0xA3, 0xA5, 0xA6), (0xA4, 0xA7)
_AS_REQUEST, _AS_REPLY, _KERBEROS_ERROR = 0x6A, 0x6B, 0x7E
_TRY_AGAIN = (25, 52)
"""Kerberos errors that ask for pre-authentication, or for TCP."""
_MALFORMED = (IndexError, ValueError, KeyError)


class _Element(NamedTuple):
    """In ASN.1's basic encoding."""

    flow: HalfStream
    tag: int
    first: int
    start: int
    end: int

    @classmethod
    def at(cls, flow: HalfStream, first: int) -> "_Element":
        tag, length, start = flow.data[first], flow.data[first + 1], first + 2
        if length & 0x80:
            start += length & 0x7F
            length = int.from_bytes(flow.data[first + 2 : start])
        return cls(flow, tag, first, min(start, len(flow)), min(start + length, len(flow)))

    @property
    def content(self) -> bytes:
        return self.flow.data[self.start : self.end]

    def children(self) -> list["_Element"]:
        found: list[_Element] = []
        at = self.start
        while at < self.end and len(found) < 16:
            found.append(_Element.at(self.flow, at))
            at = found[-1].end
        return found

    def tagged(self, *numbers: int) -> "_Element":
        """Down through sequences of explicitly numbered fields, as Kerberos has them."""
        element = self
        for number in numbers:
            element = {child.tag: child for child in element.children()}[0xA0 + number].children()[0]
        return element


def _messages(flow: HalfStream, tags: tuple[int, ...], prefix: int = 0) -> Iterator[_Element]:
    """Those that follow each other from the start, and from each packet where that chain has broken."""
    at = 0
    for piece in flow.pieces:
        at = max(at, piece.start)
        with suppress(IndexError):
            while at < piece.end and flow.data[at + prefix] in tags:
                message = _Element.at(flow, at + prefix)
                yield message
                at = message.end


def mqtt(client: HalfStream, server: HalfStream) -> Iterator[Attempt]:
    if not (connect := _MQTT_CONNECT.match(client.data)):
        return
    data, at, flags = client.data, connect.end(), connect[2][0]

    def string() -> Range:
        nonlocal at
        start = at + 2
        at = start + int.from_bytes(data[at:start])
        return min(start, len(data)), min(at, len(data))

    def skip_properties() -> None:
        nonlocal at
        if connect[1] == b"\x05" and (size := re.match(rb"[\x80-\xff]{0,3}[\x00-\x7f]", data[at : at + 4])):
            at += size.end() + sum((byte & 0x7F) << (7 * place) for place, byte in enumerate(size[0]))

    skip_properties()
    string()  # the client's id
    if flags & 0x04:  # a last will: its topic and its message
        skip_properties()
        string()
        string()
    user, password = (string() if flags & bit else (0, 0) for bit in (0x80, 0x40))
    if flags & 0xC0:
        outcome = judged(answer[1] == b"\0" if (answer := _MQTT_CONNACK.match(server.data)) else None)
        name, secret = (to_text(client.read([place])) for place in (user, password))
        yield Attempt("mqtt", "password", (0, min(at, len(data))), name, secret, outcome, [password])


def ldap(client: HalfStream, server: HalfStream) -> Iterator[Attempt]:
    results = None
    for number, bind in _ldap_operations(client, _LDAP_BIND):
        with suppress(*_MALFORMED):
            version, name, proof, *_ = bind.children()
            attempt = Attempt("ldap", "password", (bind.first, bind.end), to_text(name.content))
            if proof.tag == _LDAP_SASL and proof.children()[0].content == b"PLAIN":
                proof = proof.children()[1]
                _, attempt.user, attempt.secret = sasl_credentials("PLAIN", [proof.content])
            elif proof.tag == _LDAP_SIMPLE:
                attempt.secret = to_text(proof.content)
            if version.content in (b"\x02", b"\x03") and name.tag == _OCTETS and attempt.secret:
                results = dict(_ldap_operations(server, _LDAP_BIND_RESULT)) if results is None else results
                attempt.outcome, attempt.hidden = judged(_bound(results.get(number))), [(proof.start, proof.end)]
                yield attempt


def _ldap_operations(flow: HalfStream, tag: int) -> Iterator[tuple[bytes, _Element]]:
    for message in _messages(flow, (_SEQUENCE,)):
        with suppress(*_MALFORMED):
            number, operation, *_ = message.children()
            if number.tag == _INTEGER and operation.tag == tag:
                yield number.content, operation


def _bound(result: _Element | None) -> bool | None:
    code = result.content[2:3] if result else b""
    return None if code in (b"", bytes([_LDAP_IN_PROGRESS])) else code == b"\0"


def snmp(client: HalfStream, server: HalfStream) -> Iterator[Attempt]:
    """An agent answers a wrong community with silence, so none is known to have failed."""
    answered = {community.content for _, community, _ in _snmp_messages(server)}
    found: dict[bytes, Attempt] = {}
    for message, community, kind in _snmp_messages(client):
        if kind in _SNMP_REQUESTS + _SNMP_TRAPS:
            outcome = judged(community.content in answered or None)
            attempt = Attempt(
                "snmp", "community", (message.first, message.end), "", to_text(community.content), outcome
            )
            found.setdefault(community.content, attempt).hidden.append((community.start, community.end))
    yield from found.values()


def _snmp_messages(flow: HalfStream) -> Iterator[tuple[_Element, _Element, int]]:
    for message in _messages(flow, (_SEQUENCE,)):
        with suppress(*_MALFORMED):
            version, community, body = message.children()
            if (version.tag, community.tag) == (_INTEGER, _OCTETS) and version.content in (b"\x00", b"\x01"):
                yield message, community, body.tag


def kerberos(client: HalfStream, server: HalfStream) -> Iterator[Attempt]:
    prefix = 4 if client.data[:1] == b"\0" else 0  # over TCP, a length comes first
    for request in _messages(client, (_AS_REQUEST,), prefix):
        with suppress(*_MALFORMED):
            body = request.children()[0].tagged(4)
            names = "/".join(to_text(part.content) for part in body.tagged(1, 1).children())
            realm = to_text(body.tagged(2).content)
            attempt = Attempt("kerberos", "kerberos", (request.first, request.end), names)
            attempt.user += "" if "@" in names else f"@{realm}"
            code = _kerberos_answer(server, answer_start(client, server, request.end) + prefix)
            attempt.outcome = judged(None if code is None else code == 0)
            if code not in _TRY_AGAIN:
                yield attempt


def _kerberos_answer(server: HalfStream, at: int) -> int | None:
    with suppress(*_MALFORMED):
        answer = _Element.at(server, at)
        if answer.tag == _KERBEROS_ERROR:
            return int.from_bytes(answer.children()[0].tagged(6).content)
        return 0 if answer.tag == _AS_REPLY else None
    return None


def socks(client: HalfStream, server: HalfStream) -> Iterator[Attempt]:
    """RFC 1929, once the server has chosen that method."""
    data = client.data[:800]
    with suppress(IndexError):
        if data[0] == 5 and server.data[:2] == b"\x05\x02" and data[(at := 2 + data[1])] == 1:
            name_end = at + 2 + data[at + 1]
            place = (name_end + 1, min(name_end + 1 + data[name_end], len(data)))
            name, secret = to_text(data[at + 2 : name_end]), to_text(client.read([place]))
            outcome = judged(server.data[3] == 0 if len(server) > 3 else None)
            yield Attempt("socks", "password", (at, place[1]), name, secret, outcome, [place])


def ntlm_carriers(client: HalfStream, server: HalfStream) -> Iterator[Attempt]:
    for account in ntlm.accounts(client):
        at = answer_start(client, server, account.extent[1])
        protocol, succeeded = "ntlm", None
        if b"SMB" in client.data[:8]:
            status = _SMB_STATUS.search(server.data, at, at + 64)
            protocol, succeeded = "smb", not any(status[1] or status[2]) if status else None
        elif client.data[0] == _SEQUENCE:
            results = (result for _, result in _ldap_operations(server, _LDAP_BIND_RESULT) if result.first > at)
            protocol, succeeded = "ldap", _bound(next(results, None))
        if account.name:
            yield Attempt(protocol, "ntlm", account.extent, account.name, "", judged(succeeded), account.proofs)
