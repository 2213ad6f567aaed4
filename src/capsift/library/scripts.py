"""Generates a script that sends a captured request again."""

import os
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import get_args

from capsift import output_files, paths
from capsift.codegen.script import Language, Script
from capsift.errors import InvalidParameter
from capsift.provenance.request_chain import MAX_CHAIN, Chain, build_chain
from capsift.sources.source import Source

from .capture_base import CaptureBase


class ScriptMethods(CaptureBase):
    def generate_script(
        self,
        index: int,
        language: Language = "python",
        path: str | os.PathLike[str] = "",
        overwrite: bool = False,
        other: CaptureBase | str | os.PathLike[str] = "",
        include: Sequence[int] = (),
        exclude: Sequence[int] = (),
    ) -> Script:
        """Return a script that sends a request and its chain, or a curl command for the one request.

        Unlike other results, a script holds no secret: it reads them from the environment. With `path`, it is also
        written to that file. `other`, `include` and `exclude` are those of `trace_request`. Raises NotFound if there
        is no such request, InvalidParameter if it is a tunnel, and FileExists if the file exists and `overwrite` is
        not set.
        """
        if language not in get_args(Language):
            raise InvalidParameter(f"There is no language {language}. Choose from {', '.join(get_args(Language))}.")
        target: Path | None = None
        if path:
            target = paths.writable(self.settings, os.fspath(path), overwrite)
        self._check_sendable([index, *include])

        from capsift.codegen.languages import script_for  # its import would slow every start

        second = self._source_of(other) if other else None
        # A curl command is the one request, so its chain is not followed.
        max_requests = 1 if language == "curl" else MAX_CHAIN

        def chain_in(source: Source, second_source: Source | None) -> Chain:
            return build_chain(source, index, second_source, include, exclude, max_requests)

        if self.source.entry.options.decrypt:
            from .encrypted_request_scripts import script_without_keys

            script = script_without_keys(self.source, second, chain_in, language, self.workspace.redactor)
        else:
            script = script_for(chain_in(self.source, second), language, self.workspace.redactor)
        if target:
            with output_files.writing(self.settings, target, overwrite) as draft:
                draft.write_bytes(script.text.encode())
        return replace(script, path=target)

    def _check_sendable(self, indexes: list[int]) -> None:
        for exchange in self.source.store.heads(indexes):
            if exchange.method in ("", "CONNECT") or not exchange.target.host:
                raise InvalidParameter(f"Request {exchange.index} is a tunnel or has no HTTP address. Choose another.")
