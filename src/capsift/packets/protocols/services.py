"""Mail, file transfer, Windows networks and telephony. No query here selects a password."""

from functools import partial

from . import dialogues
from .protocol import Protocol

_SMTP = Protocol(
    ("smtp",),
    load=partial(dialogues.load, "smtp"),
    facts="""
        SELECT count(*) FILTER (verb = 'MAIL') AS mails, count(*) FILTER (verb = 'AUTH') AS logins,
            count(*) FILTER (verb = 'STARTTLS') AS starttls FROM commands""",
    views={
        "mails": f"""
            WITH numbered AS (
                SELECT *, regexp_extract(argument, ': *<?([^> ]*)', 1) AS address,
                    count(*) FILTER (verb = 'MAIL') OVER (PARTITION BY connection ORDER BY turn) AS mail
                FROM commands
            )
            SELECT client, server, min(address) FILTER (verb = 'MAIL') AS sender,
                list(address ORDER BY turn) FILTER (verb = 'RCPT') AS recipients,
                min(argument) FILTER (verb = '{dialogues.END_OF_MAIL}') AS subject,
                min(code) FILTER (verb = '{dialogues.END_OF_MAIL}') AS reply, stream, min(frame) AS frame
            FROM numbered WHERE mail > 0 GROUP BY connection, mail, client, server, stream ORDER BY frame, mail""",
        "errors": """
            SELECT server, code, code AS "meaning@smtp.response.code", count(*) AS count, min(frame) AS frame
            FROM replies WHERE code >= 400 GROUP BY 1, 2 ORDER BY count DESC, frame, code""",
    },
)

_FTP_TRANSFERS = "'RETR', 'STOR', 'STOU', 'APPE'"
_FTP = Protocol(
    ("ftp", "ftp-data"),
    load=partial(dialogues.load, "ftp"),
    views={
        "sessions": f"""
            SELECT client, server, arg_max(argument, turn) FILTER (verb = 'USER') AS user,
                CASE WHEN bool_or(verb IN ('USER', 'PASS') AND code = 230) THEN 'succeeded'
                    WHEN bool_or(verb IN ('USER', 'PASS') AND code >= 400) THEN 'failed' END AS login,
                count(*) FILTER (verb IN ({_FTP_TRANSFERS})) AS transfers,
                coalesce(bool_or(verb = 'AUTH' AND code = 234), false) AS tls, stream, min(frame) AS frame
            FROM commands GROUP BY connection, client, server, stream ORDER BY frame""",
        "files": f"""
            SELECT verb AS command, argument AS path, code AS reply, client, server, frame FROM commands
            WHERE verb IN ({_FTP_TRANSFERS}, 'DELE', 'RNFR', 'RNTO', 'MKD', 'RMD') ORDER BY frame, turn""",
        "errors": """
            SELECT verb AS command, code, code AS "meaning@ftp.response.code", count(*) AS count, min(frame) AS frame
            FROM commands WHERE code >= 400 GROUP BY 1, 2 ORDER BY count DESC, frame, min(turn)""",
    },
)

