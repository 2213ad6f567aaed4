"""SMTP: each mail with its sender, recipients, subject and outcome, and the errors."""

from functools import partial

from .framework.ftp_smtp_commands import END_OF_MAIL, load_commands
from .framework.protocol import PROTOCOLS, Protocol

SUMMARY = Protocol(
    layers=("smtp",),
    load=partial(load_commands, "smtp"),
    facts="""
        SELECT count(*) FILTER (verb = 'MAIL') AS mails, count(*) FILTER (verb = 'AUTH') AS logins,
            count(*) FILTER (verb = 'STARTTLS') AS starttls FROM commands""",
    views={
        # Each MAIL command begins a mail. Its argument, and that of RCPT, is like FROM:<ann@a.test>.
        # END_OF_MAIL is a made-up verb for the mail's content, with the subject as its argument.
        "mails": f"""
            WITH numbered AS (
                SELECT *, regexp_extract(argument, ': *<?([^> ]*)', 1) AS address,
                    count(*) FILTER (verb = 'MAIL') OVER (PARTITION BY connection ORDER BY position) AS mail
                FROM commands
            )
            SELECT client, server, min(address) FILTER (verb = 'MAIL') AS sender,
                list(address ORDER BY position) FILTER (verb = 'RCPT') AS recipients,
                min(argument) FILTER (verb = '{END_OF_MAIL}') AS subject,
                min(code) FILTER (verb = '{END_OF_MAIL}') AS reply, stream, min(frame) AS frame
            FROM numbered WHERE mail > 0 GROUP BY connection, mail, client, server, stream ORDER BY frame, mail""",
        "errors": """
            SELECT server, code, code AS "meaning@smtp.response.code", count(*) AS count, min(frame) AS frame
            FROM replies WHERE code >= 400 GROUP BY 1, 2 ORDER BY count DESC, frame, code""",
    },
)
PROTOCOLS.add("smtp", SUMMARY, order=130)
