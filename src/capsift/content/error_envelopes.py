"""The failures that APIs report in the body of a successful response.

An *envelope* is the JSON object around a reply's data, such as `{"code": 0, "msg": "ok", "data": […]}`. A *notice* is
an envelope with a text and no data.
"""

import re
from functools import lru_cache
from typing import Any, NamedTuple

import msgspec

from .json_numbers import write_json
from .text import to_bytes, to_text, well_formed

LONGEST_ERROR_REPLY = 2000
"""In bytes. A longer reply carries data, and parsing every one would slow the opening of a capture."""

_LONGEST_MESSAGE = 300
_MAX_NOTICE_MEMBERS = 7

# These are *plain* names: in lower case, without `_`.
_SUCCESS_FLAGS = ("success", "ok", "succeeded", "issuccess", "successful")
_STATUSES = ("status", "result", "stat", "code", "statuscode")
_ERROR_CODES = ("errcode", "errorcode", "errno")
_ERRORS = ("error", "errors")
_MESSAGES = ("errordescription", "errormessage", "errormsg", "errmsg", "message", "msg", "info", "detail", "reason")
_KNOWN_NAMES = frozenset(_SUCCESS_FLAGS + _STATUSES + _ERROR_CODES + _ERRORS)
_FAILURE_WORDS = ("error", "err", "fail", "failed", "failure")
SUCCESS_WORDS = ("0", "200", "ok", "success", "none", "null", "false", "no error")
# An inner object that is a message and not data, as in `"detail":{"reason":…}`.
_OBJECT_AS_MESSAGE = re.compile(rb'(?:message|msg|info|detail|reason)": ?\[?\{')
# The group is the fault's message, if it has a short one: `Denied` in `<fault>…<string>Denied</string>`.
_XML_RPC_FAULT = re.compile(rb"<methodResponse>\s*<fault>(?:.*?<string>([^<]{1,300})<)?", re.DOTALL)

Envelope = dict[str, Any]
PlainMembers = dict[str, Any]
"""An envelope's members under their plain names: `errormsg` for `errorMsg` and `error_msg`."""


class Reading(NamedTuple):
    """What one body shows by itself."""

    error: str = ""
    """The failure that it reports in a common way, such as `"success": false`."""
    is_notice: bool = False
    """Whether it is a notice, which may prove a failure by the API's own codes. See `api_failure_conventions`."""


_NOTHING = Reading()
_decode = msgspec.json.Decoder().decode


def read(body: bytes) -> Reading:
    """Look for a failure in the body of a successful response, without comparing it with other responses."""
    if len(body) > LONGEST_ERROR_REPLY:
        return _NOTHING
    if not body.lstrip().startswith(b"{"):
        return Reading(_xml_rpc_fault(body)) if b"<fault>" in body else _NOTHING
    if _plainly_carries_data(body):
        return _NOTHING
    envelope = parse(body)
    error = _common_error(envelope)
    if error:
        return Reading(error)
    return Reading(is_notice=True) if _is_notice(envelope) else _NOTHING


def _plainly_carries_data(body: bytes) -> bool:
    """Return whether the body has an inner object and no sign of a failure, so that it needs no parsing."""
    has_inner_object = body.count(b'{"') > 1
    if not has_inner_object:
        return False
    lower_case = body.lower()
    may_name_error = b"error" in lower_case
    may_have_false_flag = b"false" in lower_case  # as in `"success": false`
    return not (may_name_error or may_have_false_flag or _OBJECT_AS_MESSAGE.search(lower_case))


def read_parsed(reply: Any) -> Reading:
    """Judge a reply that another format has carried, such as the result of a call in MessagePack."""
    if not isinstance(reply, dict):
        return _NOTHING
    return read(to_bytes(write_json(reply)))


