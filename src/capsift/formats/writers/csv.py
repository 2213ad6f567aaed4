"""Writes a CSV table with one row for each exchange."""

import csv
from collections.abc import Iterable
from typing import TextIO

from capsift.formats.csv_formula_guard import spreadsheet_cell
from capsift.model import Exchange
from capsift.wording import iso_time

from . import WRITERS, Writer

_COLUMNS = "index started method url status mime request_bytes response_bytes duration_ms error".split()


def write_csv(exchanges: Iterable[Exchange], file: TextIO) -> None:
    table = csv.writer(file)
    table.writerow(_COLUMNS)
    for exchange in exchanges:
        row = [
            exchange.index,
            iso_time(exchange.started),
            exchange.method,
            exchange.url,
            exchange.status,
            exchange.response.mime,
            len(exchange.request.body.data),
            len(exchange.response.body.data),
            exchange.duration_ms,
            exchange.error,
        ]
        table.writerow(map(spreadsheet_cell, row))


# Excel reads a CSV as UTF-8 only if it starts with a byte-order mark.
WRITERS.add("csv", Writer(write_csv, encoding="utf-8-sig"), order=30)
