"""SMB: sessions with their dialect, accounts and shares; files, latency by command, and errors."""

from .framework.protocol import PROTOCOLS, Protocol
from .framework.smb2_file_requests import load_file_requests

_HARMLESS_STATUSES = {
    "SUCCESS": 0x00000000,
    "PENDING": 0x00000103,
    "NO_MORE_FILES": 0x80000006,
    "MORE_PROCESSING_REQUIRED": 0xC0000016,
}
_NO_ERROR = ", ".join(map(str, _HARMLESS_STATUSES.values()))

SUMMARY = Protocol(
    layers=("smb2", "smb"),
    own_columns={"version"},
    load=load_file_requests,
    setup="""
        CREATE VIEW smb AS SELECT *, if(from_client, src, dst) AS client, if(from_client, dst, src) AS server
        FROM packet_details WHERE transport = 'tcp' AND (has_layer(protocols, 'smb') OR has_layer(protocols, 'smb2'));
        CREATE TABLE replies AS
        SELECT frame, server, unnest(nums("smb2.cmd")) AS smb2_command, NULL::BIGINT AS smb1_command,
            unnest(nums("smb2.nt_status")) AS status,
            -- A reply whose request was not captured has no time. The packet's times then do not line up with its
            -- replies, so none is used.
            unnest(if(len("smb2.time") = len("smb2.cmd"), "smb2.time", NULL))::DOUBLE AS seconds
        FROM smb WHERE is_set("smb2.flags.response")
        UNION ALL SELECT frame, server, NULL, num("smb.cmd"), num("smb.nt_status"), "smb.time"[1]::DOUBLE
        FROM smb WHERE "smb.time" NOT NULL""",
    views={
        # SMB1 is reported only if all readable commands are its own. A session with none may be encrypted SMB 3.
        "sessions": """
            SELECT client, server, if(count("smb2.cmd") > 0 OR count("smb.cmd") = 0, 'SMB2/3', 'SMB1') AS version,
                arg_max(num("smb2.dialect"), frame) FILTER (NOT from_client) AS "dialect@smb2.dialect",
                each(nullif(concat_ws('\\', "ntlmssp.auth.domain"[1], "ntlmssp.auth.username"[1]), '')) AS accounts,
                each_of(coalesce("smb2.tree", "smb.path")) AS shares,
                count("smb2.header.transform.flags.encrypted") AS encrypted_packets, min(frame) AS frame
            FROM smb GROUP BY client, server ORDER BY frame""",
        # `load_file_requests` fills `smb2_files` from plain SMB 2 and 3. SMB1 and decrypted SMB 3 come from Wireshark's
        # fields. Read and Write are the commands 8 and 9 of SMB2, and 46 and 47 of SMB1.
        "files": """
            WITH uses AS (
                FROM smb2_files UNION ALL BY NAME
                SELECT server, coalesce("smb2.tree", "smb.path")[1] AS share,
                    coalesce("smb2.filename", "smb.file")[1] AS file,
                    (list_contains("smb2.cmd", '8') OR num("smb.cmd") = 46)::INTEGER AS reads,
                    (list_contains("smb2.cmd", '9') OR num("smb.cmd") = 47)::INTEGER AS writes, frame
                FROM smb WHERE from_client AND ("smb.cmd" NOT NULL OR "smb2.header.transform.flags.encrypted" NOT NULL)
            )
            SELECT server, share, file, coalesce(sum(reads), 0)::BIGINT AS reads,
                coalesce(sum(writes), 0)::BIGINT AS writes, min(frame) AS frame
            FROM uses WHERE file != '' GROUP BY 1, 2, 3 ORDER BY frame, file""",
        "commands": f"""
            SELECT smb2_command AS "smb2@smb2.cmd", smb1_command AS "smb1@smb.cmd", count(*) AS replies,
                count(*) FILTER (status NOT IN ({_NO_ERROR})) AS errors, p50(seconds) AS p50_ms,
                ms(max(seconds)) AS max_ms
            FROM replies GROUP BY 1, 2 ORDER BY count(*) DESC, 1, 2""",
        "errors": f"""
            SELECT server, status AS "status@smb2.nt_status", count(*) AS count, min(frame) AS frame
            FROM replies WHERE status NOT IN ({_NO_ERROR}) GROUP BY 1, 2 ORDER BY count DESC, frame""",
    },
)
PROTOCOLS.add("smb", SUMMARY, order=150)
