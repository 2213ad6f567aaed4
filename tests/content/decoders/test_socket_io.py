import pytest

from capsift.content.decoder_input import Content
from capsift.content.decoders import decode


@pytest.mark.parametrize("attachment", ["b4AA=", "b44AA="], ids=["engine.io 4", "engine.io 3"])
def test_an_attachment_keeps_a_leading_4_of_its_base64(attachment):
    poll = f'451-["file",{{"_placeholder":true,"num":0}}]\x1e{attachment}'
    assert decode(Content(poll.encode(), "text/plain")).shown()[-1] == {"type": "attachment", "base64": "4AA="}
