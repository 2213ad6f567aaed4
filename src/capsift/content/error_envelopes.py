"""The failures that APIs report in the body of a successful response.

An *envelope* is the JSON object around a reply's data, such as `{"code": 0, "msg": "ok", "data": […]}`. A *notice* is
an envelope with a text and no data.
"""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
from functools import lru_cache
from typing import Any, NamedTuple

import msgspec

from .call_comparison import key_paths
from .json_numbers import write_json
from .text import to_bytes, to_text, well_formed

LONGEST_ERROR_REPLY = 2000
"""In bytes. A longer reply carries data, and parsing every one would slow the opening of a capture."""

_LONGEST_MESSAGE = 300
_LONGEST_CODE = 30
_MAX_NOTICE_MEMBERS = 7
_MIN_ENDPOINTS_WITH_CODE = 2
_MIN_REPLIES_WITH_RESULT = 2
_DEPTH_OF_KIND = 2

# These are *plain* names: in lower case, without `_`.
_SUCCESS_FLAGS = ("success", "ok", "succeeded", "issuccess", "successful")
_STATUSES = ("status", "result", "stat", "code", "statuscode")
_ERROR_CODES = ("errcode", "errorcode", "errno")
_ERRORS = ("error", "errors")
_MESSAGES = ("errordescription", "errormessage", "errormsg", "errmsg", "message", "msg", "info", "detail", "reason")
_KNOWN_NAMES = frozenset(_SUCCESS_FLAGS + _STATUSES + _ERROR_CODES + _ERRORS)
_FAILURE_WORDS = ("error", "err", "fail", "failed", "failure")
_SUCCESS_WORDS = ("0", "200", "ok", "success", "none", "null", "false", "no error")
_XML_RPC_FAULT = re.compile(rb"<methodResponse>\s*<fault>(?:.*?<string>([^<]{1,300})<)?", re.DOTALL)

Envelope = dict[str, Any]
PlainMembers = dict[str, Any]
"""An envelope's members under their plain names: `errormsg` for `errorMsg` and `error_msg`."""


class Reading(NamedTuple):
    """What one body shows by itself."""

    error: str = ""
    """The failure that it reports in a common way, such as `"success": false`."""
    is_notice: bool = False
    """Whether it is a notice, which `ApiSuccessCodes` may find to be a failure by the API's own codes."""


_NOTHING = Reading()
_decode = msgspec.json.Decoder().decode


def read(body: bytes) -> Reading:
    """Look for a failure in the body of a successful response, without comparing it with other responses."""
    if len(body) > LONGEST_ERROR_REPLY:
        return _NOTHING
    if not body.lstrip().startswith(b"{"):
        return Reading(_xml_rpc_fault(body)) if b"<fault>" in body else _NOTHING
    # An inner object is taken for data, unless `error`, `Error` or `false` occurs. This spares parsing most replies.
    has_inner_object = body.count(b'{"') > 1
    if has_inner_object and b"rror" not in body and b"false" not in body:
        return _NOTHING
    envelope = parse(body)
    if any(map(_is_known_name, envelope)):
        error = _common_error(envelope)
        if error:
            return Reading(error)
    return Reading(is_notice=True) if _is_notice(envelope) else _NOTHING


def read_parsed(reply: Any) -> Reading:
    """Judge a reply that another format has carried, such as the result of a call in MessagePack."""
    if not isinstance(reply, dict):
        return _NOTHING
    return read(to_bytes(write_json(reply)))


def event_error(event_name: str, data: Any, *, is_answer: bool = False) -> str:
    """Return the failure that an event of a stream reports, or an empty string.

    `is_answer` says that the stream is a language model's answer. In any other, an event may only be data about some
    error, as in a log, so it takes more evidence.
    """
    members = data if isinstance(data, dict) else {}
    has_error_member = bool(members.get("error"))
    has_error_type = members.get("type") == "error"
    if is_answer:
        is_failure = has_error_member or has_error_type
    else:
        has_only_error = has_error_member and len(members) == 1
        is_failure = has_only_error or (has_error_type and "error" in members)
    if is_failure or event_name == "error":
        return message_of(data) or "the stream has an error event"
    return ""


