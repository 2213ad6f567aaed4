"""The helpers in JavaScript give the results of those in Python."""

import inspect
import json
import re
import shutil
import subprocess

import pytest

from capsift.codecs.codec import CODECS
from capsift.codegen.expressions import Call, Items, Recode, Table, call
from capsift.codegen.helpers import values
from capsift.codegen.line_wrapping import flat
from capsift.codegen.plan import Body, Plan, Step
from capsift.codegen.writers.javascript_expressions import Printer, twin_of
from capsift.codegen.writers.javascript_helper_selection import helpers_for, helpers_of
from capsift.codegen.writers.k6 import k6_script
from capsift.codegen.writers.postman import postman_collection
from tests.support.javascript import run_tool
from tests.support.recorder import recording_server

TEXT = "a b+c/d?e=f&g~*'()!\"<\\>%41 é中😀\x7f\n"
DOCUMENT = '{"id":731284075601887489,"n":[10.50,1.000000000000000001,-0,1E5,7],"s":"\\u00e9\\"]","z":null,"t":true}'
ROWS = [{"id": 9, "name": "a"}, {"id": "731284075601887489", "name": "b"}, {"id": "731284075601887488", "name": "b"}]
MESSAGE = b"\x08\x96\x01\x12\x02hi\x1d\x01\x00\x00\x80\x08\x00"
PAGE = """<form id=f><input type=hidden name=a value="1&amp;2"><input name=a value=second><input type=hidden name=b>
<textarea name=t>
x <b>&lt; é</textarea></form><ul><li><a href="/1">one</a><li class=c><a href="/2"> two </a></ul>"""
BASE = "https://a.test/b/c?d"
REFERENCES = ["", "x", "/x/../y?z#f", "?q", "../../x/.", "./", "..", "//b.test/x", "http://b.test"]

CASES = [
    *[(name, TEXT, safe) for name in ("quote", "quote_plus") for safe in ("", "/*'")],
    ("escaped", TEXT),
    ("unquote", "a+%C3%A9%2 %FF"),
    ("urlencode", [("a b", TEXT), ("a b", "")]),
    *[("urljoin", BASE, reference) for reference in REFERENCES],
    ("search", "a=1 a=2 a=3", r"a=(\d)", -1),
    ("highest", "#9 #731284075601887489 #731284075601887488", r"#(\d+)"),
    ("parameter", "https://a.test/?x=1&y=a+%26b=#x=2", "y"),
    ("parameter", "x=1&x=2", "x"),
    ("parameter", "/in?next=/a?b=1&c=2", "next"),
    ("parameter", "/in;s=1?c=2", "c"),
    ("segment", "https://a.test/a/b%20c?d/e", -1),
    ("int", "007"),
    ("Number", "10.50"),
    ("exact_json", DOCUMENT),
    ("exact_json", ")]}'\n[1.0]"),
    ("exact_json", 'callback({"a":"line\nbreak"});'),
    ("parse_json", '{"id": 731284075601887489, "a": {}, "b": [[]]}'),
    ("json_text", {"a": [TEXT, None]}),
    ("json_escaped", TEXT),
    ("having", ROWS, "id", "9"),
    ("only_or_having", ROWS, "name", "b"),
    ("newest", ROWS, "id"),
    ("replaced", ROWS, ROWS[0], "new"),
    ("without", ROWS, ROWS[1]),
    ("events", ": hello\r\n\r\nevent: a\ndata: 1\ndata:2\n\ndata: 3\n\n"),
    ("lines", "\na\r\nb\n\nc\n"),
    ("grpc_messages", b"\0\0\0\0\x02hi\0\0\0\0\x01!"),
    *[("protobuf", MESSAGE, number) for number in (1, 2, 3)],
    ("protobuf", b"\x08" + b"\xff" * 9 + b"\x01", 1),
    ("as_text", TEXT.encode()),
    ("as_bytes", TEXT, b"\xff"),
    ("with_crlf", "a\nb\r\n"),
    ("multipart", "B", [("a", "é"), ("f", ["x.bin", b"\0\xff", "a/b"])]),
    ("from_base64", "-_8"),
    ("to_base64", TEXT),
    *[("digest", TEXT, algorithm, "hex") for algorithm in ("crc32", "md5", "sha1", "sha256", "sha512")],
    *[("digest", b"\xff", "md5", encoding) for encoding in ("HEX", "base64", "base64url")],
]
HTML_CASES = [
    ("form_fields", PAGE, "#f"),
    ("hidden_name", PAGE, "form", -1),
    ("select", PAGE, "li.c a"),
    ("select", PAGE, 'form:has([name="t"]) input[name="a"]', "value"),
    ("rows_with", PAGE, "li", "two"),
    ("unescape_html", "a&amp;&#x2F;&eacute;<b>&nothing;"),
]
FRESH = {
    call("new_uuid"): r"[0-9a-f]{8}-[0-9a-f]{4}-4[0-9a-f]{3}-[89ab][0-9a-f]{3}-[0-9a-f]{12}",
    call("random_text", 9, "a-c_"): r"[a-c_]{9}",
    call("epoch", 16): r"[12]\d{15}",
    call("utc_time", "%Y-%m-%dT%H%M%S.%LZ"): r"20\d\d-[01]\d-[0-3]\dT\d{6}\.\d{3}Z",
    call("http_date"): r"\w{3}, \d\d \w{3} 20\d\d \d\d:\d\d:\d\d GMT",
}
IN_NODE = """
const hexDigest = (algorithm, value) => require("crypto").createHash(algorithm).update(asBytes(value)).digest("hex");
"""


