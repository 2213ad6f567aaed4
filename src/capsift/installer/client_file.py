"""Reads and edits capsift's entry in the settings file of an MCP client.

Each edit is parsed again before it is saved, to prove that it changes no other setting. A client's `wrapper` is the key
under which its file lists the servers, such as "mcpServers".
"""

import codecs
import json
import os
import shutil
import stat
import subprocess
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple, Protocol

from capsift import file_replacement
from capsift.errors import ConfigurationError, ExecutionError, PermissionDenied

from . import json_editor, toml_editor
from .clients import Client
from .entry_editing import Entry
from .entry_spec import NAME


class _Syntax(Protocol):
    def parse(self, text: str) -> Any: ...
    def put(self, text: str, keys: Sequence[str], value: Any) -> str: ...
    def delete(self, text: str, keys: Sequence[str]) -> str: ...


class _Content(NamedTuple):
    other_settings: dict[str, Any]
    entry: Entry | None


_SYNTAXES: dict[str, _Syntax] = {"json": json_editor, "toml": toml_editor}
_COMMAND_TIMEOUT_S = 60


def snippet(client: Client, entry: Entry) -> str:
    """Return a whole settings file that holds only this entry."""
    return _SYNTAXES[client.format].put("", (client.wrapper, NAME), entry)


class ClientFile:
    """The file as it was when this object was made. A missing file reads as empty."""

    def __init__(self, client: Client, path: Path) -> None:
        """Read and parse the file. Raises ConfigurationError if it does not parse."""
        self.client = client
        self.path = path
        self._syntax = _SYNTAXES[client.format]
        self._keys = (client.wrapper, NAME)
        # If the file is a symlink, backups go beside the link, as its target may be in a repository of dotfiles.
        self._backup_before_install = path.with_name(f"{path.name}.before-{NAME}.bak")
        """The file as it was before it got capsift's entry. It is missing if the install created the file."""
        self._latest_backup = path.with_name(f"{path.name}.{NAME}.bak")
        self._bytes = _read(path)
        try:
            self._text = _decode(self._bytes)
            content = self._parse(self._text)
        except (ValueError, RecursionError) as error:
            cause = "it is not saved as UTF-8" if isinstance(error, UnicodeError) else error
            raise ConfigurationError(
                f"{path} does not parse ({cause}) and was left as it is. Fix it, then try again."
            ) from None
        self._other_settings = content.other_settings
        self.entry = content.entry

    def text_with(self, entry: Entry | None) -> str:
        """Return the file's text with capsift's entry set to `entry`, or removed if that is None.

        Raises ConfigurationError if the edit would change any other setting.
        """
        with suppress(ValueError):
            if entry is None:
                text = self._without_entry()
            else:
                text = self._with_entry(entry)
            intended = _Content(self._other_settings, entry)
            if self._parse(text) == intended:
                return text
        raise ConfigurationError(
            f"The entry in {self.path} cannot be changed without touching other settings, so the file was left as it "
            f"is. Edit it by hand; `capsift config --client {self.client.id}` prints the entry."
        )

    def save(self, entry: Entry | None, *, private: bool = False, program: str | None = None) -> Path | None:
        """Back the file up, then set the entry, or remove it if None. Returns the backup's path, if one was made.

        `private` makes the file readable by its owner only. `program` is the client's own CLI, to make the change with.
        """
        text = self.text_with(entry)
        try:
            backup = self._back_up()
            if program:
                self._save_by_program(program, entry, private)
            else:
                self._write(text, private)
            if entry is None:
                self._backup_before_install.unlink(missing_ok=True)
        except OSError as error:
            raise PermissionDenied(f"Cannot write {self.path}: {error.strerror}. Check its permissions.") from None
        return backup

    def _parse(self, text: str) -> _Content:
        """Split the text into capsift's entry and all else. Raises ValueError if it is malformed for this client."""
        settings = self._syntax.parse(text)
        wrapper = self.client.wrapper
        if not isinstance(settings, dict) or not isinstance(settings.get(wrapper, {}), dict):
            raise ValueError(f"it should be an object in which {wrapper} is an object")
        servers = settings.setdefault(wrapper, {})
        if not isinstance(servers.get(NAME, {}), dict):
            raise ValueError(f"its {NAME} entry should be an object")
        entry = servers.pop(NAME, None)
        return _Content(settings, entry)

    def _with_entry(self, entry: Entry) -> str:
        text = self._text
        for keys, value in _differences(self._keys, self.entry, entry):
            text = self._syntax.put(text, keys, value)
        return text

    def _without_entry(self) -> str:
        """Return the text without capsift's entry.

        If nothing else has changed since the install, this is the exact text from before it. That also undoes a wrapper
        key, or a whole file, that was created only for the entry.
        """
        text = self._syntax.delete(self._text, self._keys)
        with suppress(ValueError):
            original = self._text_before_install()
            if original is not None and self._after_install_and_removal(original) == text:
                return original
        return text

    def _text_before_install(self) -> str | None:
        """Return the earlier text: "" if there was no file, None if unknown. Raises ValueError for a bad backup."""
        if self._was_created_by_install():
            return ""
        if not self._backup_before_install.exists():
            return None
        text = _decode(_read(self._backup_before_install))
        self._parse(text)  # only to check it
        return text

    def _was_created_by_install(self) -> bool:
        # An install backs up any file that exists, and never creates a link.
        return not self._backup_before_install.exists() and not self.path.is_symlink()

    def _after_install_and_removal(self, text: str) -> str:
        installed = self._syntax.put(text, self._keys, self.entry)
        return self._syntax.delete(installed, self._keys)

    def _back_up(self) -> Path | None:
        """Copy the file and return the copy's path, or None if there is no file yet.

        Raises PermissionDenied if the file is read-only.
        """
        if self._bytes is None:
            self._backup_before_install.unlink(missing_ok=True)  # an old one would be taken for this install's
            return None
        if not self.path.stat().st_mode & stat.S_IWUSR:
            raise PermissionDenied(f"{self.path} is read-only. Make it writable, or add the entry where it is made.")
        is_install = self.entry is None
        backup = self._backup_before_install if is_install else self._latest_backup
        with file_replacement.replacing(backup) as draft:
            draft.write_bytes(self._bytes)
        return backup

    def _write(self, text: str, private: bool) -> None:
        """Write the text, or delete the file if the install created it and it is now empty."""
        if not text and self._was_created_by_install():
            self._require_unchanged()
            self.path.unlink()
        else:
            self._replace_content(text, private)

    def _replace_content(self, text: str, private: bool) -> None:
        """Replace the file's content atomically.

        Its byte order mark, owner and any symlink are preserved, and so is its mode unless `private` is set.
        """
        data = text.encode()
        if self._bytes and self._bytes.startswith(codecs.BOM_UTF8):
            data = codecs.BOM_UTF8 + data
        target = self.path.resolve()
        target.parent.mkdir(parents=True, exist_ok=True)
        old_stat = None if self._bytes is None else target.stat()
        with file_replacement.replacing(target) as draft:
            draft.write_bytes(data)
            if old_stat and hasattr(os, "chown"):
                with suppress(PermissionError):
                    os.chown(draft, old_stat.st_uid, old_stat.st_gid)
            self._require_unchanged()  # at the last moment, since the client may be writing the file too
        if old_stat and not private:
            target.chmod(stat.S_IMODE(old_stat.st_mode))

    def _require_unchanged(self) -> None:
        if _read(self.path) != self._bytes:
            raise ExecutionError(f"{self.path} changed meanwhile. Quit {self.client.name}, then try again.")

    def _save_by_program(self, program: str, entry: Entry | None, private: bool) -> None:
        """Have the client's own CLI make the change, and fall back on editing the file if that does not work."""
        # Each command starts with the program's bare name, for which `program` is the full path.
        remove_command = [program, *self.client.remove_command[1:], NAME]
        add_command = [program, *self.client.add_command[1:], NAME]
        with suppress(OSError, subprocess.SubprocessError):
            if self.entry is not None:
                _run(remove_command)
            if entry is not None:
                _run([*add_command, json.dumps(entry)])
        reread = ClientFile(self.client, self.path)
        if reread.entry != entry:
            reread._write(reread.text_with(entry), private)


