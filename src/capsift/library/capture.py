"""The class `Capture`, and the functions that open one."""

import os
from collections.abc import Sequence
from typing import Self

from capsift import settings as settings_module
from capsift.decryption.rules import GivenRule, parse_rules
from capsift.packets.overview import PacketOverview
from capsift.settings import Settings
from capsift.sources import resolver
from capsift.sources.capture_options import checked_options
from capsift.store.overview import HttpOverview

from .capture_base import StrPath
from .checks import CheckMethods
from .exports import ExportMethods
from .extraction import ExtractionMethods
from .packet_editing import EditMethods
from .packets import PacketMethods
from .protocol_summaries import ProtocolSummaryMethods
from .provenance import ProvenanceMethods
from .replay import ReplayMethods
from .requests import RequestMethods
from .scripts import ScriptMethods
from .sql_queries import SqlMethods
from .statistics import StatisticsMethods
from .system_errors import explained
from .workspace import Workspace


class Capture(
    RequestMethods,
    StatisticsMethods,
    ProtocolSummaryMethods,
    SqlMethods,
    ProvenanceMethods,
    ScriptMethods,
    CheckMethods,
    PacketMethods,
    EditMethods,
    ExtractionMethods,
    ExportMethods,
    ReplayMethods,
):
    """An open capture of any kind, for one thread. Each base class holds the methods of one subject."""

    def overview(self) -> HttpOverview | PacketOverview:
        """Return the capture at a glance, as open_capture reports it. It describes the packets if there are any."""
        note = self.source.stripped_headers_note()
        if note:
            self._note(note)
        return self.source.overview()

    def close(self) -> None:
        """Release the capture's files. Its index stays on disk for the next use."""
        try:
            self.workspace.remember_handles()  # so that a later call can be given a masked secret's placeholder
        finally:
            self.workspace.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def __repr__(self) -> str:
        return f"<Capture {self.name}>"


def open(
    source: StrPath,
    *,
    name: str = "",
    keylog: StrPath = "",
    wpa_keys: Sequence[str] = (),
    decode_as: Sequence[str] = (),
    preferences: Sequence[str] = (),
    proto_file: StrPath = "",
    proto_root: StrPath = "",
    secrets: Sequence[str] = (),
    secret_fields: Sequence[str] = (),
    decrypt: GivenRule | Sequence[GivenRule] = (),
    settings: Settings | None = None,
) -> Capture:
    """Open and index a file, a folder or glob of packet captures, an http(s) URL, or `live`.

    The arguments are those of the tool open_capture. Without `settings`, they are read from the environment and
    config.json. Raises a CapsiftError if the source cannot be read.
    """
    workspace = Workspace(settings or settings_module.load())
    try:
        with explained(workspace.settings):
            return open_in(
                workspace,
                source,
                name=name,
                keylog=keylog,
                wpa_keys=wpa_keys,
                decode_as=decode_as,
                preferences=preferences,
                proto_file=proto_file,
                proto_root=proto_root,
                secrets=secrets,
                secret_fields=secret_fields,
                decrypt=decrypt,
            )
    except BaseException:
        workspace.close()
        raise


def open_in(
    workspace: Workspace,
    source: StrPath,
    *,
    name: str,
    keylog: StrPath,
    wpa_keys: Sequence[str],
    decode_as: Sequence[str],
    preferences: Sequence[str],
    proto_file: StrPath,
    proto_root: StrPath,
    secrets: Sequence[str],
    secret_fields: Sequence[str],
    decrypt: GivenRule | Sequence[GivenRule],
) -> Capture:
    """Open and index a source with exactly these options, in a workspace that the caller closes."""
    rules = parse_rules(decrypt, workspace.resolve)
    workspace.hide_keys(rules)
    options = checked_options(
        workspace.settings,
        keylog=os.fspath(keylog),
        wpa_keys=wpa_keys,
        decode_as=decode_as,
        preferences=preferences,
        proto_file=os.fspath(proto_file),
        proto_root=os.fspath(proto_root),
        secrets=secrets,
        secret_fields=secret_fields,
        decrypt=rules,
    )
    opened = resolver.open_source(workspace.settings, os.fspath(source), name, options)
    return Capture(workspace.add(opened), workspace)


def open_reference(workspace: Workspace, reference: str) -> Capture:
    """Open what a tool's `capture` argument names. It keeps the options that it was last opened with."""
    source = resolver.open_capture(workspace.settings, reference)
    return Capture(workspace.add(source), workspace)
