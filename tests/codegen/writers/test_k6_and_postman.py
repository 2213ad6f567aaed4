"""Plans that are built by hand are printed, and run by the real tools against a server on loopback."""

import gzip
import hashlib
import hmac
import json
import re
from urllib.parse import urlencode

import pytest

from capsift.codecs.codec import CODECS
from capsift.codegen.expressions import (
    REPLY_TEXT,
    Cookie,
    Item,
    Items,
    Join,
    Pairs,
    Recode,
    ReplyPart,
    Spread,
    Table,
    Variable,
    call,
)
from capsift.codegen.helpers import values
from capsift.codegen.plan import Assignment, Authentication, Body, Expected, Parameter, Plan, Step
from capsift.codegen.writers import k6, postman
from capsift.content.json_numbers import Number
from tests.support.javascript import run_tool
from tests.support.recorder import recording_server

WRITERS = {"k6": k6.k6_script, "postman": postman.postman_collection}
UNSEEN = "\x1b\x7f\x9b\u2028\u202e\u3164\U000e0041"
AWKWARD = "'\"`${a}` \\ */ {{INPUT_PASSWORD}} {{$guid}} {{{title}}} é😀\r\n" + UNSEEN
DOCUMENT = '{"id":731284075601887489,"price":10.50,"text":"{{INPUT_PASSWORD}} {{document}}"}'
PASSWORD = Variable("password")
PARAMETERS = [Parameter("password", None, "required"), Parameter("title", "two words", "optional")]
COOKIES = [
    'all={"a":1}; Domain=shop.test; Path=/; Secure; Expires=Wed, 21 Oct 2099 07:28:00 GMT',
    "own=1",
    "deep=2; Path=/admin",
    "old=3; Expires=Thu, 01-Jan-1970 00:00:01 GMT",
]
DIGEST = 'Digest realm="a, b", nonce="n", qop="auth", opaque="o", algorithm=MD5'


def shop(request):
    if request.target == "/form":
        return 200, [("Set-Cookie", line) for line in COOKIES], b'<form><input name="csrf" value="a b/c"></form>'
    if request.target == "/login" and b"password=right" in request.body:
        return 302, [("Location", "https://api.shop.test/items/7?x[]=1#top")], b""
    if request.target == "/digest" and not request.all("authorization"):
        return 401, [("WWW-Authenticate", DIGEST)], b""
    if request.target == "/binary":
        return 200, [("Content-Type", "application/x-protobuf")], b"\x08\xff\x01\x12\x02hi"
    return 200, [], DOCUMENT.encode()


def plan_of(*action, login=(), caveats=()):
    headers = [("user-agent", "browser")]
    return Plan("https://shop.test", headers, PARAMETERS, [*login], [*action], "save_item", 9, [*caveats], [])


def flow():
    fields = Pairs((("csrf", Item(Variable("form"), "csrf")), ("password", PASSWORD), ("7", Variable("title"))))
    login = [
        Step(0, "GET", "/form", after=[Assignment("form", call("form_fields", REPLY_TEXT, "form"))]),
        Step(
            1,
            "POST",
            "/login",
            body=Body("form", fields),
            expected=Expected(302, "/items/*[?]x[[]]=1"),
            after=[Assignment("new", ReplyPart("location"))],
        ),
    ]
    read = Step(
        2,
        "GET",
        Variable("new"),
        expected=Expected(200, shows="price", lacks="error"),
        after=[Assignment("document", call("exact_json", REPLY_TEXT))],
    )
    write = Step(
        3,
        "PUT",
        Join(("/admin/", Item(Variable("document"), "id"), "?t=", call("quote", Variable("title"), ""))),
        headers=[("x-own", Cookie("own")), ("user-agent", "other")],
        cookies=[("made", "4")],
        host="shop.test",
        body=Body("json", Table((Spread(Variable("document")), ("title", Variable("title"))))),
    )
    return plan_of(read, write, login=login)


@pytest.fixture(params=WRITERS)
def language(request):
    return request.param


@pytest.fixture
def run(language, tmp_path):
    def run_plan(plan, password="right"):
        path = tmp_path / "script"
        path.write_bytes(WRITERS[language](plan).encode())
        inputs = {"INPUT_PASSWORD": password} if password else {}
        with recording_server(shop) as server:
            done = run_tool(language, path, HOSTS=f"*={server.url}", **inputs)
        return done, server.received

    return run_plan


