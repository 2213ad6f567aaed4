"""Small recordings on which scripts were once wrong. Each script is run, and the bytes that arrive are compared."""

import gzip
import json
import os
import re
import shutil
import subprocess
from urllib.parse import quote_plus, unquote_plus

import pytest

from tests.support.files import corpus
from tests.support.playback import play
from tests.support.recorder import recording_server


def fault(name):
    return corpus(f"../faults/http/{name}.har")


def recorded_body(name, index):
    return json.loads(fault(name).read_bytes())["log"]["entries"][index]["request"]["postData"]["text"]


@pytest.fixture
def python(capsift, tmp_path):
    def run(name, index, renewed=None, caveats=0, **inputs):
        played = play(capsift, tmp_path, fault(name), index, renewed, inputs=inputs)
        assert played.status == 0, played.errors
        assert len(played.made["caveats"]) == caveats, played.made["caveats"]
        return played.received[-1]

    return run


@pytest.fixture
def curl(capsift, tmp_path):
    if not (shutil.which("curl") and shutil.which("sh")):
        pytest.skip("needs curl and a shell")

    def run(name, index, **inputs):
        environment = {**os.environ, "no_proxy": "*", **{f"INPUT_{key.upper()}": inputs[key] for key in inputs}}
        with recording_server() as server:
            on_loopback = re.sub(r"https://[\w.]+", server.url, fault(name).read_text(encoding="utf-8"))
            (tmp_path / "moved.har").write_text(on_loopback, encoding="utf-8")
            command = capsift.generate_script(tmp_path / "moved.har", index, "curl")["script"]
            assert "\x1b" not in command
            subprocess.run(["sh", "-c", command], env=environment, capture_output=True, check=True)
        return server.received[-1]

    return run


@pytest.fixture(params=["python", "curl"])
def either(request):
    return request.getfixturevalue(request.param)


@pytest.mark.parametrize(
    ("name", "index", "field", "live"),
    [
        ("viewstate", 1, "__VIEWSTATE", "/wEPLonger+and/with/more/slashes9=="),
        ("viewstate", 1, "__EVENTVALIDATION", "NoSlash4tAll"),
        ("updatepanel", 2, "__VIEWSTATE", "/wEPDw+shorter7="),
        ("jsf", 2, "javax.faces.ViewState", "-17:42"),
    ],
)
def test_a_view_state_is_taken_whole(python, name, index, field, live):
    body = recorded_body(name, index)
    old = re.search(f"{field}=([^&]*)", body)[1]
    received = python(name, index, {unquote_plus(old): live}, txt_password="live")
    expected = re.sub("(?<=Password=)[^&]*", "live", body.replace(old, quote_plus(live)))
    assert received.body.decode() == expected


def test_a_session_id_in_a_path_keeps_its_semicolon(python):
    received = python("jsessionid-path", 1, {"9A41C07B2E4F5D6A8B3C1E0F7D2A5B64": "0123NEW4567"})
    assert received.target == "/Catalog.action;jsessionid=0123NEW4567?view=&cat=TEA"


def test_a_password_that_is_a_word_is_an_input_only_in_its_field(capsift, tmp_path):
    played = play(capsift, tmp_path, fault("password-is-word"), 1, inputs={"user": "ann", "password": "other"})
    login, orders = played.received
    assert (login.target, login.body) == ("/api/admin/login", b"user=ann&password=other")
    assert orders.target == "/api/admin/orders"


def test_a_repeated_header_is_sent_twice(either):
    assert either("repeated-header", 0).all("x-feature") == ["alpha", "beta"]


@pytest.mark.parametrize("name", ["form-raw", "terminal-escapes"])
def test_a_body_keeps_its_bytes(either, name):
    assert either(name, 0).body == recorded_body(name, 0).encode()


@pytest.mark.parametrize(("name", "caveats"), [("long-decimal", 1), ("json-bytes", 2)])
def test_numbers_and_escapes_keep_their_spelling(python, curl, name, caveats):
    """Each body has an id that is sent as recorded, and one request is signed."""
    assert python(name, 0, caveats=caveats).body == curl(name, 0).body == recorded_body(name, 0).encode()


def test_an_empty_post_has_a_length(either):
    assert either("empty-post", 0).all("content-length") == ["0"]


def test_spaces_in_a_url_are_escaped(either):
    assert either("space-in-url", 0).target == "/api/files/my%20report.pdf?q=green%20tea"


def test_cookies_go_in_one_header(either):
    assert either("h2-cookies", 0, sid="live").all("cookie") == ["lang=en; theme=dark; sid=live"]


def test_the_host_header_is_kept(either):
    assert either("ip-url", 0).all("host") == ["shop.test"]


def test_a_body_is_compressed_again(either):
    received = either("gzip-request", 0)
    assert (received.all("content-encoding"), gzip.decompress(received.body)) == (["gzip"], b'{"events":[1,2,3]}')


def test_a_secure_cookie_is_sent_to_localhost(python):
    received = python("secure-cookie-on-localhost", 1, {"9f8a7b6c5d4e3f2a1b0c9d8e7f6a5b4c": "live"})
    assert received.all("cookie") == ["sessionid=live"]


def test_base64url_stays_unpadded(python):
    assert python("base64url-in-script", 1, {"Zx81kq?>>~Lm3Pq92Aa": "a???>>>"}).all("x-proof") == ["YT8_Pz4-Pg"]


def test_a_cookie_is_sent_once_and_from_the_jar(python):
    received = python("jar-duplicate", 1, {"node=b": "node=c", "Vb7Qm2Xk9Lp4Zs8K": "live"})
    assert received.all("cookie") == ["node=c; sid=live"]


def test_a_repeated_query_parameter_is_an_array_in_openapi(capsift, tmp_path):
    capsift.export_session(fault("oas"), tmp_path / "api.json", format="openapi")
    paths = json.loads((tmp_path / "api.json").read_bytes())["paths"]
    operations = [operation for path in paths.values() for operation in path.values()]
    tags = [each for operation in operations for each in operation.get("parameters", []) if each["name"] == "tag"]
    assert [tag["schema"]["type"] for tag in tags] == ["array"]
