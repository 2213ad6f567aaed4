"""FTP: sessions with their logins, the files that were moved or changed, and the errors."""

from functools import partial

from capsift.packets.index.query_steps import with_tables

from .framework.ftp_smtp_commands import FIRST_ERROR_CODE
from .framework.ftp_smtp_tables import load_commands
from .framework.protocol import PROTOCOLS, Protocol

_TRANSFER_VERBS = "'RETR', 'STOR', 'STOU', 'APPE'"
# Reply codes.
_LOGGED_IN = 230
_TLS_ACCEPTED = 234

# Each command, with what its reply says of the session.
_JUDGED_COMMANDS = f"""
SELECT *,
    verb IN ('USER', 'PASS') AND code = {_LOGGED_IN} AS is_accepted_login,
    verb IN ('USER', 'PASS') AND code >= {FIRST_ERROR_CODE} AS is_refused_login,
    verb = 'AUTH' AND code = {_TLS_ACCEPTED} AS starts_tls
FROM commands
"""

# Those commands, summed up for each control connection.
_SESSION_TOTALS = f"""
SELECT client, server,
    arg_max(argument, position) FILTER (verb = 'USER') AS user,
    CASE WHEN bool_or(is_accepted_login) THEN 'succeeded' WHEN bool_or(is_refused_login) THEN 'failed' END AS login,
    count(*) FILTER (verb IN ({_TRANSFER_VERBS})) AS transfers,
    coalesce(bool_or(starts_tls), false) AS tls,
    stream,
    min(frame) AS frame
FROM judged_commands GROUP BY connection, client, server, stream ORDER BY frame
"""

_SESSIONS = with_tables(judged_commands=_JUDGED_COMMANDS, select=_SESSION_TOTALS)

# Each command that moves or changes a file or a folder.
_FILES = f"""
SELECT verb AS command, argument AS path, code AS reply, client, server, frame
FROM commands WHERE verb IN ({_TRANSFER_VERBS}, 'DELE', 'RNFR', 'RNTO', 'MKD', 'RMD')
ORDER BY frame, position
"""

_ERRORS = f"""
SELECT verb AS command, code, code AS "meaning@ftp.response.code",
    count(*) AS count,
    min(frame) AS frame
FROM commands WHERE code >= {FIRST_ERROR_CODE}
GROUP BY verb, code ORDER BY count DESC, frame, min(position)
"""

SUMMARY = Protocol(
    layers=("ftp", "ftp-data"),
    own_columns={"login"},
    load=partial(load_commands, "ftp"),
    views={"sessions": _SESSIONS, "files": _FILES, "errors": _ERRORS},
)
PROTOCOLS.add("ftp", SUMMARY, order=140)
