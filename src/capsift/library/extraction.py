"""The logins and files in a capture."""

import os
from dataclasses import dataclass
from pathlib import Path
from typing import Literal, get_args

from capsift.errors import InvalidParameter
from capsift.extract.credentials.all_logins import Credential, distinct
from capsift.extract.files.all_files import ExtractedFile
from capsift.extract.files.output_folder import OutputFolder
from capsift.extract.files.yara_scanner import YaraScanner
from capsift.wording import counted

from .capture_base import CaptureBase

FileOrigin = Literal["http", "smb", "tftp", "ftp", "mail", "dicom", "carved"]
_MAIL_PROTOCOLS = ("smtp", "pop3", "imap")


@dataclass(frozen=True)
class FoundFile:
    file: ExtractedFile
    path: Path | None
    """Where it was saved. None if no directory was given."""
    yara_matches: list[str] | None
    """The names of the YARA rules that match. None if it was not scanned, or if the scan did not finish."""


@dataclass(frozen=True)
class FoundFiles:
    files: list[FoundFile]
    """Those that match a YARA rule come first."""
    directory: Path | None
    """The folder that the files were saved in."""
    scanned: bool
    """Whether the files were scanned with YARA."""


class ExtractionMethods(CaptureBase):
    def extract_credentials(self) -> list[Credential]:
        """Return the logins of every protocol in time order, each with its user, secret and outcome.

        Logins that repeat the same client, server, user, secret and outcome are one credential, with their count.
        """
        from capsift.checks.http.extracted_login_outcomes import with_judged_outcomes

        credentials = distinct(with_judged_outcomes(self.source.logins(), self.source))
        self.workspace.redactor.add_secrets(credential.login.secret for credential in credentials)
        return credentials

    def extract_files(
        self,
        directory: str | os.PathLike[str] = "",
        source: FileOrigin | None = None,
        name: str = "",
        mime: str = "",
        yara: bool = False,
        yara_rules: str | os.PathLike[str] = "",
    ) -> FoundFiles:
        """Return the transferred and carved files, each with its type, size and SHA-256.

        `source` chooses a protocol, and `name` and `mime` match any part of a file's name and type. With `directory`
        the files are saved there, and no existing file is replaced. `yara` scans them with the bundled rules, and
        `yara_rules` adds a rule file or folder.

        Raises DependencyMissing if a scan is asked for without the `yara` extra, InvalidParameter if the rules do not
        compile, and PermissionDenied if the settings forbid writing to the directory.
        """
        if source is not None and source not in get_args(FileOrigin):
            raise InvalidParameter(f"source must be one of {', '.join(get_args(FileOrigin))}.")
        scanner = None
        if yara or yara_rules:
            scanner = YaraScanner(self.settings, os.fspath(yara_rules))
        folder = None
        if directory:
            folder = OutputFolder(self.settings, os.fspath(directory))

        found = []
        for file, data in self.source.files():
            if _is_wanted(file, source, name, mime):
                found.append(self._save_and_scan(file, data, folder, scanner))
        if scanner:
            self._note_unscanned(found)
            found.sort(key=lambda found_file: not found_file.yara_matches)
        return FoundFiles(found, folder.path if folder else None, scanned=scanner is not None)

    def _save_and_scan(
        self, file: ExtractedFile, data: bytes, folder: OutputFolder | None, scanner: YaraScanner | None
    ) -> FoundFile:
        path = None
        if folder:
            # A reply shows paths unmasked, so a token in the file's name must not become part of its path.
            masked_name = self.workspace.view_redactor.starred(file.name.encode()).decode(errors="replace")
            path = folder.save(masked_name, data, file.sha256)
        matches = None
        if scanner:
            matches = scanner.matches(data)
        return FoundFile(file, path, matches)

    def _note_unscanned(self, found: list[FoundFile]) -> None:
        unscanned = [found_file for found_file in found if found_file.yara_matches is None]
        if unscanned:
            self._note(counted(len(unscanned), "[file|files] could not be scanned in time."))


def _is_wanted(file: ExtractedFile, source: FileOrigin | None, name: str, mime: str) -> bool:
    file_source = "mail" if file.source in _MAIL_PROTOCOLS else file.source
    if source is not None and source != file_source:
        return False
    return name.lower() in file.name.lower() and mime.lower() in file.mime
