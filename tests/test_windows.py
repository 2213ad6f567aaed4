"""What Windows does otherwise. These pass everywhere, but some can fail only there."""

import json
import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

from tests.support.client import COMMAND, command
from tests.support.files import entry, write_har
from tests.support.origin import Site, site


def redirected(*arguments):
    return subprocess.run([*COMMAND, *map(str, arguments)], capture_output=True, check=True).stdout


def test_the_command_line_expands_nothing_in_a_value(capsift, tmp_path, monkeypatch):
    monkeypatch.setenv("SHADE", "green")
    for value in ("pa$$word100%%x", "%SHADE%-$SHADE", "~/some/where", "test*.har"):
        path = write_har(tmp_path, entry(send={"note": value}))
        done = command("trace-value", path, value, "--json", cwd=tmp_path)
        expected = capsift.trace_value(path, value)
        assert expected != capsift.trace_value(path, "absent from the capture")
        assert json.loads(done.stdout)["data"] == expected


def test_a_redirected_script_keeps_its_line_ends(capsift, tmp_path):
    path = write_har(tmp_path, entry(send="привет"))
    script = capsift.generate_script(path, 0, "curl")["script"]
    assert "\n" in script
    assert redirected("generate-script", path, 0, "--language", "curl") == script.encode()


def test_redirected_csv_keeps_its_line_ends(capsift, tmp_path):
    case = capsift.investigate(write_har(tmp_path, entry()))["case"]
    report = capsift.generate_report(case, "csv")["report"]
    assert report.endswith("\r\n")
    assert redirected("generate-report", case, "--format", "csv") == report.encode()


def test_a_script_prints_any_text_under_any_code_page(capsift, tmp_path, monkeypatch):
    body = "привет\r\n世界".encode()

    def answer(request):
        request.wfile.write(b"HTTP/1.1 200 OK\r\nContent-Length: %d\r\n\r\n%s" % (len(body), body))

    monkeypatch.setattr(Site, "do_GET", answer)
    script = tmp_path / "script.py"
    with site("plain") as server:
        capsift.generate_script(write_har(tmp_path, entry(server.url)), 0, path=script)
        environment = {**os.environ, "PYTHONIOENCODING": "cp1252"}
        done = subprocess.run([sys.executable, script], env=environment, capture_output=True, check=False)
    assert (done.returncode, done.stdout) == (0, body + b"\n"), done.stderr


def test_one_capture_is_opened_by_many_at_once(capsift, tmp_path):
    path = write_har(tmp_path, entry(), entry())
    with ThreadPoolExecutor(8) as pool:
        totals = list(pool.map(lambda _: capsift.list_requests(path)["total"], range(80)))
    assert totals == [2] * 80
