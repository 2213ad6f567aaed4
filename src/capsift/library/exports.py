"""Exports a capture's requests to a file."""

import os
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from pathlib import Path

from capsift import output_files, paths
from capsift.errors import InvalidParameter
from capsift.exports.ciphertext_removal import without_ciphertext
from capsift.exports.leak_check import check_description, write_checked
from capsift.exports.sanitizer import DroppedPart, Sanitizer
from capsift.formats.writers import WRITERS
from capsift.model import Exchange
from capsift.store.decryption_records import captured_exchanges
from capsift.store.filters import RequestFilter, matching_indexes
from capsift.store.operations import operations_of

from .capture_base import CaptureBase
from .ciphertext_masking import hide_ciphertexts

_OPENAPI = "openapi"
_CHARLES_FORMATS = ("chlz", "chls", "xml", "trace")


@dataclass(frozen=True)
class Export:
    """A file that export_session wrote. A field that does not apply to its format is None."""

    path: Path
    format: str
    size: int
    """In bytes."""
    requests: int | None = None
    """How many requests matched the filters. None if Charles wrote the file."""
    api_paths: int | None = None
    """How many paths an OpenAPI description has."""
    holds_secrets: bool | None = None
    """Whether the capture has known secrets, or sanitising would replace one. None for a sanitised file."""
    sanitized: bool = False
    dropped: list[DroppedPart] = field(default_factory=list)
    """The parts that were left out of a sanitised file, since they were not understood or could not be cleaned."""
    replaced: dict[str, int] = field(default_factory=dict)
    """How many distinct values got a stand-in, by kind, such as `passwords`, `tokens` or `email_addresses`."""


