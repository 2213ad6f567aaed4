import sqlite3
import subprocess
import sys
from contextlib import closing

from capsift.cases.store import CaseFile
from tests.cases.reading import report_of
from tests.support.files import ROOT

WRITER = """
import itertools, sys
from tests.support.client import Capsift
capsift = Capsift(db_path=sys.argv[1])
for number in itertools.count():
    print(capsift.update_case(sys.argv[2], note=f"{sys.argv[3]} {number}")["entry"]["id"], number, flush=True)
"""


HALF_WRITER = """
import sys
from capsift.cases.model import Note
from capsift.cases.store import CaseFile
from capsift.settings import Settings
with CaseFile(Settings(db_path=sys.argv[1]), sys.argv[2]).writing() as writer:
    writer.add(Note("never acknowledged " * 500_000))
    print("writing", flush=True)
    sys.stdin.read()
"""


def started(program, *arguments):
    command = [sys.executable, "-c", program, *arguments]
    return subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True, cwd=ROOT)


def test_reset_store_keeps_cases(capsift, case):
    capsift.update_case(case, note="kept")
    capsift.reset_store(confirm=True, live=False)
    capsift.update_case(case, note="and usable")
    assert [note["text"] for note in report_of(capsift, case)["notes"]] == ["kept", "and usable"]


def test_two_writers_that_are_killed_lose_nothing_acknowledged(capsift, case):
    acknowledged = {}
    with (
        started(WRITER, capsift.settings.db_path, case, "a") as a,
        started(WRITER, capsift.settings.db_path, case, "b") as b,
    ):
        try:
            lines = {name: [writer.stdout.readline() for _ in range(8)] for name, writer in (("a", a), ("b", b))}
        finally:
            a.kill()
            b.kill()
        for name, writer in (("a", a), ("b", b)):
            for line in [*lines[name], *(line for line in writer.stdout if line.endswith("\n"))]:
                entry_id, number = line.split()
                assert entry_id not in acknowledged
                acknowledged[entry_id] = f"{name} {number}"
    stored = {note["id"]: note["text"] for note in report_of(capsift, case)["notes"]}
    assert acknowledged.items() <= stored.items()


def test_a_kill_in_mid_write_leaves_the_case_as_it_was(capsift, case):
    capsift.update_case(case, note="before")
    file = CaseFile(capsift.settings, case).path
    size = file.stat().st_size
    with started(HALF_WRITER, capsift.settings.db_path, case) as writer:
        writer.stdout.readline()
        has_reached_the_file = file.stat().st_size > size
        writer.kill()
    assert has_reached_the_file
    capsift.update_case(case, note="after")
    assert [note["text"] for note in report_of(capsift, case)["notes"]] == ["before", "after"]


def test_a_newer_or_damaged_case_is_refused_and_left_alone(capsift, har, case):
    capsift.investigate(har, case="torn")
    newer, torn = (CaseFile(capsift.settings, name).path for name in (case, "torn"))
    with closing(sqlite3.connect(newer)) as db:
        db.execute("PRAGMA user_version = 2")
    torn.write_bytes(b"not a database" * 100)
    before = newer.read_bytes(), torn.read_bytes()
    assert "newer capsift" in capsift.error("investigate", har)
    assert "is damaged" in capsift.error("update_case", "torn", note="x")
    assert len(capsift.investigate()["problems"]) == 2
    assert (newer.read_bytes(), torn.read_bytes()) == before
