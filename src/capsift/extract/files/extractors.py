"""The registry of the extractors that find files in packets, outside HTTP."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from pathlib import Path

from capsift.extract.credentials.dialogue import Dialogue
from capsift.packets.index.packet_index import PacketIndex
from capsift.packets.reassembly.connections import Connection
from capsift.packets.reassembly.segment_store import SegmentStore
from capsift.registry import Registry

from .transfer import TransferredFile


@dataclass
class FileSearch:
    """The state that the extractors share while they search one capture."""

    index: PacketIndex
    connections: SegmentStore
    scratch: Path
    """A folder for temporary files."""
    handled_connections: set[str] = field(default_factory=set)
    """The labels of the connections that carried a file of a known protocol. Carving, which recognises a file by its
    own structure, skips these connections."""


@dataclass(frozen=True)
class ConnectionExtractor:
    """Extracts files from a connection.

    It is called for each TCP connection: for its bytes on the wire, and again for any that were decrypted from TLS. So
    it must reject other protocols quickly.
    """

    find: Callable[[FileSearch, Connection, Dialogue], Iterable[TransferredFile]]


@dataclass(frozen=True)
class CaptureExtractor:
    """Extracts files from the whole capture. It is called once, after the connection extractors."""

    find: Callable[[FileSearch], Iterable[TransferredFile]]


FILE_EXTRACTORS: Registry[ConnectionExtractor | CaptureExtractor] = Registry(
    "file extractor", "capsift.extract.files.protocols"
)
