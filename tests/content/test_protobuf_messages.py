import pytest

from tests.support.content import grpc_frame
from tests.support.files import EXAMPLES, entry, write_har


@pytest.fixture
def orders(tmp_path):
    order = b"\x0a\x05ord_1\x12\x08hunter22\x1a\x05\x0a\x03CNY"
    rpc = entry(
        "https://shop.test/shop.Orders/Create",
        send=grpc_frame(b"\x0a\x03tea"),
        send_type="application/grpc",
        reply=grpc_frame(order),
        reply_type="application/grpc",
    )
    return write_har(tmp_path, rpc, entry(reply=order, reply_type="application/x-protobuf"))


def test_a_schema_names_the_fields_and_so_the_secrets(capsift, orders):
    schema = EXAMPLES / "proto" / "orders.proto"
    by_service = capsift.get_request(orders, 0, proto_file=schema)
    assert by_service["request"]["body"]["content"] == {"messages": [{"item": "tea"}]}
    for name in ("Order", "shop.Order"):
        shown = capsift.get_request(orders, 1, proto_file="orders.proto", proto_root=schema.parent, proto_type=name)
        order = shown["response"]["body"]["content"]
        assert (order["id"], order["total"], order["access_token"][:9]) == ("ord_1", {"currency": "CNY"}, "<REDACTED")
    assert "Set proto_type to one of: shop.CreateRequest" in capsift.error("get_request", orders, 1, proto_file=schema)


def test_proto_root_may_be_a_folder_beside_the_schema(capsift, orders, tmp_path):
    (root := tmp_path / "vendor").mkdir()
    (root / "money.proto").write_text('syntax = "proto3"; message Money {}')
    (schema := tmp_path / "one.proto").write_text(
        'syntax = "proto3"; import "money.proto"; message Only { string id = 1; }'
    )
    shown = capsift.get_request(orders, 1, proto_file=schema, proto_root=root)
    assert shown["response"]["body"]["content"] == {"id": "ord_1"}


def test_the_only_message_needs_no_name_and_a_bad_schema_is_not_quoted(capsift, orders, tmp_path):
    (schema := tmp_path / "one.proto").write_text('syntax = "proto3"; message Only { string id = 1; }')
    assert capsift.get_request(orders, 1, proto_file=schema)["response"]["body"]["content"] == {"id": "ord_1"}
    schema.write_text("private words")
    message = capsift.error("get_request", orders, 1, proto_file=schema)
    assert "does not compile" in message
    assert "private" not in message


def test_a_password_of_words_is_masked_in_a_request_that_a_schema_names(capsift, tmp_path):
    (schema := tmp_path / "login.proto").write_text('syntax = "proto3"; message Login { string password = 1; }')
    password = b"Open sesame please"  # in a response, these words would pass for a caption
    login = entry(send=grpc_frame(b"\x0a\x12" + password), send_type="application/grpc")
    shown = capsift.get_request(write_har(tmp_path, login), 0, proto_file=schema)
    assert shown["request"]["body"]["content"]["messages"][0]["password"].startswith("<REDACTED")