def message_of(error: Any) -> str:
    """Return the text of an error, which is a string or an object. It is empty if there is none, or a very long one."""
    if not isinstance(error, dict):
        error = {"message": error}
    return _message_in(_with_plain_names(error))


def parse(body: bytes) -> Envelope:
    """Return the JSON object that the body is, or else an empty one."""
    if not body.lstrip().startswith(b"{"):
        return {}
    try:
        envelope: Envelope = _decode(body)
    except (ValueError, RecursionError):
        return {}
    return envelope


def _xml_rpc_fault(body: bytes) -> str:
    fault = _XML_RPC_FAULT.search(body)
    if not fault:
        return ""
    return to_text(fault[1] or b"XML-RPC fault")


def _plain_name(name: str) -> str:
    return name.lower().replace("_", "")


def _with_plain_names(envelope: Envelope) -> PlainMembers:
    return {_plain_name(name): value for name, value in envelope.items()}


@lru_cache(maxsize=4096)
def _is_known_name(name: str) -> bool:
    return _plain_name(name) in _KNOWN_NAMES


def _common_error(envelope: Envelope) -> str:
    """Return the failure that a well-known member reports, or an empty string."""
    members = _with_plain_names(envelope)
    if any(members.get(name) is True for name in _SUCCESS_FLAGS):
        return ""
    for name, value in envelope.items():
        if _is_known_name(name) and _reports_failure(_plain_name(name), value, members):
            return _message_in(members) or _described(name, value)
    return ""


def _reports_failure(name: str, value: Any, members: PlainMembers) -> bool:
    """Return whether one well-known member, among all the `members` of its envelope, says that the call failed.

    A success flag and JSON-RPC's `error` count in any envelope. Other statuses and errors do not count in a record.
    """
    if name in _SUCCESS_FLAGS:
        return value is False
    if name == "error" and _is_json_rpc(members):
        return bool(value)
    # A record, such as a job that has failed, is data that was fetched with success.
    is_record = "id" in members or len(members) > _MAX_NOTICE_MEMBERS or _has_data(members)
    if is_record:
        return False
    if name in _STATUSES:
        if _is_http_error(value):
            return bool(_message_in(members))  # without a message, the number may mean anything
        return str(value).lower() in _FAILURE_WORDS
    if name == "errors" and isinstance(value, int):  # a count
        return False
    return _is_real_error(value)


def _is_json_rpc(members: PlainMembers) -> bool:
    is_version_1 = members.keys() == {"id", "result", "error"}
    return "jsonrpc" in members or is_version_1


def _is_real_error(value: Any) -> bool:
    """Return False for what APIs put in `error` or `errcode` on success, such as null, "000", "ok" or `{"code": 0}`."""
    if not value:
        return False
    if isinstance(value, dict):
        return any(value.values()) and str(value.get("code")) not in _SUCCESS_WORDS
    text = str(value).lower()
    is_all_zeros = not text.strip("0")
    return text not in _SUCCESS_WORDS and not is_all_zeros


def _has_data(envelope: Envelope) -> bool:
    """Return whether it has an object or a list that is not empty, apart from errors and messages."""
    for name, value in envelope.items():
        if isinstance(value, dict | list) and value and name not in _ERRORS and name not in _MESSAGES:
            return True
    return False


def _message_in(members: PlainMembers) -> str:
    """Return the error's text, which may be inside the member `error` or the first of `errors`."""
    for name in _MESSAGES + _ERRORS:
        value = members.get(name)
        if isinstance(value, list) and value:
            value = value[0]
        if isinstance(value, dict):
            inner = {_plain_name(key): text for key, text in value.items() if isinstance(text, str)}
            value = _message_in(inner)
        if isinstance(value, str) and 0 < len(value) <= _LONGEST_MESSAGE:
            return well_formed(value)
    return ""


def _described(name: str, value: Any) -> str:
    """Return a member as `success: false`. A long value is left out: cutting it could show a part of a secret."""
    written = msgspec.json.encode(value).decode()
    return f"{name}: {written}" if len(written) <= _LONGEST_MESSAGE else name


def _is_notice(envelope: Envelope) -> bool:
    if not 2 <= len(envelope) <= _MAX_NOTICE_MEMBERS or _has_data(envelope):
        return False
    return any(isinstance(value, str) and _is_prose(value) for value in envelope.values())