class ExportMethods(CaptureBase):
    def export_session(
        self,
        path: str | os.PathLike[str],
        format: str | None = None,
        sanitize: bool = False,
        overwrite: bool = False,
        host: str = "",
        method: str = "",
        status: str | int = "",
        mime: str = "",
        resource_class: str = "",
        min_priority: int = 0,
        path_regex: str = "",
        keep_personal: bool = False,
    ) -> Export:
        """Write the requests that match the filters of `list_requests` to a file, and return what was written.

        `format` is `har`, `chlsj`, `csv` or `openapi`, or for a live Charles session also `chlz`, `chls`, `xml` or
        `trace`. By default the file's name decides. With `sanitize`, each secret is replaced by a pseudonym that can
        still be traced. So is each e-mail address and phone number, unless `keep_personal` is set.

        Raises FileExists if the path is taken and `overwrite` is not set, and InvalidParameter if no request matches or
        this source cannot be written in that format. Raises ExecutionError if a secret cannot be removed from a
        sanitised file. Nothing is written then.
        """
        if format and format not in _format_names():
            raise InvalidParameter(f"format must be one of {', '.join(_format_names())}.")
        target = paths.writable(self.settings, os.fspath(path), overwrite)
        format = format or _format_named_in(target) or self.settings.default_export_format
        wanted = RequestFilter(host, method, str(status), mime, resource_class, min_priority, path_regex)

        if format != _OPENAPI and format not in WRITERS:  # one of Charles's own formats
            self._check_proxy_can_export(format, wanted, sanitize)
            return self._export_by_proxy(target, format, overwrite)

        self._check_is_no_input_file(target)
        indexes = self._indexes_to_export(wanted)
        if sanitize:
            return self._export_sanitized(indexes, target, format, overwrite, keep_personal)
        if format == _OPENAPI:
            return self._export_openapi(indexes, target, overwrite)
        return self._export_unchanged(indexes, target, format, overwrite)

    def _check_proxy_can_export(self, format: str, wanted: RequestFilter, sanitize: bool) -> None:
        is_filtered = wanted != RequestFilter()
        if not self.source.has_native_export or sanitize or is_filtered:
            raise InvalidParameter(
                f"Only Charles writes {format}, and only for capture=live without filters or sanitize. "
                "Use har or chlsj."
            )

    def _check_is_no_input_file(self, target: Path) -> None:
        # Comparing paths is not enough: on macOS, A.har and a.har are one file.
        if target.exists() and any(map(target.samefile, self._input_files())):
            raise InvalidParameter("The path is the capture itself. Export to another file.")

    def _input_files(self) -> list[Path]:
        """Return the files that the capture is read from."""
        if self.source.packets:
            return self.source.packets.index.inputs
        path = Path(self.source.entry.source)
        return [path] if path.is_file() else []

    def _indexes_to_export(self, wanted: RequestFilter) -> list[int]:
        self._refresh()
        indexes = matching_indexes(self.source.store, wanted)
        if not indexes and self.source.store.count:
            raise InvalidParameter(
                "No request matches the filters, so nothing was written. Try them with list_requests."
            )
        return indexes

    def _export_by_proxy(self, target: Path, format: str, overwrite: bool) -> Export:
        with output_files.writing(self.settings, target, overwrite) as draft:
            for note in self.source.export_native(format, draft):
                self._note(note)
        return Export(target, format, target.stat().st_size)

    def _export_openapi(self, indexes: list[int], target: Path, overwrite: bool) -> Export:
        with output_files.writing(self.settings, target, overwrite) as draft:
            api_paths = self._describe_api(self.source.store.exchanges(indexes), draft)
        return Export(target, _OPENAPI, target.stat().st_size, len(indexes), api_paths=api_paths)

    def _describe_api(self, exchanges: Iterable[Exchange], draft: Path) -> int:
        """Write an OpenAPI description to `draft`, and return how many paths it has."""
        from capsift.exports.openapi import write_openapi

        api_paths = write_openapi(exchanges, operations_of(self.source.store), draft, self.workspace.redactor)
        if not api_paths:
            raise InvalidParameter("None of these requests is an API call, so there is nothing to describe.")
        return api_paths

    def _export_sanitized(
        self, indexes: list[int], target: Path, format: str, overwrite: bool, keep_personal: bool
    ) -> Export:
        if self.source.entry.options.decrypt:
            hide_ciphertexts(self.source, self.workspace.redactor)
            self._note("The sanitised file holds the plain text of what was decrypted, in place of the ciphertext.")
        sanitizer = Sanitizer(self.workspace.redactor.finder, keep_personal=keep_personal)

        def cleaned_exchanges() -> Iterator[Exchange]:
            for exchange in self.source.store.exchanges(indexes):
                yield sanitizer.clean(without_ciphertext(exchange, sanitizer))

        api_paths = None
        with output_files.writing(self.settings, target, overwrite) as draft:
            if format == _OPENAPI:
                api_paths = self._describe_api(cleaned_exchanges(), draft)
                check_description(draft, sanitizer)
            else:
                write_checked(cleaned_exchanges, indexes, draft, format, sanitizer, self.settings)
        return Export(
            target,
            format,
            target.stat().st_size,
            len(indexes),
            api_paths=api_paths,
            sanitized=True,
            dropped=sanitizer.dropped,
            replaced=sanitizer.replaced(),
        )

    def _holds_secrets(self, indexes: list[int]) -> bool:
        """Return whether the capture has known secrets, or these requests hold something that looks like one."""
        if self.source.secrets():
            return True
        # The index lacks the secrets that are recognised only by their format or entropy.
        sanitizer = Sanitizer(self.workspace.redactor.finder, keep_personal=True)
        return any(map(sanitizer.finds_secret, self.source.store.exchanges(indexes)))

    def _export_unchanged(self, indexes: list[int], target: Path, format: str, overwrite: bool) -> Export:
        holds_secrets = self._holds_secrets(indexes)
        with output_files.writing(self.settings, target, overwrite) as draft:
            WRITERS[format].write_file(captured_exchanges(self.source.store, indexes), draft)
        if self.source.entry.options.decrypt:
            self._note("The file holds the ciphertext as it was captured. With sanitize, it gets the plain text.")
        return Export(target, format, target.stat().st_size, len(indexes), holds_secrets=holds_secrets)


def _format_names() -> list[str]:
    return [*WRITERS, _OPENAPI, *_CHARLES_FORMATS]


def _format_named_in(target: Path) -> str | None:
    """Return the last of the file's extensions that is a format, or else `openapi` if the name has that word."""
    name = target.name.lower()
    extensions = name.split(".")[1:]
    for extension in reversed(extensions):
        if extension in _format_names():
            return extension
    if _OPENAPI in name:
        return _OPENAPI
    return None
