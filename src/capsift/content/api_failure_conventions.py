"""Learns from an API's successful responses how it reports a failure, such as by a code of its own.

An *envelope* is the JSON object around a reply's data. A *notice* is an envelope with a text and no data.
*Data* means a member that is a non-empty object or list, other than errors and messages.
"""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from typing import Any

from .error_envelopes import SUCCESS_WORDS, Envelope, has_data, is_prose, message_of
from .same_operation import key_paths
from .text import well_formed

_LONGEST_CODE = 30
_MIN_ENDPOINTS_WITH_CODE = 2
_MIN_REPLIES_WITH_RESULT = 2
_DEPTH_OF_KIND = 2


class ApiSuccessCodes:
    """Learns one API's own code for success, such as `"ret": 1`. A notice with another code reports a failure."""

    def __init__(self, replies: Iterable[tuple[str, Envelope]]) -> None:
        """`replies` are successful responses of one host, each with its endpoint.

        A member is a success code if the replies with data give it only one value, at several endpoints. For an API
        with one path for all its operations, the labels from `by_kind_of_data` stand in for the endpoints.
        """
        endpoints_by_name = defaultdict(set)
        values_by_name = defaultdict(set)
        for endpoint, name, code in _codes_beside_data(replies):
            endpoints_by_name[name].add(endpoint)
            values_by_name[name].add(code)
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
        texts = [text for text in notice.values() if isinstance(text, str) and is_prose(text)]
        if not texts:
            return ""
        return message_of(notice) or texts[0]


def _codes_beside_data(replies: Iterable[tuple[str, Envelope]]) -> Iterator[tuple[str, str, int | str]]:
    """Yield the endpoint, name and value of each member that could be a code, in the replies that have data."""
    for endpoint, envelope in replies:
        if has_data(envelope):
            yield from ((endpoint, name, value) for name, value in envelope.items() if _is_code(value))


def by_kind_of_data(replies: Iterable[Envelope]) -> Iterator[tuple[str, Envelope]]:
    """Yield one endpoint's replies with data, each with a label for its kind, such as `kind 0`.

    Two replies are of different kinds, and seem to answer different operations, if each has a key that the other lacks.
    """
    keys_of_kinds: list[set[str]] = []
    for envelope in filter(has_data, replies):
        keys = key_paths(envelope, _DEPTH_OF_KIND)
        for number, keys_of_kind in enumerate(keys_of_kinds):
            if keys_of_kind <= keys or keys <= keys_of_kind:
                yield f"kind {number}", envelope
                break
        else:  # the first of a new kind
            yield f"kind {len(keys_of_kinds)}", envelope
            keys_of_kinds.append(keys)


class ResultInWords:
    """Learns whether an API answers `"result": "success"`, and so puts the reason for a failure in that member."""

    def __init__(self, replies: Iterable[Envelope]) -> None:
        """`replies` are responses of one host with a successful status."""
        successes = _successes_in_words(replies)
        self.is_known = len(successes) >= _MIN_REPLIES_WITH_RESULT
        self._data_names = {name for reply in successes for name, value in reply.items() if has_data({name: value})}
        """The members that hold the data of a success."""

    def error_in(self, notice: Envelope) -> str:
        """Return the failure that the notice reports, or an empty string.

        It reports one if its `result` is prose, and a member that holds data in the successes is present but empty.
        """
        result = notice.get("result")
        has_empty_data = any(name in notice and not notice[name] for name in self._data_names)
        if self.is_known and has_empty_data and isinstance(result, str) and is_prose(result):
            return well_formed(result)
        return ""


def _successes_in_words(replies: Iterable[Envelope]) -> list[Envelope]:
    """Return the replies that say success in `result`, or none if a reply with data says anything else there."""
    successes = []
    for envelope in replies:
        if envelope.get("result") in ("success", "ok", "OK"):
            successes.append(envelope)
            continue
        if "result" in envelope and has_data(envelope):  # in this API, the member holds data or a remark
            return []
    return successes


def _is_failure_code(code: Any, success: int | str) -> bool:
    """Return whether `code` means a failure in a member that has the value `success` in all replies with data."""
    # A word that is always the same, such as `"type": "list"`, is a code only if it says that all is well.
    is_word = isinstance(success, str) and not success.isdecimal()
    if is_word and str(success).lower() not in SUCCESS_WORDS:
        return False
    if type(code) is not type(success) or not _is_code(code):
        return False
    return code != success and not _is_http_success(code)


def _is_code(value: Any) -> bool:
    return isinstance(value, int) or (isinstance(value, str) and 0 < len(value) <= _LONGEST_CODE and " " not in value)


def _is_http_success(code: Any) -> bool:
    return str(code) in ("200", "201", "202", "204")
