"""Credentials and files."""

from capsift.library.extraction import FileOrigin
from capsift.redaction.marks import Record
from capsift.replies import extraction

from .framework.call import Call
from .framework.definition import tool


@tool("security")
def extract_credentials(call: Call, capture: str, limit: int | None = None, offset: int = 0) -> Record:
    """Logins in HTTP, FTP, Telnet, mail, LDAP, MQTT, SNMP, NTLM and Kerberos, and whether each succeeded."""
    credentials = call.open(capture).extract_credentials()
    return extraction.extract_credentials(call, credentials, limit=limit, offset=offset)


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
    return extraction.extract_files(call, files, limit=limit, offset=offset)
