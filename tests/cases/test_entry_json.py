import sqlite3
from contextlib import closing

import pytest

from capsift.cases import entry_json
from capsift.cases.redaction import CaseRedactor
from capsift.redaction.redactor import Redactor
from capsift.settings import Settings
from tests.support.files import ROOT


@pytest.mark.parametrize("case", ["shop", "wire"])
def test_a_released_entry_is_written_again_byte_for_byte(case):
    path = ROOT / "tests" / "data" / "store-0.1.0" / "data" / "cases" / f"case-{case}.db"
    redactor = CaseRedactor(Redactor(b"key", Settings()))
    with closing(sqlite3.connect(f"{path.as_uri()}?immutable=1", uri=True)) as db:
        for (text,) in db.execute("SELECT entry FROM entries"):
            assert entry_json.encode(redactor.entry(entry_json.decode(text))) == text
