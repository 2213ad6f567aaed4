"""Tells apart the protocols whose clients send commands as lines of text: FTP, POP3, IMAP, SMTP and IRC."""

import re

# A short word and perhaps its arguments, but not the request line of HTTP, RTSP or SIP.
_FIRST_LINE = re.compile(rb"(?!\S+ \S+ (?:HTTP|RTSP|SIP)/)[\w.*-]{1,32}(?: [^\x00\r\n]*)?\r?\n")
# Commands that only one of the protocols has. In IMAP a tag comes first, as in `a1 LOGIN ann secret`, which is not to
# be taken for IRC's `NS LOGIN ann secret`. An IRC session lasts for days, so its opening NICK is often not captured.
_DISTINCTIVE_COMMANDS = {
    "smtp": re.compile(rb"(?im)^(?:EHLO|HELO|LHLO) "),
    "imap": re.compile(rb"(?im)^(?!NS |NICKSERV )[\w.*-]{1,32} (?:CAPABILITY\r?$|LOGIN \S+.*[ }]|AUTHENTICATE \w)"),
    "irc": re.compile(rb"(?im)^(?:NICK \S|(?:PRIVMSG|SQUERY) \S+ \S|OPER \S+ \S|(?:NS|NICKSERV) [a-z]+ \S)"),
}
_FTP_OR_POP3_COMMAND = re.compile(rb"(?im)^(?:USER|PASS|APOP|AUTH) \S")


def recognise(client_opening: bytes, server_status: bytes) -> str:
    """Return the protocol's name, or an empty string. `server_status` is the server's first three bytes."""
    if not _FIRST_LINE.match(client_opening):
        return ""
    for protocol, command in _DISTINCTIVE_COMMANDS.items():
        if command.search(client_opening):
            return protocol
    if not _FTP_OR_POP3_COMMAND.search(client_opening):
        return ""
    # FTP and POP3 share their commands, so the server's greeting decides. Without one, FTP is assumed.
    if server_status in (b"+OK", b"-ER"):
        return "pop3"
    if server_status.isdigit() or not server_status:
        return "ftp"
    return ""
