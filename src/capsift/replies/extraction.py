"""The replies of extract_credentials and extract_files."""

from capsift.extract.credentials.all_logins import Credential
from capsift.library.extraction import FoundFile, FoundFiles
from capsift.redaction.reply_types import OwnText, Record, non_empty, own_texts

from .paging import page
from .reply_context import ReplyContext


def extract_credentials(
    context: ReplyContext, result: list[Credential], *, limit: int | None = None, offset: int = 0
) -> Record:
    return Record(credentials=page(result, limit, offset, lambda credential: _credential(context, credential)))


def _credential(context: ReplyContext, credential: Credential) -> Record:
    login = credential.login
    secret = ""
    if login.secret:
        # The whole value is one secret, whatever it looks like and whichever other secrets it contains.
        secret = context.redactor.placeholder(login.secret)
    shown = non_empty(
        protocol=OwnText(login.protocol),
        kind=OwnText(login.kind),
        user=login.user,
        secret=secret,
        outcome=OwnText(login.outcome),
        client=login.client,
        server=login.server,
        port=login.port or None,
        url=login.url,
        index=login.index,
        stream=login.stream,
        frames=_first_and_last(login.frames),
    )
    shown["encrypted"] = login.encrypted
    shown["count"] = credential.count
    return shown


def _first_and_last(frames: list[int]) -> list[int]:
    if len(frames) <= 2:
        return frames
    return [frames[0], frames[-1]]


def extract_files(context: ReplyContext, result: FoundFiles, *, limit: int | None = None, offset: int = 0) -> Record:
    reply = Record()
    if result.directory:
        reply["directory"] = result.directory
        reply["saved"] = len(result.files)
    if result.scanned:
        matched = [found for found in result.files if found.yara_matches]
        reply["yara_matched"] = len(matched)
    reply["files"] = page(result.files, limit, offset, _file)
    return reply


def _file(found: FoundFile) -> Record:
    file = found.file
    return non_empty(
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
        yara=own_texts(found.yara_matches or []),
    )
