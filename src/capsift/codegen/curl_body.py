"""How a curl command gets its request's body: as an argument, or from a pipeline that converts and compresses it."""

import base64
import hashlib
import re
import shlex
from typing import NamedTuple

from capsift.codecs.codec import CODECS
from capsift.content.decoder_input import Content
from capsift.model import BodyState, Message
from capsift.redaction.redactor import Redactor

from .concealed_secrets import conceals_a_secret
from .writers.shell_quoting import ShellQuoter, is_plain_text

COMPRESSIONS = {"gzip": "gzip", "x-gzip": "gzip", "deflate": "deflate", "br": "br", "zstd": "zstd"}
"""The name of the codec for each content coding."""
MAX_ARGUMENT_BYTES = 8000
"""Windows allows a whole command 32,767 characters."""

_LOST_BODY = {
    BodyState.CUT: "The capture damaged the body.",
    BodyState.NOT_CAPTURED: "The body was not captured, and is left out.",
}
_CONCEALED_SECRET = "The body holds a secret in a form that cannot be replaced, and is left out."
_UNCOMPRESSED = "The body is sent uncompressed: it holds an input, and a shell has no standard tool for its encoding."
# The character set in a media type, such as `text/plain; charset="iso-8859-1"`.
_CHARSET = re.compile(r'(?i)charset="?(\w[\w-]*)')


class CurlBody(NamedTuple):
    pipeline: list[str]
    """The commands whose output curl reads."""
    options: list[str]
    size: int
    """Before any compression."""
    digests: set[str]
    """The hashes of the uncompressed body. Empty if it holds a secret, since the shell fills that in later."""
    keeps_encoding: bool
    """Whether it is sent with its recorded Content-Encoding."""


class CurlBodyWriter:
    def __init__(self, request: Message, redactor: Redactor, quoter: ShellQuoter, caveats: list[str]) -> None:
        """Caveats about the body are appended to `caveats`."""
        self._request = request
        self._redactor = redactor
        self._quoter = quoter
        self._caveats = caveats

    def body(self) -> CurlBody:
        """Return how curl gets the body."""
        data = self._sendable_data()
        digests = set() if self._quoter.holds_a_secret(data) else _digests(data)
        self._quoter.harmless |= digests  # a header may hold one, and it only looks like a secret
        if not data:
            return CurlBody([], [], size=0, digests=digests, keeps_encoding=False)

        charset_filter = self._charset_filter(data)
        compressions = self._compressions()
        shell_can_compress = all(name == "gzip" for name in compressions)  # also true for none
        if shell_can_compress:
            pipeline, options = self._filtered(data, charset_filter + ["gzip -n"] * len(compressions))
            return CurlBody(pipeline, options, len(data), digests, keeps_encoding=True)

        # capsift must do any other compression itself, so the shell must have nothing left to convert or fill in.
        bytes_are_final = not charset_filter and not self._quoter.holds_a_secret(data)
        if bytes_are_final:
            pipeline = [self._quoter.printf(_compressed(data, compressions), may_hold_secrets=False)]
            return CurlBody(pipeline, ["--data-binary @-"], len(data), digests, keeps_encoding=True)

        self._caveats.append(_UNCOMPRESSED)
        pipeline, options = self._filtered(data, charset_filter)
        return CurlBody(pipeline, options, len(data), digests, keeps_encoding=False)

    def _sendable_data(self) -> bytes:
        """Return what can be sent of the body."""
        if self._request.body.state in _LOST_BODY:
            self._caveats.append(_LOST_BODY[self._request.body.state])
        body = Content.of(self._request)
        if body.data and conceals_a_secret(body, self._redactor):
            self._caveats.append(_CONCEALED_SECRET)
            return b""
        if body.mime == "application/x-www-form-urlencoded" and body.data.isascii():
            return self._quoter.without_signatures(body.data.decode()).encode()
        return body.data

    def _filtered(self, data: bytes, filters: list[str]) -> tuple[list[str], list[str]]:
        """Return the pipeline and the options that send data through these filters. Short text may need no pipeline."""
        if not filters and len(data) <= MAX_ARGUMENT_BYTES and is_plain_text(data):
            return [], [f"--data-raw {self._quoter.word(data.decode())}"]
        return [self._quoter.printf(data), *filters], ["--data-binary @-"]

    def _compressions(self) -> list[str]:
        """Return the codecs that the capture's reader undid, in the order in which they were applied."""
        if self._request.body.undecodable:
            return []
        declared = ",".join(self._request.all_headers("content-encoding"))
        codings = re.findall(r"[\w-]+", declared.lower())
        return [COMPRESSIONS[coding] for coding in codings if coding in COMPRESSIONS]

    def _charset_filter(self, data: bytes) -> list[str]:
        """Return the command that restores the declared character set, if the recorder stored the text as UTF-8."""
        declared = _CHARSET.search(self._request.content_type)
        if not declared or self._request.body.charset != "utf-8":
            return []
        try:
            is_same = data.decode().encode(declared[1]) == data
        except (LookupError, UnicodeError):
            return []
        if is_same:
            return []
        return [f"iconv -f UTF-8 -t {shlex.quote(declared[1].upper())}"]


def _compressed(data: bytes, codecs: list[str]) -> bytes:
    for name in codecs:
        data = CODECS[name].encode(data)
    return data


def _digests(data: bytes) -> set[str]:
    """Return the data's common digests, in hex and in base64 with and without padding."""
    texts = set()
    for algorithm in ("md5", "sha1", "sha256", "sha512"):
        digest = hashlib.new(algorithm, data, usedforsecurity=False).digest()
        in_base64 = base64.b64encode(digest).decode()
        texts |= {digest.hex(), in_base64, in_base64.rstrip("=")}
    return texts
