"""Collects Wireshark's expert messages on every frame. That takes a full pass of tshark, so it waits until needed."""

from pathlib import Path

from capsift import progress
from capsift.packets.index.tshark_arguments import SPEED_OPTIONS

from .index.database import file_literal
from .index.expert_messages import NOTE_LEVEL, expert_messages
from .index.packet_index import PacketIndex
from .tshark import capabilities, field_output

_TABLE = "notes.parquet"
_FIELDS = ["frame.number", "_ws.expert.message", "_ws.expert.severity"]
_COLUMNS = "{frame: 'BIGINT', expert_messages: 'VARCHAR', expert_severities: 'VARCHAR'}"
_LONGEST_CELL = 100_000


def expert_notes_file(index: PacketIndex) -> Path:
    """Return a Parquet file with the `frame`, `severity` and `message` of each error, warning and note."""

    def build(draft: Path) -> None:
        printed = draft / "printed.tsv"
        _print_messages(index, printed)
        rows = (
            f"read_csv({file_literal(printed)}, columns = {_COLUMNS}, delim = '\t', quote = '', escape = '', "
            "header = false, auto_detect = false, hive_partitioning = false)"
        )
        index.db.save(expert_messages(rows, NOTE_LEVEL), draft / _TABLE)
        printed.unlink()

    return index.part("expert-notes", build) / _TABLE


def _print_messages(index: PacketIndex, target: Path) -> None:
    """Have tshark print the `_FIELDS` of each frame that has a message, and write them to a tab-separated file."""
    settings = index.settings
    arguments = ["-r", str(index.whole()), *capabilities.accepted(settings, SPEED_OPTIONS), *index.arguments]
    arguments += ["-Y", "_ws.expert", *field_output.AS_FIELDS, *field_output.selected(_FIELDS)]
    with target.open("w", encoding="utf-8", newline="") as output:
        for line in field_output.lines(settings, arguments):
            cells = line.decode(errors="replace").rstrip("\r\n").split("\t")
            frame = int(cells[0])
            progress.report("reading Wireshark's notes", frame / index.summary.packets)
            output.write("\t".join(cell[:_LONGEST_CELL] for cell in cells) + "\n")
