"""Kerberos: the tickets that were granted, with their ciphers, and the errors by account."""

from .framework.protocol import PROTOCOLS, Protocol

SUMMARY = Protocol(
    layers=("kerberos",),
    # The kinds are AS-REQ 10, AS-REP 11, TGS-REQ 12 and TGS-REP 13.
    setup="""
        CREATE TABLE messages AS
        SELECT frame, src, dst, num("kerberos.msg_type") AS kind, "kerberos.realm"[1] AS realm,
            array_to_string("kerberos.CNameString", '/') AS account,
            array_to_string("kerberos.SNameString", '/') AS service,
            nums("kerberos.etype") AS ciphers, num("kerberos.error_code") AS error
        FROM packet_details WHERE kind NOT NULL""",
    facts="""
        SELECT count(*) FILTER (kind = 10) AS logon_requests, count(*) FILTER (kind = 12) AS service_requests,
            count(*) FILTER (kind IN (11, 13)) AS tickets_granted, count(error) AS errors, each(realm) AS realms
        FROM messages""",
    views={
        # A reply names two ciphers last: the ticket's, then that of its own sealed part.
        "tickets": """
            SELECT account, realm, service, ciphers[-2] AS "cipher@kerberos.etype", dst AS client, src AS kdc,
                count(*) AS count, min(frame) AS frame
            FROM messages WHERE kind IN (11, 13) GROUP BY ALL ORDER BY frame""",
        # An error that names no account is put down to the client's last request.
        "errors": """
            SELECT e.error AS "error@kerberos.error_code", coalesce(e.account, q.account) AS account, e.service,
                e.dst AS client, count(*) AS count, min(e.frame) AS frame
            FROM messages e ASOF LEFT JOIN (FROM messages WHERE kind IN (10, 12)) q
            ON q.src = e.dst AND q.frame < e.frame
            WHERE e.error NOT NULL GROUP BY 1, 2, 3, 4 ORDER BY count DESC, frame""",
    },
)
PROTOCOLS.add("kerberos", SUMMARY, order=160)