def expression_of(value):
    if isinstance(value, dict):
        return Table(tuple((key, expression_of(item)) for key, item in value.items()))
    if isinstance(value, list | tuple):
        return Items(tuple(map(expression_of, value)))
    return value


def comparison(name, *arguments):
    """Return an expression, and the JSON that it must give. Bytes are compared in hex."""
    expression = Call(name, tuple(map(expression_of, arguments)))
    result = int(*arguments) if name == "int" else getattr(values, name)(*arguments)
    if isinstance(result, list) and isinstance(result[0], bytes):
        expression, result = call("at", expression, -1), result[-1]
    if isinstance(result, bytes):
        expression, result = call("toHex", expression), result.hex()
    return expression, values.json_text(result)


def codec_comparisons(has_html):
    found = []
    for codec in CODECS.values():
        for variant in codec.variants() if codec.scripts() else ():
            encoded = variant.encode(f"a:{TEXT}".encode()).decode()
            found.append((Recode("encode", variant, f"a:{TEXT}"), values.json_text(encoded)))
            if has_html or codec.name != "html-entity":
                found.append((Recode("decode", variant, encoded), values.json_text(f"a:{TEXT}")))
    return found


def assert_same(run, comparisons):
    """`run` evaluates a list of texts."""
    expressions = [call("json_text", expression) for expression, _ in comparisons]
    results = run(Items((*expressions, *FRESH)))
    for (expression, expected), result in zip(comparisons, results, strict=False):
        assert result == expected, expression
    for pattern, result in zip(FRESH.values(), results[len(comparisons) :], strict=True):
        assert re.fullmatch(pattern, result)


def test_every_function_has_a_twin_and_a_case():
    own = [name for name, each in inspect.getmembers(values, callable) if each.__module__ == values.__name__]
    for platform in ("k6", "postman"):
        assert [name for name in own if twin_of(name) not in helpers_of(platform)] == []
    assert set(own) <= {case[0] for case in CASES + HTML_CASES} | {each.function for each in FRESH}


@pytest.mark.skipif(not shutil.which("node"), reason="needs node")
def test_node_gives_the_same_results():
    def run(expression):
        printer = Printer(str)
        code = flat(printer.code(expression))
        helpers = [each for each in helpers_for(printer.helpers, "postman") if "function hexDigest" not in each]
        program = "\n".join([IN_NODE, *helpers, f"console.log(JSON.stringify({code}));"])
        return json.loads(subprocess.run(["node"], input=program.encode(), stdout=subprocess.PIPE, check=True).stdout)

    assert_same(run, [comparison(*case) for case in CASES] + codec_comparisons(has_html=False))


@pytest.mark.parametrize(("language", "write"), [("k6", k6_script), ("postman", postman_collection)])
def test_the_real_tools_give_the_same_results(tmp_path, language, write):
    def run(expression):
        with recording_server() as server:
            step = Step(0, "POST", "/", body=Body("json", expression))
            path = tmp_path / "script"
            path.write_bytes(write(Plan(server.url, [], [], [], [step], "send_all", 0, [], [])).encode())
            done = run_tool(language, path)
        assert done.returncode == 0, done.stdout
        return json.loads(server.received[0].body)

    assert_same(run, [comparison(*case) for case in CASES + HTML_CASES] + codec_comparisons(has_html=True))


def test_a_parameter_keeps_the_question_mark_in_its_value():
    assert values.parameter("/in?next=/a?b=1&c=2", "next") == "/a?b=1"


def test_a_key_that_equals_its_literal_is_not_shortened():
    table = Table((("null", None), ("true", True)))
    assert flat(Printer(str).code(table)) == "{ null: null, true: true }"
