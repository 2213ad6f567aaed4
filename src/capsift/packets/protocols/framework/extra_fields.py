"""Fetches the Wireshark fields that a summary needs and the index does not keep."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

from capsift import progress
from capsift.cache import fingerprint
from capsift.packets.index.database import parquet
from capsift.packets.index.packet_index import PacketIndex
from capsift.packets.tshark import field_catalogue, field_output


def extra_fields_table(index: PacketIndex, names: tuple[str, ...], display_filter: str = "") -> str:
    """Return SQL for a table with a `frame` column and, for each of these fields, a column with a list of its values.

    The column of a field that this tshark lacks is NULL throughout. The table has a row for each frame that matches
    `display_filter` or, without one, that has any of the fields.
    """

    def build(draft: Path) -> None:
        columns = {"frame": "BIGINT"} | dict.fromkeys(names, "VARCHAR[]")
        index.db.put("fetched", columns, _rows(index, names, display_filter))
        index.db.save("FROM fetched", draft / "fields.parquet")

    folder = index.part(f"fields-{fingerprint(names, display_filter)}", build)
    return parquet(folder / "fields.parquet")


def _rows(index: PacketIndex, names: tuple[str, ...], display_filter: str) -> Iterator[list[Any]]:
    """Yield a row for each wanted frame: its number, then each field's values or None."""
    supported = field_catalogue.supported(index.settings, names)
    if not supported:
        return
    wanted = display_filter or " or ".join(supported)
    arguments = ["-r", str(index.whole()), *index.arguments, "-Y", wanted, *field_output.AS_FIELDS]
    for line in field_output.lines(index.settings, arguments + field_output.selected(["frame.number", *supported])):
        frame, *cells = line.decode(errors="replace").split("\t")
        progress.report("reading fields", int(frame) / index.summary.packets)
        values = field_output.values_by_field(supported, cells)
        yield [int(frame)] + [values.get(name) for name in names]