def client_cli(client: Client, search_path: str) -> str | None:
    """Return the path of the client's own command for adding servers, or None if there is no usable one."""
    if not client.add_command:
        return None
    program = shutil.which(client.add_command[0], path=search_path)
    if program and program.lower().endswith((".cmd", ".bat")):
        return None  # cmd.exe would interpret special characters in the entry's JSON
    return program


def _run(command: list[str]) -> None:
    subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True, check=True, timeout=_COMMAND_TIMEOUT_S)


def _decode(data: bytes | None) -> str:
    return (data or b"").decode("utf-8-sig")


def _read(path: Path) -> bytes | None:
    """Return the file's bytes, or None if it does not exist."""
    try:
        if not stat.S_ISREG(path.stat().st_mode):
            raise ConfigurationError(f"{path} is a folder or a device. Name the client's settings file.")
        return path.read_bytes()
    except (FileNotFoundError, NotADirectoryError):
        return None
    except OSError as error:
        raise PermissionDenied(f"Cannot read {path}: {error.strerror}. Check its permissions.") from None


def _differences(keys: Sequence[str], old: Any, new: Any) -> Iterator[tuple[Sequence[str], Any]]:
    """Yield the path of keys and the new value for each leaf that differs between `old` and `new`.

    Setting only those keeps the comments inside the entry. Removed keys are ignored, as an update never removes one.
    """
    if isinstance(old, dict) and isinstance(new, dict):
        for key, value in new.items():
            yield from _differences((*keys, key), old.get(key), value)
    elif old != new:
        yield keys, new
