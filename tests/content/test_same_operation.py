from capsift.content.same_operation import Call
from capsift.model import Body, Exchange, Message


def test_a_text_box_may_have_a_number_in_its_name():
    page = Message(body=Body(b"<input name=term1><input name=step1 type=hidden>"), content_type="text/html")
    call = Call("GET", "term1=add&step1=edit", {}, failed=False, load=lambda: Exchange("GET", "/", response=page))
    assert call.has_text_box("term1")
    assert not call.has_text_box("step1")