def test_values_and_cookies_travel_through_a_flow(run):
    done, received = run(flow())
    assert done.returncode == 0, done.stdout
    _, login, read, write = received
    assert login.body == b"csrf=a+b%2Fc&password=right&7=two+words"
    assert login.all("content-type") == ["application/x-www-form-urlencoded"]
    assert (login.all("cookie"), login.all("user-agent")) == (['all={"a":1}; own=1'], ["browser"])
    assert (read.target, read.all("host"), read.all("cookie")) == ("/items/7?x[]=1", ["api.shop.test"], ['all={"a":1}'])
    assert write.target == "/admin/731284075601887489?t=two%20words"
    assert write.all("cookie") == ['deep=2; all={"a":1}; own=1; made=4']
    assert (write.all("x-own"), write.all("user-agent")) == (["1"], ["other"])
    assert write.body.decode() == DOCUMENT[:-1] + ',"title":"two words"}'


def test_a_missing_input_stops_the_run_before_it_starts(run):
    done, received = run(flow(), password=None)
    assert (done.returncode != 0, received) == (True, [])
    assert "variable INPUT_PASSWORD" in done.stdout


def test_a_wrong_password_stops_the_run_though_the_answer_is_200(run):
    done, received = run(flow(), password="wrong")
    assert (done.returncode != 0, len(received)) == (True, 2)
    assert "Unlike the recording: 200" in done.stdout


MISSING = Assignment("token", Item(call("parse_json", REPLY_TEXT), "token"))


@pytest.mark.parametrize(
    ("first", "count"),
    [
        (Step(0, "GET", "/", after=[MISSING]), 1),
        (Step(0, "GET", "/", expected=Expected(lacks="price")), 1),
        (Step(0, "GET", "/", headers=[("x-token", Cookie("none"))]), 0),
    ],
    ids=["extraction", "sign", "preparation"],
)
def test_no_step_follows_a_fault(run, first, count):
    done, received = run(plan_of(first, Step(1, "POST", "/next")))
    assert (done.returncode != 0, len(received)) == (True, count)


def awkward_plan():
    long = AWKWARD * 8
    fields = [(AWKWARD, long), ("a", "1"), ("b", ""), ("a", "2")]
    parts = [("a", long), ("f", ["x.txt", b"\0text", "text/plain"])]
    data = {"2": long, "1": [values.Number("10.50"), None], "k" * 130: {"__proto__": True}}
    table = Table((("2", long), ("1", Items((Number("10.50"), None))), ("k" * 130, Table((("__proto__", True),)))))
    bodies = [
        (Body("raw", long), long.encode()),
        (Body("raw", Join(("$", "{", Variable("title"), "}`"))), b"${two words}`"),
        (Body("form", Pairs(tuple(fields))), urlencode(fields).encode()),
        (Body("multipart", Pairs((parts[0],)), "B"), values.multipart("B", parts[:1])),
        (Body("multipart", Pairs((parts[0], ("f", Items(tuple(parts[1][1]))))), "B"), values.multipart("B", parts)),
        (None, b""),
        (Body("json", table), values.json_text(data).encode()),
    ]
    headers = [("x-note", "`${a}` {{title}} é")]
    steps = [
        Step(index, "POST", "/a%2fb/:c?d=%7e&&e={{title}}", headers, body) for index, (body, _) in enumerate(bodies)
    ]
    return plan_of(*steps, caveats=[long]), [expected for _, expected in bodies]


def test_captured_text_arrives_as_it_was(run):
    plan, bodies = awkward_plan()
    done, received = run(plan)
    assert done.returncode == 0, done.stdout
    assert [request.body for request in received] == bodies
    assert {request.target for request in received} == {"/a%2fb/:c?d=%7e&&e={{title}}"}
    assert {request.all("x-note")[0].encode("latin-1").decode() for request in received} == {"`${a}` {{title}} é"}
    assert received[0].all("content-type") == []
    assert received[3].all("content-type") == ["multipart/form-data; boundary=B"]
    assert received[5].all("content-length") == ["0"]


def test_a_script_holds_nothing_unseen(language):
    assert set(WRITERS[language](awkward_plan()[0])).isdisjoint(UNSEEN + "\r")