def event_error(event_name: str, data: Any, *, is_answer: bool = False) -> str:
    """Return the failure that an event of a stream reports, or an empty string.

    `is_answer` says that the stream is a language model's answer. In any other stream, an event that has an `error`
    member may be mere data, such as a line of a log. There, `error` must be the only member, or `type` must be "error".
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
    if not any(map(_is_known_name, envelope)):
        return ""
    members = _with_plain_names(envelope)
    if any(members.get(name) is True for name in _SUCCESS_FLAGS):
        return ""
    for name, value in envelope.items():
        if _is_known_name(name) and _reports_failure(_plain_name(name), value, members):
            return _message_in(members) or _described(name, value)
    return ""


def _reports_failure(name: str, value: Any, members: PlainMembers) -> bool:
    """Return whether one well-known member, among all the `members` of its envelope, says that the call failed.

    A success flag and JSON-RPC's `error` count in any envelope. Other statuses and errors do not count in a record,
    an object that is itself the fetched data: `{"id": 7, "status": "failed"}` describes a job, and not the call.
    """
    if name in _SUCCESS_FLAGS:
        return value is False
    if name == "error" and _is_json_rpc(members):
        return bool(value)
    if _is_record(members):
        return False
    if name in _STATUSES:
        return _is_failure_status(value, members)
    is_count = name == "errors" and type(value) is int
    return not is_count and _is_real_error(value)


def _is_record(members: PlainMembers) -> bool:
    """Return whether the object is itself the data that was fetched with success, such as a job that has failed."""
    return "id" in members or len(members) > _MAX_NOTICE_MEMBERS or has_data(members)


def _is_failure_status(status: Any, members: PlainMembers) -> bool:
    if _is_http_error(status):
        return bool(_message_in(members))  # without a message, the number may mean anything
    return str(status).lower() in _FAILURE_WORDS


def _is_json_rpc(members: PlainMembers) -> bool:
    is_version_1 = members.keys() == {"id", "result", "error"}
    return "jsonrpc" in members or is_version_1


def _is_real_error(value: Any) -> bool:
    """Return False for what APIs put in `error` or `errcode` on success, such as null, "000", "ok" or `{"code": 0}`."""
    if not value:
        return False
    if isinstance(value, dict):
        code = value.get("code")
        has_success_code = code not in (None, "") and _means_success(code)
        return any(value.values()) and not has_success_code
    return not _means_success(value)


def _means_success(code: Any) -> bool:
    text = str(code).lower()
    is_all_zeros = not text.strip("0")
    return text in SUCCESS_WORDS or is_all_zeros


def has_data(envelope: Envelope) -> bool:
    """Return whether the envelope has an object or a list that is not empty, apart from errors and messages."""
    for name, value in envelope.items():
        if isinstance(value, dict | list) and value and _plain_name(name) not in _ERRORS + _MESSAGES:
            return True
    return False


def _message_in(members: PlainMembers) -> str:
    """Return the error's text, which may be inside the member `error` or the first of `errors`."""
    for name in _MESSAGES + _ERRORS:
        message = _as_message(members.get(name))
        if message:
            return message
    return ""


def _as_message(value: Any) -> str:
    """Return the text in one member: `gone` for `"gone"`, `{"message": "gone"}`, or a list that starts with either."""
    if isinstance(value, list) and value:
        value = value[0]
    if isinstance(value, dict):
        return _message_in({_plain_name(key): text for key, text in value.items() if isinstance(text, str)})
    if isinstance(value, str) and len(value) <= _LONGEST_MESSAGE:
        return well_formed(value)
    return ""


def _described(name: str, value: Any) -> str:
    """Return a member as `success: false`. A long value is left out: cutting it could show a part of a secret."""
    written = msgspec.json.encode(value).decode()
    return f"{name}: {written}" if len(written) <= _LONGEST_MESSAGE else name


def _is_notice(envelope: Envelope) -> bool:
    if not 2 <= len(envelope) <= _MAX_NOTICE_MEMBERS or has_data(envelope):
        return False
    return any(isinstance(value, str) and is_prose(value) for value in envelope.values())


def is_prose(text: str) -> bool:
    """Return whether the text could be a message for people, as opposed to a code or an id."""
    return len(text) <= _LONGEST_MESSAGE and (" " in text or not text.isascii())


def _is_http_error(code: Any) -> bool:
    text = str(code)
    return len(text) == 3 and text.isdecimal() and text.startswith(("4", "5"))
