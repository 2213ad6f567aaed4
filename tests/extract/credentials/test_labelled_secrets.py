"""A password that a statement or a command sets is hidden in every view of its connection."""

import pytest

from capsift.extract.credentials import labelled_secrets
from tests.support.wire import Wire

pytestmark = pytest.mark.tshark


def postgres(statement):
    return b"Q" + (len(statement) + 5).to_bytes(4) + statement + b"\0"


def mysql(statement):
    return (len(statement) + 1).to_bytes(3, "little") + b"\0\3" + statement


def tds(statement):
    payload = statement.decode().encode("utf-16-le")
    return b"\1\1" + (len(payload) + 8).to_bytes(2) + b"\0\0\1\0" + payload


def redis(command):
    words = command.split()
    return b"*%d\r\n" % len(words) + b"".join(b"$%d\r\n%b\r\n" % (len(word), word) for word in words)


# The port, what the client sends, and the password in it. The name `annabel` must stay readable.
STATEMENTS = [
    (5432, postgres(b"ALTER USER annabel PASSWORD 'winterplum'"), "winterplum"),
    (3306, mysql(b"CREATE USER annabel IDENTIFIED BY 'springpear'"), "springpear"),
    (1433, tds(b"ALTER LOGIN annabel WITH PASSWORD = N'summerfig'"), "summerfig"),
    (6379, redis(b"config set masteruser annabel masterauth autumnlime"), "autumnlime"),
    (6379, redis(b"ACL SETUSER annabel on >rainyquince"), "rainyquince"),
    (5140, b"<14>app: user=annabel password=foggymelon\n", "foggymelon"),
    (9000, "用户,密码\nannabel,icycherry7\n".encode(), "icycherry"),
    (9001, "имя;Пароль\r\nannabel;windydate7\r\n".encode(), "windydate"),
    (9002, b"<u><n>annabel</n><contrase&#241;a>sunnylemon7</contrase&#241;a></u>", "sunnylemon"),
    (9003, "用户,密码\nannabel,mistyolive7\n".encode("gbk"), "mistyolive"),
]


@pytest.fixture(scope="module")
def capture(tmp_path_factory):
    wire = Wire()
    for port, sent, _ in STATEMENTS:
        wire.tcp(port).client(sent)
    return wire.write(tmp_path_factory.mktemp("wire") / "statements.pcap")


def letters_of(text):
    """UTF-16 is shown with something between its letters."""
    return "".join(filter(str.isalpha, text.replace("\\u0000", "").replace("\\x00", "")))


def test_streams_hide_the_password_and_show_the_user(shared, capture):
    for stream, (_, _, password) in enumerate(STATEMENTS):
        shown = letters_of(shared.text("follow_stream", capture, "tcp", stream))
        assert "annabel" in shown
        assert password not in shown


def test_none_is_taken_for_a_login(shared, capture):
    assert shared.extract_credentials(capture)["credentials"] == []


def test_a_table_is_read_beyond_the_first_window():
    rows = b"ann,icycherry7,%b\n" % (b"." * 1000) * 300
    found = labelled_secrets._secrets_in(b"user,password,note\n" + rows + b"bo,windydate7,\n")
    assert {secret.value for secret in found} == {"icycherry7", "windydate7"}
