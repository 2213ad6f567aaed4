import ast
import base64
import json
import os
import random
import re
import shutil
import sqlite3
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path
from urllib.parse import quote

import httpx2
import pytest
from starlette.requests import Request
from starlette.responses import HTMLResponse, JSONResponse

from lab.serving import make_open_app
from lab.values import plant
from tests.support import lab
from tests.support.files import SESSION_HAR, entry, truth, write_har
from tests.support.javascript import run_tool
from tests.support.scripts import run_script
from tests.support.servers import serving

ORDER = 38
OTHER_SEED = 77


@pytest.mark.parametrize("index", [ORDER, 14, 15, 17, 19, 23, 27, 28, 30, 32, 41, 49])
def test_scripts_run_against_a_shop_with_other_values(shared, tmp_path, index):
    script = tmp_path / "script.py"
    needs = shared.generate_script(SESSION_HAR, index, path=script)["environment"]
    assert lab.leaks(script.read_text(encoding="utf-8"), truth()) == []
    assert set(needs) <= {"INPUT_USERNAME", "INPUT_PASSWORD", "INPUT_DEVICE_KEY"}
    values, log = plant(OTHER_SEED), []
    with serving(make_open_app(OTHER_SEED, log)) as port:
        done = run_script(script, port, **{name: values[name].value for name in ("username", "password", "device_key")})
    assert done.returncode == 0, done.stderr
    assert log[-1].status == shared.get_request(SESSION_HAR, index)["status"]


@pytest.mark.parametrize("language", ["k6", "postman"])
def test_k6_and_newman_complete_the_order(shared, tmp_path, language):
    script = tmp_path / "order"
    shared.generate_script(SESSION_HAR, ORDER, language, path=script)
    assert lab.leaks(script.read_text(encoding="utf-8"), truth()) == []
    values, log = plant(OTHER_SEED), []
    inputs = {f"INPUT_{name.upper()}": values[name].value for name in ("username", "password")}
    with serving(make_open_app(OTHER_SEED, log)) as port:
        done = run_tool(language, script, HOSTS=f"*=http://127.0.0.1:{port}", **inputs)
    assert done.returncode == 0, done.stdout
    assert log[-1].status == shared.get_request(SESSION_HAR, ORDER)["status"]


def test_the_recorded_requests_fail_there_unchanged(shared):
    entries = json.loads(SESSION_HAR.read_bytes())["log"]["entries"]
    statuses = {}
    with serving(make_open_app(OTHER_SEED)) as port, httpx2.Client(trust_env=False) as client:
        for link in shared.trace_request(SESSION_HAR, ORDER)["chain"]:
            sent = entries[link["index"]]["request"]
            url = httpx2.URL(sent["url"])
            headers = {
                h["name"]: h["value"] for h in sent["headers"] if h["name"][0] != ":" and h["name"] != "content-length"
            }
            target = url.copy_with(scheme="http", host="127.0.0.1", port=port)
            body = sent.get("postData", {}).get("text")
            statuses[link["index"]] = client.request(
                sent["method"], target, headers={**headers, "host": url.host}, content=body
            ).status_code
    assert statuses.pop(0) == 200
    assert set(statuses.values()) == {403}


def test_a_script_says_what_it_could_not_derive(shared):
    assert shared.generate_script(SESSION_HAR, ORDER)["caveats"] == ["Request 37: the capture damaged its body."]
    assert "its body was not captured" in shared.generate_script(SESSION_HAR, 33)["script"]
    made = shared.generate_script(SESSION_HAR, 44)
    assert "it comes in a WebSocket message" in made["script"]
    assert "INPUT_ROOM" in made["environment"]


@contextmanager
def django_admin(database, password):
    command = [sys.executable, Path(__file__).with_name("django_site.py"), database, password]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL) as server:
        try:
            yield int(server.stdout.readline())
        finally:
            server.kill()


def record_adding_a_group(port, password):
    entries = []
    with httpx2.Client(base_url=f"http://127.0.0.1:{port}", headers={"Host": "admin.test"}, trust_env=False) as browser:

        def visit(path, form=None):
            response = browser.request("POST" if form else "GET", path, data=form)
            made = entry(
                f"http://admin.test{path}",
                status=response.status_code,
                headers=response.request.headers.multi_items(),
                send=response.request.content.decode() or None,
                reply=response.text or None,
                reply_headers=response.headers.multi_items(),
            )
            entries.append(made)
            return {
                "csrfmiddlewaretoken": "".join(re.findall(r'csrfmiddlewaretoken" value="(\w+)', response.text)[-1:])
            }

        visit("/admin/login/", {**visit("/admin/login/"), "username": "boss", "password": password, "next": "/admin/"})
        visit("/admin/")
        visit("/admin/auth/group/add/", {**visit("/admin/auth/group/add/"), "name": "editors", "_save": "Save"})
    return entries


