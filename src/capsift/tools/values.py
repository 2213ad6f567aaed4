"""Decoding a value by itself."""

import re

from capsift.content import transforms
from capsift.content.decoders import as_text
from capsift.content.field import located
from capsift.content.jwt import Jwt
from capsift.model import iso_time
from capsift.redaction.collector import secret_fields
from capsift.redaction.marks import Document, OwnText, non_empty
from capsift.redaction.redactor import HANDLE
from capsift.replies.text import text_window
from capsift.sources import resolver

from .framework.call import Call
from .framework.definition import Reply, tool


@tool("http")
def decode_value(
    call: Call, value: str, encoding: str = "auto", key: str = "", format: str = "", offset: int = 0
) -> Reply:
    """Decode a value or masked id, finding its layers unaided or as named.

    encoding: Comma list of base64, hex, url, html, jwt, gzip, protobuf, rot13, xor, struct…
    key: For xor, in hex; left out, one-byte keys are tried
    format: For struct, e.g. >IH
    """
    text = call.workspace.resolve(value)
    for secrets in resolver.indexed_secrets(call.settings):
        call.redactor.know(secrets)
    # A transform such as XOR would turn a secret into something that no spelling covers.
    holds_secret = bool(HANDLE.search(value) or call.redactor.spans(text.encode(), by_entropy=False))
    _learn_secrets(call, text)
    names = [name for name in re.split(r"[\s,+]+", encoding.lower()) if name not in ("", "auto")]
    steps, result = transforms.apply(text.removeprefix("Bearer ").removeprefix("Basic ").encode(), names, key, format)
    reply: Reply = {"steps": steps}
    if isinstance(result, Jwt):
        jwt = non_empty(
            header=Document(result.header), claims=Document(result.claims), expires=iso_time(result.expires)
        )
        return {**reply, "kind": "jwt", **jwt}
    kind, shown = transforms.described(result) if isinstance(result, bytes) else (steps[-1], result)
    if holds_secret and not call.redactor.reveal:
        return {**reply, "kind": kind, "result": call.redactor.placeholder(as_text(shown))}
    _learn_secrets(call, as_text(shown))
    if not offset and len(as_text(shown)) < call.room // 2:
        return {**reply, "kind": kind, "result": OwnText(shown) if kind == "hex" else Document(shown)}
    return {**reply, "kind": kind, **text_window(as_text(shown), offset, call.room - 500, call.redactor)}


def _learn_secrets(call: Call, text: str) -> None:
    call.redactor.know(field.value for field in secret_fields([located("value", "", text)], "request", call.settings))