def _is_prose(text: str) -> bool:
    return len(text) <= _LONGEST_MESSAGE and (" " in text or not text.isascii())


class ApiSuccessCodes:
    """Learns one API's own code for success, such as `"ret": 1`. A notice with another code reports a failure."""

    def __init__(self, replies: Iterable[tuple[str, Envelope]]) -> None:
        """`replies` are successful responses of one host, each with its endpoint.

        A member is a success code if the replies with data give it only one value, at several endpoints.
        """
        endpoints_by_name = defaultdict(set)
        values_by_name = defaultdict(set)
        for endpoint, envelope in replies:
            if not _has_data(envelope):
                continue
            for name, value in envelope.items():
                if _is_code(value):
                    endpoints_by_name[name].add(endpoint)
                    values_by_name[name].add(value)
        self._success_codes = {}
        for name, values in values_by_name.items():
            if len(values) == 1 and len(endpoints_by_name[name]) >= _MIN_ENDPOINTS_WITH_CODE:
                self._success_codes[name] = values.pop()

    @property
    def is_known(self) -> bool:
        return bool(self._success_codes)

    def error_in(self, notice: Envelope) -> str:
        """Return the failure that the notice reports, or an empty string."""
        if not any(_is_failure_code(notice.get(name), success) for name, success in self._success_codes.items()):
            return ""
        texts = [text for text in notice.values() if isinstance(text, str) and _is_prose(text)]
        if not texts:
            return ""
        return _message_in(_with_plain_names(notice)) or texts[0]


def by_kind_of_data(replies: Iterable[Envelope]) -> Iterator[tuple[str, Envelope]]:
    """Yield one endpoint's replies with data, each with a label for its kind, such as `kind 0`.

    Two replies are of different kinds, and seem to answer different operations, if each has a key that the other lacks.
    """
    kinds: list[set[str]] = []
    for envelope in filter(_has_data, replies):
        keys = key_paths(envelope, _DEPTH_OF_KIND)
        kind = next((known for known in kinds if known <= keys or keys <= known), None)
        if kind is None:
            kind = keys
            kinds.append(kind)
        yield f"kind {kinds.index(kind)}", envelope


class ResultInWords:
    """Learns whether an API answers `"result": "success"`, and so puts the reason for a failure in that member."""

    def __init__(self, replies: Iterable[Envelope]) -> None:
        """`replies` are responses of one host with a successful status.

        Several must say success in `result`, and none that has data may say anything else there.
        """
        successes = []
        has_other_use = False
        for envelope in replies:
            if envelope.get("result") in ("success", "ok", "OK"):
                successes.append(envelope)
            elif "result" in envelope and _has_data(envelope):  # there, the member holds data or a remark
                has_other_use = True
                break
        self.is_known = len(successes) >= _MIN_REPLIES_WITH_RESULT and not has_other_use
        self._data_names = {name for reply in successes for name, value in reply.items() if _has_data({name: value})}
        """The members that hold the data of a success."""

    def error_in(self, notice: Envelope) -> str:
        """Return the notice's result if that is prose and a member for data is empty. Else an empty string."""
        result = notice.get("result")
        has_empty_data = any(name in notice and not notice[name] for name in self._data_names)
        if self.is_known and has_empty_data and isinstance(result, str) and _is_prose(result):
            return well_formed(result)
        return ""


def _is_failure_code(code: Any, success: int | str) -> bool:
    """Return whether `code` means a failure in a member that has the value `success` in all replies with data."""
    # A word that is always the same, such as `"type": "list"`, is a code only if it says that all is well.
    is_word = isinstance(success, str) and not success.isdecimal()
    if is_word and str(success).lower() not in _SUCCESS_WORDS:
        return False
    if type(code) is not type(success) or not _is_code(code):
        return False
    return code != success and not _is_http_success(code)


def _is_code(value: Any) -> bool:
    return isinstance(value, int) or (isinstance(value, str) and 0 < len(value) <= _LONGEST_CODE and " " not in value)


def _is_http_error(code: Any) -> bool:
    text = str(code)
    return len(text) == 3 and text.isdecimal() and text.startswith(("4", "5"))


def _is_http_success(code: Any) -> bool:
    return str(code) in ("200", "201", "202", "204")