# Success, and the statuses that only say "go on" or "that was all".
_SMB_FINE = "0, 259, 2147483654, 3221225494"
_SMB = Protocol(
    ("smb2", "smb"),
    setup="""
        CREATE VIEW smb AS SELECT *, if(from_client, src, dst) AS client, if(from_client, dst, src) AS server
        FROM seen WHERE transport = 'tcp' AND (has_layer(protocols, 'smb') OR has_layer(protocols, 'smb2'));
        CREATE TABLE replies AS
        SELECT frame, server, unnest(nums("smb2.cmd")) AS command2, NULL::BIGINT AS command1,
            unnest(nums("smb2.nt_status")) AS status, unnest("smb2.time")::DOUBLE AS seconds
        FROM smb WHERE is_set("smb2.flags.response")
        UNION ALL SELECT frame, server, NULL, num("smb.cmd"), num("smb.nt_status"), "smb.time"[1]::DOUBLE
        FROM smb WHERE "smb.time" NOT NULL""",
    views={
        "sessions": """
            SELECT client, server, if(count("smb2.cmd") > 0 OR count("smb.cmd") = 0, 'SMB2/3', 'SMB1') AS version,
                arg_max(num("smb2.dialect"), frame) FILTER (NOT from_client) AS "dialect@smb2.dialect",
                each(nullif(concat_ws('\\', "ntlmssp.auth.domain"[1], "ntlmssp.auth.username"[1]), '')) AS accounts,
                each_of(coalesce("smb2.tree", "smb.path")) AS shares,
                count("smb2.header.transform.flags.encrypted") AS encrypted_packets, min(frame) AS frame
            FROM smb GROUP BY client, server ORDER BY frame""",
        "files": """
            SELECT server, coalesce("smb2.tree", "smb.path")[1] AS share,
                coalesce("smb2.filename", "smb.file")[1] AS file,
                count(*) FILTER (list_contains("smb2.cmd", '8') OR num("smb.cmd") = 46) AS reads,
                count(*) FILTER (list_contains("smb2.cmd", '9') OR num("smb.cmd") = 47) AS writes, min(frame) AS frame
            FROM smb WHERE from_client AND file NOT NULL GROUP BY 1, 2, 3 ORDER BY frame""",
        "commands": f"""
            SELECT command2 AS "smb2@smb2.cmd", command1 AS "smb1@smb.cmd", count(*) AS replies,
                count(*) FILTER (status NOT IN ({_SMB_FINE})) AS errors, p50(seconds) AS p50_ms,
                ms(max(seconds)) AS max_ms
            FROM replies GROUP BY 1, 2 ORDER BY 3 DESC, 1, 2""",
        "errors": f"""
            SELECT server, status AS "status@smb2.nt_status", count(*) AS count, min(frame) AS frame
            FROM replies WHERE status NOT IN ({_SMB_FINE}) GROUP BY 1, 2 ORDER BY count DESC, frame""",
    },
)

_KERBEROS = Protocol(
    ("kerberos",),
    setup="""
        CREATE TABLE messages AS
        SELECT frame, src, dst, num("kerberos.msg_type") AS kind, "kerberos.realm"[1] AS realm,
            array_to_string("kerberos.CNameString", '/') AS account,
            array_to_string("kerberos.SNameString", '/') AS service,
            nums("kerberos.etype") AS ciphers, num("kerberos.error_code") AS error
        FROM seen WHERE kind NOT NULL""",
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
        "errors": """
            SELECT e.error AS "error@kerberos.error_code", coalesce(e.account, q.account) AS account, e.service,
                e.dst AS client, count(*) AS count, min(e.frame) AS frame
            FROM messages e ASOF LEFT JOIN (FROM messages WHERE kind IN (10, 12)) q
            ON q.src = e.dst AND q.frame < e.frame
            WHERE e.error NOT NULL GROUP BY 1, 2, 3, 4 ORDER BY count DESC, frame""",
    },
)

