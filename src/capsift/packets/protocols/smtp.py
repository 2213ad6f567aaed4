"""SMTP: each mail with its sender, recipients, subject and outcome, and the errors."""

from functools import partial

from capsift.packets.index.query_steps import with_tables

from .framework.ftp_smtp_commands import END_OF_MAIL, FIRST_ERROR_CODE
from .framework.ftp_smtp_tables import load_commands
from .framework.protocol import PROTOCOLS, Protocol

_TOTALS = """
SELECT count(*) FILTER (verb = 'MAIL') AS mails,
    count(*) FILTER (verb = 'AUTH') AS logins,
    count(*) FILTER (verb = 'STARTTLS') AS starttls
FROM commands
"""

# Each command, with the mail of its connection that it belongs to. Each MAIL begins one, so the commands
# EHLO, MAIL, RCPT, MAIL have the numbers 0, 1, 1, 2.
_NUMBERED = """
SELECT *,
    count(*) FILTER (verb = 'MAIL') OVER (PARTITION BY connection ORDER BY position) AS mail_number,
    -- The argument of MAIL and of RCPT is like FROM:<ann@a.test>.
    regexp_extract(argument, ': *<?([^> ]*)', 1) AS address
FROM commands
"""

# Those commands, summed up for each mail. END_OF_MAIL is a made-up verb for the content, whose argument is the subject.
_MAILS = f"""
SELECT client, server,
    min(address) FILTER (verb = 'MAIL') AS sender,
    list(address ORDER BY position) FILTER (verb = 'RCPT') AS recipients,
    min(argument) FILTER (verb = '{END_OF_MAIL}') AS subject,
    min(code) FILTER (verb = '{END_OF_MAIL}') AS reply,
    stream,
    min(frame) AS frame
FROM numbered WHERE mail_number > 0
GROUP BY connection, mail_number, client, server, stream ORDER BY frame, mail_number
"""

# The column "meaning@smtp.response.code" is shown as `meaning`, with Wireshark's text for the code in that field.
_ERRORS = f"""
SELECT server, code, code AS "meaning@smtp.response.code",
    count(*) AS count,
    min(frame) AS frame
FROM replies WHERE code >= {FIRST_ERROR_CODE}
GROUP BY server, code ORDER BY count DESC, frame, code
"""

SUMMARY = Protocol(
    layers=("smtp",),
    load=partial(load_commands, "smtp"),
    facts=_TOTALS,
    views={"mails": with_tables(numbered=_NUMBERED, select=_MAILS), "errors": _ERRORS},
)
PROTOCOLS.add("smtp", SUMMARY, order=130)
