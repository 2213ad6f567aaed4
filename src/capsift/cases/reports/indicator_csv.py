"""Renders a case's indicators of compromise as CSV."""

import csv
import io
from typing import Any

from capsift.cases.case import Case
from capsift.cases.entry_dicts import indicator_record
from capsift.cases.indicators import indicators_of
from capsift.formats.csv_formula_guard import spreadsheet_cell

from .value_formatting import printable

_COLUMNS = "type value role first_seen last_seen frame request severity confidence mitre findings".split()


def render(case: Case) -> str:
    text = io.StringIO()
    writer = csv.writer(text)
    writer.writerow(_COLUMNS)
    for graded in indicators_of(case):
        record = indicator_record(graded)
        writer.writerow(_cell(record[column]) for column in _COLUMNS)
    return text.getvalue()


def _cell(value: Any) -> Any:
    if isinstance(value, list):
        value = " ".join(value)
    if isinstance(value, str):
        value = printable(value)
    return spreadsheet_cell(value)  # keeps a spreadsheet from running captured text as a formula
