"""Credentials and files."""

from pathlib import Path
from typing import Any, Literal, NamedTuple

from capsift.extract.credentials import collection
from capsift.extract.files import collection as files
from capsift.extract.files.output_folder import OutputFolder
from capsift.extract.files.yara_scanner import YaraScanner
from capsift.redaction.marks import OwnText, non_empty
from capsift.redaction.redactor import Redactor
from capsift.replies.paging import page
from capsift.wording import counted

from .framework.call import Call
from .framework.definition import Reply, tool

Source = Literal["http", "smb", "tftp", "ftp", "mail", "dicom", "carved"]
_MAIL = ("smtp", "pop3", "imap")


@tool("security")
def extract_credentials(call: Call, capture: str, limit: int | None = None, offset: int = 0) -> Reply:
    """Logins in HTTP, FTP, Telnet, mail, LDAP, MQTT, SNMP, NTLM and Kerberos, and whether each succeeded."""
    found = collection.distinct(call.open_source(capture).logins())
    redactor = call.redactor
    redactor.know(credential.first.secret for credential in found)
    return {"credentials": page(found, limit, offset, lambda credential: _shown_credential(credential, redactor))}


def _shown_credential(credential: collection.Credential, redactor: Redactor) -> Reply:
    login = credential.first
    shown = non_empty(
        protocol=OwnText(login.protocol),
        kind=OwnText(login.kind),
        user=login.user,
        secret=redactor.placeholder(login.secret) if login.secret else "",
        outcome=OwnText(login.outcome),
        client=login.client,
        server=login.server,
        port=login.port or None,
        url=login.url,
        index=login.index,
        stream=login.stream,
        frames=login.frames[:1] + login.frames[1:][-1:],
    )
    return {**shown, "encrypted": login.encrypted, "count": credential.times}


class _Found(NamedTuple):
    file: files.ExtractedFile
    path: Path | None
    matches: list[str] | None


@tool("security", writes=True)
def extract_files(
    call: Call,
    capture: str,
    directory: str = "",
    source: Source | None = None,
    name: str = "",
    mime: str = "",
    yara: bool = False,
    yara_rules: str = "",
    limit: int | None = None,
    offset: int = 0,
) -> Reply:
    """List transferred and carved files with SHA-256; save or YARA-scan them.

    directory: Save here; replaces nothing
    yara_rules: Own rule file or folder
    """
    opened = call.open_source(capture)
    scanner = YaraScanner(call.settings, yara_rules) if yara or yara_rules else None
    folder = OutputFolder(call.settings, directory) if directory else None
    found = []
    for file, data in opened.files():
        is_from = source in (None, "mail" if file.source in _MAIL else file.source)
        if is_from and name.lower() in file.name.lower() and mime.lower() in file.mime:
            path = folder.save(_without_secrets(file.name, call), data, file.sha256) if folder else None
            found.append(_Found(file, path, scanner.matches(data) if scanner else []))
    if unscanned := sum(each.matches is None for each in found):
        call.note(counted(unscanned, "[file|files] could not be scanned in time."))
    found.sort(key=lambda each: not each.matches)
    totals: dict[str, Any] = {"directory": folder.path, "saved": len(found)} if folder else {}
    totals |= {"yara_matched": sum(bool(each.matches) for each in found)} if scanner else {}
    return {**totals, "files": page(found, limit, offset, _shown_file)}


def _without_secrets(name: str, call: Call) -> str:
    """The path is shown as it is, so a token in a file's name must not reach it."""
    return call.redactor.blot(name.encode()).decode(errors="replace")


def _shown_file(found: _Found) -> Reply:
    file = found.file
    shown = non_empty(
        name=file.name,
        type=file.mime,
        claimed_type=file.claimed,
        size=file.size,
        sha256=OwnText(file.sha256),
        source=OwnText(file.source),
        origin=file.origin,
        index=file.index,
        frames=file.frames,
        incomplete=not file.complete,
        path=found.path,
    )
    return {**shown, "yara": list(map(OwnText, found.matches))} if found.matches else shown
