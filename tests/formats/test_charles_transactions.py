import base64

from wsproto.extensions import PerMessageDeflate
from wsproto.frame_protocol import FrameProtocol

from tests.support.client import column
from tests.support.sessions import row, session


def test_control_and_interim_rows_are_dropped(capsift, tmp_path):
    path = session(
        tmp_path, row(host="control.charles"), row("/a", response={"status": 103}), row("/a", port=8443, query="q=1")
    )
    assert column(capsift.list_requests(path), "url") == ["https://app.test:8443/a?q=1"]
    assert capsift.with_settings(include_control_traffic=True).list_requests(path)["total"] == 2


def test_a_tunnel_is_never_an_empty_body(capsift, tmp_path):
    shown = capsift.get_request(
        session(tmp_path, row(None, method="CONNECT", tunnel=True, response={"sizes": {"body": 900}})), 0
    )
    assert "SSL Proxying" in shown["tunnel"]
    assert "SSL Proxying" in shown["coverage"][0]
    assert "body" not in shown["response"]


def test_compressed_websocket_messages_share_one_window(capsift, tmp_path):
    deflate = PerMessageDeflate()
    deflate.finalize("permessage-deflate")
    server = FrameProtocol(client=False, extensions=[deflate])
    texts = [f"the same long opening each time, then {number}" for number in range(3)]
    frames = (
        b"".join(server.send_data(text) for text in texts)
        + server.send_data("in ", fin=False)
        + server.send_data("pieces")
    )
    accepted = {"headers": [{"name": "Sec-WebSocket-Extensions", "value": "permessage-deflate"}]}
    response = {
        "status": 101,
        "header": accepted,
        "body": {"encoding": "base64", "encoded": base64.b64encode(frames).decode()},
    }
    messages = capsift.get_websocket_messages(session(tmp_path, row(webSocket=True, response=response)), 0)["messages"]
    assert [message["text"] for message in messages] == [*texts, "in pieces"]