def test_a_script_logs_in_to_djangos_admin_and_posts_a_form(capsift, tmp_path):
    with django_admin(tmp_path / "first.db", "first-password") as port:
        recording = write_har(tmp_path, *record_adding_a_group(port, "first-password"))
    capsift.generate_script(recording, 4, path=(script := tmp_path / "script.py"))
    assert "first-password" not in script.read_text()
    with django_admin(tmp_path / "second.db", "another") as port:
        done = run_script(script, port, password="another")
    assert done.returncode == 0, done.stderr
    assert sqlite3.connect(tmp_path / "second.db").execute("SELECT name FROM auth_group").fetchall() == [("editors",)]


async def echo(scope, receive, send):
    request = Request(scope, receive)
    said = {"path": scope["path"], "note": request.headers.get("x-note"), "auth": request.headers.get("authorization")}
    await JSONResponse({**said, "body": (await request.body()).decode("latin-1")})(scope, receive, send)


HOSTILE = '\'"""$(touch made) `touch made` {0} \\ %s'


@pytest.mark.parametrize("body", ["@/etc/hostname\n" + HOSTILE, b"\x00\xff%s'"], ids=["text", "binary"])
@pytest.mark.skipif(not (shutil.which("curl") and shutil.which("sh")), reason="needs curl and a POSIX shell")
def test_captured_text_stays_text_in_both_languages(capsift, tmp_path, body):
    with serving(echo) as port:
        headers = {"X-Note": HOSTILE, "Authorization": "Bearer 8f3kQ9zLmN2p"}
        path = write_har(tmp_path, entry(f"http://127.0.0.1:{port}/a'$b[1]", headers=headers, send=body))
        made = capsift.generate_script(path, 0, "curl")
        environment = {**os.environ, "INPUT_AUTHORIZATION": "fresh", "no_proxy": "*"}
        by_curl = subprocess.run(
            ["sh", "-c", made["script"]], env=environment, cwd=tmp_path, capture_output=True, check=True
        )
        capsift.generate_script(path, 0, path=(script := tmp_path / "script.py"))
        by_python = run_script(script, port, authorization="fresh")
    sent = body if isinstance(body, str) else body.decode("latin-1")
    expected = {"path": "/a'$b[1]", "note": HOSTILE, "auth": "Bearer fresh", "body": sent}
    assert json.loads(by_curl.stdout) == json.loads(by_python.stdout) == expected
    assert "8f3kQ9zLmN2p" not in made["script"] + script.read_text()
    assert not (tmp_path / "made").exists()


def test_every_request_of_the_lab_gives_a_valid_program_without_secrets(shared):
    for index in range(0, 52, 3):
        program, command = (
            shared.generate_script(SESSION_HAR, index, language)["script"] for language in ("python", "curl")
        )
        assert ast.parse(program).body
        assert lab.leaks(program + command, truth()) == []


def test_a_script_takes_the_right_namesake_and_keeps_odd_encodings(capsift, tmp_path):
    def page(token, state):
        return (
            f'<a href="/x?token=old1234">x</a><script>var c={{token:"{token}"}}</script><input name=s value="{state}">'
        )

    async def site(scope, receive, send):
        request = Request(scope, receive)
        said = JSONResponse([request.url.query, (await request.body()).decode()[:24]])
        await (HTMLResponse(page("fresh7d2jP8", "newState")) if scope["path"] == "/" else said)(scope, receive, send)

    state = base64.encodebytes(random.Random(1).randbytes(30_000)).decode().strip()
    form = "q=%C3%DC&s=" + quote(state.replace("\n", "\r\n"), safe="")
    path = write_har(
        tmp_path,
        entry("http://a.test/", reply=page("8f3kQ9zLmN2p", state), reply_type="text/html"),
        entry("http://a.test/b?uploads&token=8f3kQ9zLmN2p", send=form, send_type="application/x-www-form-urlencoded"),
    )
    script = tmp_path / "script.py"
    assert capsift.generate_script(path, 1, path=script)["environment"] == {}
    with serving(site) as port:
        assert json.loads(run_script(script, port).stdout) == ["uploads&token=fresh7d2jP8", "q=%C3%DC&s=newState"]