# RFC 3551's static payload types. All of these audio codecs count 8,000 ticks a second.
_CODECS = {0: "PCMU", 3: "GSM", 4: "G723", 8: "PCMA", 9: "G722", 13: "CN", 18: "G729"}
# Loss and jitter as RFC 3550 defines them.
_MEDIA = f"""
    WITH rtp AS (
        SELECT frame, time, endpoint(src, src_port) AS sender, endpoint(dst, dst_port) AS receiver,
            "rtp.ssrc"[1] AS ssrc, num("rtp.seq") AS number, num("rtp.timestamp") AS ticks, num("rtp.p_type") AS kind
        FROM seen WHERE "rtp.ssrc" NOT NULL
    ), steps AS (
        SELECT *, (number - lag(number) OVER flow + 98304) % 65536 - 32768 AS step, time - lag(time) OVER flow AS gap,
            abs(gap - ((ticks - lag(ticks) OVER flow + 6442450944) % 4294967296 - 2147483648) / 8000) AS drift
        FROM rtp WINDOW flow AS (PARTITION BY sender, receiver, ssrc ORDER BY frame)
    ), places AS (
        SELECT *, coalesce(sum(step) OVER (PARTITION BY sender, receiver, ssrc ORDER BY frame), 0) AS place FROM steps
    ), flows AS (
        SELECT sender, receiver, ssrc, mode(kind) AS kind, count(*) AS received,
            max(place) - min(place) + 1 - count(DISTINCT place) AS lost, max(gap) AS gap,
            max(time) - min(time) AS seconds, min(frame) AS frame,
            list({{now: coalesce(drift, 0), peak: 0::DOUBLE}} ORDER BY frame) AS drifts
        FROM places GROUP BY 1, 2, 3
    )
    SELECT sender, receiver, ssrc, coalesce(MAP {_CODECS}[kind::INTEGER], concat('type ', kind)) AS codec,
        received AS packets, lost, round(100 * lost / (received + lost), 2) AS lost_percent,
        CASE WHEN kind IN {tuple(_CODECS)} THEN ms(list_reduce(drifts, lambda j, d: {{
            now: j.now + (d.now - j.now) / 16, peak: greatest(j.peak, j.now + (d.now - j.now) / 16)
        }}).peak) END AS max_jitter_ms, ms(gap) AS max_gap_ms, round(seconds, 3) AS seconds, frame
    FROM flows ORDER BY frame"""

_SIP = Protocol(
    ("sip", "rtp"),
    setup="""
        CREATE TABLE sip AS
        -- Over TCP a packet may hold several messages. Each has a Call-ID and a CSeq, but a method or else a status.
        WITH messages AS (
            SELECT frame, time, nth, "sip.Call-ID"[nth] AS call,
                "sip.CSeq.method"[nth] AS about, "sip.from.addr"[nth] AS caller, "sip.to.addr"[nth] AS callee,
                "sip.CSeq.method" AS abouts, coalesce("sip.Method", []) AS methods, nums("sip.Status-Code") AS statuses
            FROM (SELECT *, generate_subscripts("sip.Call-ID", 1) AS nth FROM seen WHERE "sip.Call-ID" NOT NULL)
        ), sorted AS (
            SELECT *, statuses IS NULL OR len(list_filter(abouts[:nth], lambda name: name = about))
                <= len(list_filter(methods, lambda name: name = about)) AND list_contains(methods, about) AS is_request
            FROM messages
        )
        SELECT frame, time, row_number() OVER (ORDER BY frame, nth) AS turn, call, about, caller, callee,
            if(is_request, about, NULL) AS method,
            if(is_request, NULL, statuses[count(*) FILTER (NOT is_request) OVER (PARTITION BY frame ORDER BY nth)])
                AS status
        FROM sorted""",
    views={
        "calls": """
            WITH calls AS (
                SELECT arg_min(caller, turn) AS caller, arg_min(callee, turn) AS callee, min(time) AS began,
                    min(time) FILTER (about = 'INVITE' AND status // 100 = 2) AS answered,
                    min(time) FILTER (method = 'BYE') AS ended, bool_or(method = 'CANCEL') AS cancelled,
                    arg_max(status, turn) FILTER (about = 'INVITE') AS status, min(frame) AS frame, min(turn) AS turn
                FROM sip GROUP BY call HAVING bool_or(about = 'INVITE')
            )
            SELECT caller, callee, CASE WHEN answered NOT NULL THEN if(ended NOT NULL, 'completed', 'in progress')
                    WHEN cancelled THEN 'cancelled' WHEN status >= 300 THEN 'rejected' ELSE 'unanswered' END AS outcome,
                status, ms(answered - began) AS setup_ms, round(ended - answered, 3) AS talk_s, frame
            FROM calls ORDER BY turn""",
        "media": _MEDIA,
        "methods": """
            SELECT about AS method, count(method) AS requests, each(status) AS statuses FROM sip
            GROUP BY about ORDER BY requests DESC, about""",
    },
)

PROTOCOLS = {
    "smtp": _SMTP,
    "ftp": _FTP,
    "smb": _SMB,
    "kerberos": _KERBEROS,
    "sip": _SIP,
    "rtp": Protocol(("rtp",), {"media": _MEDIA}),
}
