"""A chain is built from what the request's own sender did, unless a value really came from another."""

import pytest

import capsift
from tests.support.files import entry, write_session
from tests.support.form_entries import FORM_TYPE, NOTE, SITE, page

ADA, BOB, PROXY = "10.0.0.1", "10.0.0.2", "10.0.0.9"
ADAS_SESSION, BOBS_SESSION = "sid=8f3kQ9zLmN2p7Wd", "sid=x7Tq2Lm9Vb4Rk1z"
LOGIN = '<form method="post" action="/enter"><input name="user"><input type="password" name="password"></form>'
TOKEN = "k7Qp2xVwZr5tB9mD4hJs"


def login(session):
    headers = {"Location": "/new", "Set-Cookie": f"{session}; Path=/; HttpOnly"}
    sent = "user=ada&password=Lemon-43-tree"
    return page("/enter", "", send=sent, send_type=FORM_TYPE, status=302, reply_headers=headers)


def editor(session):
    return page("/new", NOTE, headers={"Cookie": session})


def note(session):
    return page("/notes", "", send="title=a&text=b", send_type=FORM_TYPE, headers={"Cookie": session})


def interleaved(first, second):
    return [
        (first, login(ADAS_SESSION)),
        (second, login(BOBS_SESSION)),
        (second, editor(BOBS_SESSION)),
        (first, editor(ADAS_SESSION)),
        (second, editor(BOBS_SESSION)),
        (first, note(ADAS_SESSION)),
    ]


def api(path, *, passed_on=False, token="", **details):
    headers = {"X-Forwarded-For": ADA} if passed_on else {}
    if token:
        headers["Authorization"] = f"Bearer {token}"
    return entry(f"{SITE}/api/{path}", headers=headers, **details)


CREATED = api("items", send={}, status=201, reply={"id": 41})

# Each scene has its turns, and the chain of the last.
SCENES = {
    "two addresses": (interleaved(ADA, BOB), [0, 3, 5]),
    "one address": (interleaved(ADA, ADA), [0, 3, 5]),
    "another's form": ([(ADA, page("/", LOGIN)), (BOB, page("/", LOGIN)), (ADA, login(ADAS_SESSION))], [0, 2]),
    "another's login only": ([(BOB, login(BOBS_SESSION)), (ADA, note(ADAS_SESSION))], [1]),
    "a changed address": (
        [(ADA, login(ADAS_SESSION)), (ADA, editor(ADAS_SESSION)), (BOB, note(ADAS_SESSION))],
        [0, 1, 2],
    ),
    "a link from another device": ([(ADA, api("share", reply={"key": TOKEN})), (BOB, api(f"s/{TOKEN}"))], [0, 1]),
    "an id from another device": ([(ADA, CREATED), (BOB, api("items/41"))], [0, 1]),
    "an equal number of another kind": ([(ADA, CREATED), (BOB, api("users/41"))], [1]),
    "both sides of a gateway": (
        [
            (PROXY, api("inner", passed_on=True, reply={"token": TOKEN})),
            (ADA, api("outer", reply={"token": TOKEN})),
            (ADA, api("me", token=TOKEN)),
        ],
        [1, 2],
    ),
    "a forwarded token": (
        [(ADA, api("outer", reply={"token": TOKEN})), (PROXY, api("me", passed_on=True, token=TOKEN))],
        [0, 1],
    ),
}


@pytest.mark.parametrize("scene", SCENES)
def test_scene(tmp_path, scene):
    turns, chain = SCENES[scene]
    with capsift.open(write_session(tmp_path, turns)) as capture:
        assert [link.exchange.index for link in capture.trace_request(len(turns) - 1).links] == chain
