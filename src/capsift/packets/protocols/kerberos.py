"""Kerberos: the tickets that were granted, with their ciphers, and the errors by account."""

from capsift.packets.index.query_steps import with_tables

from .framework.protocol import PROTOCOLS, Protocol

# Message types.
_AS_REQ = 10
_AS_REP = 11
_TGS_REQ = 12
_TGS_REP = 13

# Each tshark field is a list of its values in the frame. The macro `num` gives the first as a number, and `nums` all.
_MESSAGES = """
SELECT frame, src, src_port, dst, dst_port,
    num("kerberos.msg_type") AS kind,
    "kerberos.realm"[1] AS realm,
    array_to_string("kerberos.CNameString", '/') AS account,
    array_to_string("kerberos.SNameString", '/') AS service,
    nums("kerberos.etype") AS ciphers,
    num("kerberos.error_code") AS error
FROM packet_details WHERE kind NOT NULL
"""

_TOTALS = f"""
SELECT count(*) FILTER (kind = {_AS_REQ}) AS logon_requests,
    count(*) FILTER (kind = {_TGS_REQ}) AS service_requests,
    count(*) FILTER (kind IN ({_AS_REP}, {_TGS_REP})) AS tickets_granted,
    count(error) AS errors,
    each(realm) AS realms
FROM messages
"""

# The tickets that an account was granted for a service. A column "cipher@kerberos.etype" is shown as `cipher`, with
# Wireshark's names for the values of the field after the @.
_TICKETS = f"""
SELECT account, realm, service,
    -- The last two ciphers in a reply are the ticket's, and then that of the reply's own encrypted part.
    ciphers[-2] AS "cipher@kerberos.etype",
    dst AS client, src AS kdc,
    count(*) AS count,
    min(frame) AS frame
FROM messages WHERE kind IN ({_AS_REP}, {_TGS_REP})
GROUP BY ALL ORDER BY frame
"""

# Each error. One that names no account gets that of the latest earlier request from the port that it goes to, since a
# client may have several requests under way. The ASOF join finds it: of that port's requests in the frames 3, 5 and 9,
# an error in frame 7 is put down to that in 5.
_ATTRIBUTED_ERRORS = """
SELECT errors.frame, errors.error, errors.service, errors.dst AS client,
    coalesce(errors.account, requests.account) AS account
FROM errors ASOF LEFT JOIN requests
    ON requests.src = errors.dst AND requests.src_port = errors.dst_port AND requests.frame < errors.frame
"""

_ERROR_TOTALS = """
SELECT error AS "error@kerberos.error_code", account, service, client,
    count(*) AS count,
    min(frame) AS frame
FROM attributed_errors GROUP BY ALL ORDER BY count DESC, frame
"""

_ERRORS = with_tables(
    requests=f"FROM messages WHERE kind IN ({_AS_REQ}, {_TGS_REQ})",
    errors="FROM messages WHERE error NOT NULL",
    attributed_errors=_ATTRIBUTED_ERRORS,
    select=_ERROR_TOTALS,
)

SUMMARY = Protocol(
    layers=("kerberos",),
    setup=f"CREATE TABLE messages AS {_MESSAGES}",
    facts=_TOTALS,
    views={"tickets": _TICKETS, "errors": _ERRORS},
)
PROTOCOLS.add("kerberos", SUMMARY, order=160)
