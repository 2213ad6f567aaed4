"""Kerberos: the tickets that were granted, with their ciphers, and the errors by account."""

from .framework.protocol import PROTOCOLS, Protocol

# Message types.
_AS_REQ = 10
_AS_REP = 11
_TGS_REQ = 12
_TGS_REP = 13

SUMMARY = Protocol(
    layers=("kerberos",),
    setup="""
        CREATE TABLE messages AS
        SELECT frame, src, dst, num("kerberos.msg_type") AS kind, "kerberos.realm"[1] AS realm,
            array_to_string("kerberos.CNameString", '/') AS account,
            array_to_string("kerberos.SNameString", '/') AS service,
            nums("kerberos.etype") AS ciphers, num("kerberos.error_code") AS error
        FROM packet_details WHERE kind NOT NULL""",
    facts=f"""
        SELECT count(*) FILTER (kind = {_AS_REQ}) AS logon_requests,
            count(*) FILTER (kind = {_TGS_REQ}) AS service_requests,
            count(*) FILTER (kind IN ({_AS_REP}, {_TGS_REP})) AS tickets_granted, count(error) AS errors,
            each(realm) AS realms
        FROM messages""",
    views={
        # The last two ciphers in a reply are the ticket's, and then that of the reply's own encrypted part.
        "tickets": f"""
            SELECT account, realm, service, ciphers[-2] AS "cipher@kerberos.etype", dst AS client, src AS kdc,
                count(*) AS count, min(frame) AS frame
            FROM messages WHERE kind IN ({_AS_REP}, {_TGS_REP}) GROUP BY ALL ORDER BY frame""",
        # An error that names no account is put down to the client's last request.
        "errors": f"""
            SELECT reply.error AS "error@kerberos.error_code", coalesce(reply.account, request.account) AS account,
                reply.service, reply.dst AS client, count(*) AS count, min(reply.frame) AS frame
            FROM messages reply ASOF LEFT JOIN (FROM messages WHERE kind IN ({_AS_REQ}, {_TGS_REQ})) request
            ON request.src = reply.dst AND request.frame < reply.frame
            WHERE reply.error NOT NULL GROUP BY 1, 2, 3, 4 ORDER BY count DESC, frame""",
    },
)
PROTOCOLS.add("kerberos", SUMMARY, order=160)
