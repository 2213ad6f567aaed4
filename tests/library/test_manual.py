"""The examples in docs/library.md print what the page says, and the library stands without the tools."""

import re
import subprocess
import sys

import pytest

from tests.support.files import ROOT, SESSION_HAR

PAGE = (ROOT / "docs" / "library.md").read_text(encoding="utf-8")
EXAMPLE = re.compile(r"```python\n(.*?)```\n\n```text\n(.*?)```", re.DOTALL)


def run_python(code):
    done = subprocess.run([sys.executable, "-c", code], cwd=ROOT, capture_output=True, encoding="utf-8", check=False)
    assert done.returncode == 0, done.stderr
    return done.stdout


def examples():
    for number, (code, output) in enumerate(EXAMPLE.findall(PAGE)):
        marks = [pytest.mark.tshark] if ".pcapng" in code else []
        yield pytest.param(code, output, marks=marks, id=str(number))


@pytest.mark.parametrize(("code", "output"), list(examples()))
def test_an_example_prints_what_the_page_says(code, output):
    assert run_python(code) == output != ""


def test_every_example_has_its_output():
    assert len(EXAMPLE.findall(PAGE)) == PAGE.count("```python")


def test_the_library_loads_neither_mcp_click_nor_the_tools():
    code = f"""
import sys, capsift
with capsift.open({str(SESSION_HAR)!r}) as capture:
    capture.redact(capture.diagnose().findings[0].summary)
    capture.trace_request(38)
print([name for name in ("mcp", "click", "capsift.tools", "capsift.replies") if name in sys.modules])
"""
    assert run_python(code) == "[]\n"
