"""Texts that resemble a secret's layout stay readable. The usual secrets are among the lab's placements."""

import json

from tests.support.files import entry, write_har

LOOK_ALIKES = {
    "env:\n- name: TOKEN_LIFETIME\n  value: fortnight\n": "fortnight",
    "FROM debian\nENV PASSWORD_POLICY relaxed\n": "relaxed",
    "Your postal code is 481516.": "481516",
    "name,password,role\nimogen,,editor\n": "imogen,,editor",
    "login(user,password,done)\nshow(page,footer,menu)\n": "footer",
    'f({shareKey:"@widgets/cell-toolbar-extension"})': "@widgets/cell-toolbar-extension",
    '{"tan": "#d2b48c", "password": null}': "#d2b48c",
}


def test_look_alikes_stay_readable(capsift, tmp_path):
    capture = write_har(tmp_path, *(entry(reply=text) for text in LOOK_ALIKES))
    for index, value in enumerate(LOOK_ALIKES.values()):
        assert value in json.dumps(capsift.get_request(capture, index))


def test_a_password_column_is_read_past_a_very_long_cell(capsift, tmp_path):
    table = f"name,password,notes\nimogen,,{'long ' * 30_000}\nrupert,Quiet-Harbour-71,none\n"
    capture = write_har(tmp_path, entry(reply=table), entry(reply="Try Quiet-Harbour-71 today."))
    shown = json.dumps(capsift.get_request(capture, 1))
    assert " today." in shown
    assert "Quiet-Harbour-71" not in shown
