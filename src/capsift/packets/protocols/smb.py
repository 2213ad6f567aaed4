"""SMB: sessions with their dialect, accounts and shares; files, latency by command, and errors.

A column named `label@field` is shown as `label`, with Wireshark's names in place of that field's numbers.
"""

from capsift.packets.index.query_steps import with_tables

from .framework.protocol import PROTOCOLS, Protocol
from .framework.smb2_file_requests import load_file_requests

_HARMLESS_STATUSES = {
    "SUCCESS": 0x00000000,
    "PENDING": 0x00000103,
    "NO_MORE_FILES": 0x80000006,
    "MORE_PROCESSING_REQUIRED": 0xC0000016,
}
_NO_ERROR = ", ".join(map(str, _HARMLESS_STATUSES.values()))
# Commands.
_SMB2_READ = 8
_SMB2_WRITE = 9
_SMB1_READ = 46
_SMB1_WRITE = 47

_PACKETS = """
SELECT *,
    if(from_client, src, dst) AS client,
    if(from_client, dst, src) AS server
FROM packet_details WHERE transport = 'tcp' AND (has_layer(protocols, 'smb') OR has_layer(protocols, 'smb2'))
"""

# Each reply of SMB 2 and 3. A packet may hold several, and the `unnest`s go through their lists side by side.
_SMB2_REPLIES = """
SELECT frame, server,
    unnest(nums("smb2.cmd")) AS smb2_command,
    unnest(nums("smb2.nt_status")) AS status,
    -- A reply whose request was not captured has no time. The packet's times then do not line up with its replies, so
    -- none is used.
    unnest(if(len("smb2.time") = len("smb2.cmd"), "smb2.time", NULL))::DOUBLE AS seconds
FROM smb WHERE is_set("smb2.flags.response")
"""

# Each reply of SMB1 whose request was captured.
_SMB1_REPLIES = """
SELECT frame, server,
    num("smb.cmd") AS smb1_command,
    num("smb.nt_status") AS status,
    "smb.time"[1]::DOUBLE AS seconds
FROM smb WHERE "smb.time" NOT NULL
"""

_REPLIES = f"{_SMB2_REPLIES} UNION ALL BY NAME {_SMB1_REPLIES}"

# Each client of each server.
_SESSIONS = r"""
SELECT client, server,
    -- It is SMB1 only if all readable commands are SMB1's. A session with none may be encrypted SMB 3.
    if(count("smb.cmd") > 0 AND count("smb2.cmd") = 0, 'SMB1', 'SMB2/3') AS version,
    arg_max(num("smb2.dialect"), frame) FILTER (NOT from_client) AS "dialect@smb2.dialect",
    each(nullif(concat_ws('\', "ntlmssp.auth.domain"[1], "ntlmssp.auth.username"[1]), '')) AS accounts,
    each_of(coalesce("smb2.tree", "smb.path")) AS shares,
    count("smb2.header.transform.flags.encrypted") AS encrypted_packets,
    min(frame) AS frame
FROM smb GROUP BY client, server ORDER BY frame
"""

# Each request packet of SMB1 or of decrypted SMB 3, with the file that it uses. `load_file_requests` has put the same
# columns for plain SMB 2 and 3 into `smb2_files`.
_OTHER_FILE_USES = f"""
SELECT frame, server,
    coalesce("smb2.tree", "smb.path")[1] AS share,
    coalesce("smb2.filename", "smb.file")[1] AS file,
    (list_contains("smb2.cmd", '{_SMB2_READ}') OR num("smb.cmd") = {_SMB1_READ})::INTEGER AS reads,
    (list_contains("smb2.cmd", '{_SMB2_WRITE}') OR num("smb.cmd") = {_SMB1_WRITE})::INTEGER AS writes
FROM smb WHERE from_client AND ("smb.cmd" NOT NULL OR "smb2.header.transform.flags.encrypted" NOT NULL)
"""

_FILE_TOTALS = """
SELECT server, share, file,
    coalesce(sum(reads), 0)::BIGINT AS reads,
    coalesce(sum(writes), 0)::BIGINT AS writes,
    min(frame) AS frame
FROM file_uses WHERE file != ''
GROUP BY server, share, file ORDER BY frame, file
"""

_FILES = with_tables(
    other_file_uses=_OTHER_FILE_USES,
    file_uses="FROM smb2_files UNION ALL BY NAME FROM other_file_uses",
    select=_FILE_TOTALS,
)

_COMMANDS = f"""
SELECT smb2_command AS "smb2@smb2.cmd", smb1_command AS "smb1@smb.cmd",
    count(*) AS replies,
    count(*) FILTER (status NOT IN ({_NO_ERROR})) AS errors,
    p50(seconds) AS p50_ms,
    ms(max(seconds)) AS max_ms
FROM replies GROUP BY smb2_command, smb1_command ORDER BY count(*) DESC, smb2_command, smb1_command
"""

_ERRORS = f"""
SELECT server, status AS "status@smb2.nt_status",
    count(*) AS count,
    min(frame) AS frame
FROM replies WHERE status NOT IN ({_NO_ERROR})
GROUP BY server, status ORDER BY count DESC, frame
"""

SUMMARY = Protocol(
    layers=("smb2", "smb"),
    own_columns={"version"},
    load=load_file_requests,
    setup=f"CREATE VIEW smb AS {_PACKETS}; CREATE TABLE replies AS {_REPLIES}",
    views={"sessions": _SESSIONS, "files": _FILES, "commands": _COMMANDS, "errors": _ERRORS},
)
PROTOCOLS.add("smb", SUMMARY, order=150)
