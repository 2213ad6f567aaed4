"""NTLM logins inside SMB, LDAP and any other binary protocol."""

import re
from collections.abc import Iterator

from capsift.extract.credentials import ber, ntlm_message
from capsift.extract.credentials.dialogue import Dialogue
from capsift.extract.credentials.extractors import stream_extractor
from capsift.extract.credentials.login import Attempt, Outcome, outcome_of
from capsift.framing.half_stream import HalfStream

from . import ldap

# The status field in the header of SMB2 or SMB1.
_SMB_STATUS = re.compile(rb"\xfeSMB.{4}(?P<smb2>.{4})|\xffSMB.(?P<smb1>.{4})", re.DOTALL)
_SMB_HEADER_REACH = 64
# On port 139, the client asks for a NetBIOS session before it speaks SMB.
_NETBIOS_SESSION_REQUEST = b"\x81\0\0"
_STATUS_SUCCESS = b"\0\0\0\0"
# SMB2's interim reply has this status, and says only that the real reply will follow.
_STATUS_PENDING = b"\x03\x01\0\0"
_INTERIM_REPLY_BYTES = 73


@stream_extractor("ntlm", order=180, layer="ntlmssp", only_from_client=True)
def attempts(dialogue: Dialogue) -> Iterator[Attempt]:
    for message in ntlm_message.find_all(dialogue.client):
        if not message.account:
            continue
        attempt = Attempt("ntlm", "ntlm", message.extent, message.account, secret_ranges=message.proofs)
        _, message_end = message.extent
        reply_start = dialogue.reply_start(message_end)
        opening = dialogue.client.data[:8]  # the connection's first bytes tell which protocol carries NTLM
        if b"SMB" in opening or opening.startswith(_NETBIOS_SESSION_REQUEST):
            attempt.protocol = "smb"
            attempt.outcome = _smb_outcome(dialogue.server, reply_start)
        elif opening[0] == ber.SEQUENCE:
            attempt.protocol = "ldap"
            attempt.outcome = _ldap_outcome(dialogue.server, reply_start)
        yield attempt


def _smb_outcome(server: HalfStream, reply_start: int) -> Outcome:
    header = _SMB_STATUS.search(server.data, reply_start, reply_start + _SMB_HEADER_REACH)
    if not header:
        return "unknown"
    if header["smb2"] == _STATUS_PENDING:
        after_interim = header.start() + _INTERIM_REPLY_BYTES
        header = _SMB_STATUS.search(server.data, after_interim, after_interim + _SMB_HEADER_REACH)
        if not header:
            return "unknown"
    status = header["smb2"] or header["smb1"]
    return outcome_of(status == _STATUS_SUCCESS)


def _ldap_outcome(server: HalfStream, reply_start: int) -> Outcome:
    for _, response in ldap.operations(server, ldap.BIND_RESPONSE):
        if response.start > reply_start:
            return ldap.bind_outcome(response)
    return "unknown"