def test_authentication_is_computed_and_bytes_are_read(run):
    text = call("as_text", Item(call("protobuf", ReplyPart("bytes"), 2), 0))
    done, received = run(
        plan_of(
            Step(
                0,
                "GET",
                "/binary",
                authentication=Authentication("basic", "ann", PASSWORD),
                after=[Assignment("word", text)],
            ),
            Step(1, "GET", "/digest", authentication=Authentication("digest", Variable("word"), PASSWORD)),
            Step(
                2,
                "PUT",
                "/a%20b?z=1&a-b=%2F&a",
                body=Body("raw", "é"),
                authentication=Authentication("aws", "KEY", PASSWORD, "eu", "s3"),
            ),
        )
    )
    assert done.returncode == 0, done.stdout
    basic, _, digest, aws = received
    assert basic.all("authorization") == [f"Basic {values.to_base64('ann:right')}"]

    proof = dict(re.findall(r'(\w+)="?([^",]*)', *digest.all("authorization")))
    user, target = (values.digest(text, "md5", "hex") for text in ("hi:a, b:right", "GET:/digest"))
    assert proof["response"] == values.digest(f"{user}:n:{proof['nc']}:{proof['cnonce']}:auth:{target}", "md5", "hex")

    scope, names, signature = re.search(r"=KEY/(\S+), \w+=(\S+), \w+=(\w+)", *aws.all("authorization")).groups()
    headers = "".join(f"{name}:{aws.all(name)[0]}\n" for name in names.split(";"))
    canonical = f"PUT\n/a%20b\na=&a-b=%2F&z=1\n{headers}\n{names}\n{hashlib.sha256(aws.body).hexdigest()}"
    signed = f"AWS4-HMAC-SHA256\n{aws.all('x-amz-date')[0]}\n{scope}\n{values.digest(canonical, 'sha256', 'hex')}"
    key = b"AWS4right"
    for part in [*scope.split("/"), signed]:
        key = hmac.digest(key, part.encode(), "sha256")
    assert (scope.partition("/")[2], signature) == ("eu/s3/aws4_request", key.hex())


def beyond_postman():
    return plan_of(
        Step(
            4,
            "POST",
            "/",
            [("content-encoding", "gzip"), ("x-a", "1"), ("x-a", "2")],
            Body("raw", "text", compression="gzip"),
        ),
        Step(5, "POST", "/", body=Body("raw", b"\xff\x00")),
        Step(6, "POST", "/", body=Body("raw", Recode("encode", CODECS["rot13"], PASSWORD))),
    )


def test_what_a_tool_cannot_do_is_a_caveat():
    assert k6.limits(beyond_postman()) == [
        "Request 4: k6 sends a repeated header once, with commas between its values.",
        "Request 6: k6 cannot encode rot13, so the run stops here.",
    ]
    assert [caveat[:32] for caveat in postman.limits(beyond_postman())] == [
        "Request 4: Postman cannot compre",
        "Request 5: Postman cannot send a",
        "Request 6: Postman cannot encode",
    ]
    assert k6.limits(flow()) == postman.limits(flow()) == []


def test_the_tools_do_as_those_caveats_say(run, language):
    done, received = run(beyond_postman())
    assert done.returncode != 0
    first = received[0]
    if language == "k6":
        assert (gzip.decompress(first.body), first.all("content-encoding"), first.all("x-a")) == (
            b"text",
            ["gzip"],
            ["1, 2"],
        )
        assert [request.body for request in received[1:]] == [b"\xff\x00"]
    else:
        assert (first.body, first.all("content-encoding"), first.all("x-a")) == (b"text", [], ["1", "2"])
        assert len(received) == 1


def test_a_k6_script_has_short_lines_names_for_its_urls_and_only_its_own_helpers():
    script = k6.k6_script(flow())
    assert max(map(len, (script + k6.k6_script(awkward_plan()[0])).splitlines())) <= 120
    assert 'tags: { name: "/admin/{id}?t={title}" }' in script
    assert re.findall(r"export function (\w+)", script) == ["login", "saveItem"]
    assert "function formFields" in script
    assert "k6/crypto" not in script


def test_a_collection_has_folders_variables_and_tables():
    collection = json.loads(postman.postman_collection(flow()))
    assert [folder["name"] for folder in collection["item"]] == ["Login", "Save item"]
    assert {"key": "INPUT_TITLE", "value": "two words"} in collection["variable"]
    login = collection["item"][0]["item"][1]["request"]
    assert login["url"] == "{{origin}}/login"
    assert {"key": "password", "value": "{{INPUT_PASSWORD}}"} in login["body"]["urlencoded"]
