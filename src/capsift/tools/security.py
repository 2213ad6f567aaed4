"""Threats, credentials and transferred files."""

from typing import Annotated

from capsift import replies
from capsift.checks.registry import THREAT_CHECKS
from capsift.library.extraction import FileOrigin
from capsift.redaction.reply_types import Record

from .framework.call_context import Call
from .framework.definition import tool


@tool("security")
def extract_credentials(call: Call, capture: str, limit: int | None = None, offset: int = 0) -> Record:
    """Logins in HTTP, FTP, Telnet, mail, LDAP, MQTT, SNMP, NTLM and Kerberos, and whether each succeeded."""
    credentials = call.open(capture).extract_credentials()
    return replies.extract_credentials(call, credentials, limit=limit, offset=offset)


@tool("security", writes=True)
def extract_files(
    call: Call,
    capture: str,
    directory: str = "",
    source: FileOrigin | None = None,
    name: str = "",
    mime: str = "",
    yara: bool = False,
    yara_rules: str = "",
    limit: int | None = None,
    offset: int = 0,
) -> Record:
    """List transferred and carved files with SHA-256; save or YARA-scan them.

    directory: Save here; replaces nothing
    yara_rules: Own rule file or folder
    """
    files = call.open(capture).extract_files(directory, source, name, mime, yara, yara_rules)
    return replies.extract_files(call, files, limit=limit, offset=offset)


@tool("security", sends=True)
def detect_threats(
    call: Call,
    capture: str,
    checks: list[Annotated[str, THREAT_CHECKS]] | None = None,
    lists: list[str] | None = None,
    urlhaus: bool = False,
    limit: int | None = None,
    offset: int = 0,
) -> Record:
    """Find hostile traffic. Ranked findings with evidence and ATT&CK ids.

    lists: Files of bad URLs, hosts, IPs, JA3
    urlhaus: Fetch URLhaus too
    """
    results = call.open(capture).detect_threats(checks, lists, urlhaus)
    return replies.detect_threats(call, results, limit=limit, offset=offset)
