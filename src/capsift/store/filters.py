"""Filters and sorts requests by host, method, status and the other columns of the `exchanges` table."""

import re
from functools import partial
from typing import Any, Literal, get_args

import msgspec

from capsift.errors import InvalidParameter
from capsift.wording import echoed

from .caller_regexes import compile_regex
from .reader import ExchangeStore
from .resource_classes import ResourceClass

Order = Literal["priority", "index", "time", "newest", "slowest", "largest"]

_ORDER: dict[Order, str] = {
    "priority": "priority DESC, idx",
    "index": "idx",
    "time": "started IS NULL, started, idx",
    "newest": "started DESC, idx DESC",
    "slowest": "duration_ms DESC, idx",
    "largest": "response_bytes DESC, idx",
}
_CONJUNCTIONS = ("and", "&&")


class RequestFilter(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    """The filters of list_requests. A request must pass all that are set."""

    host: str = ""
    method: str = ""
    status: str = ""
    mime: str = ""
    resource_class: str = ""
    min_priority: int = 0
    path_regex: str = ""

    @classmethod
    def parse(cls, text: str) -> "RequestFilter":
        """Read `name=value` words, such as `host=api.shop.test status=5xx`.

        Raises InvalidParameter for an unknown or repeated name, or a value of the wrong type.
        """
        values = {}
        for word in text.split():
            if word not in _CONJUNCTIONS:
                name, _, value = word.partition("=")
                value = value.removeprefix("=")  # `name==value` means the same
                if name in values:
                    raise InvalidParameter(f"The filter has {echoed(name)} twice. A name takes one value.")
                values[name] = value.strip("'\"")
        try:
            return msgspec.convert(values, cls, strict=False)
        except msgspec.ValidationError:
            names = ", ".join(cls.__struct_fields__)
            raise InvalidParameter(f"For requests, the filter is name=value words, with the names {names}.") from None


class Condition:
    """A filter as SQL for the `exchanges` table of one store: `sql` follows WHERE, and `parameters` are its values."""

    def __init__(self, store: ExchangeStore, wanted: RequestFilter) -> None:
        self.sql = "1"  # true for every row
        self.parameters: list[Any] = []
        host = wanted.host.lower().removeprefix("*.")
        if host:
            self._add_host(host)
        if wanted.method:
            self._add("method = ?", wanted.method.upper())
        if wanted.mime:
            self._add("instr(mime, ?)", wanted.mime.lower())
        if wanted.resource_class:
            if wanted.resource_class not in get_args(ResourceClass):
                raise InvalidParameter(f"resource_class must be one of {', '.join(get_args(ResourceClass))}.")
            self._add("resource_class = ?", wanted.resource_class)
        if wanted.min_priority:
            self._add("priority >= ?", wanted.min_priority)
        if wanted.status != "":
            self._add_status(wanted.status.strip().lower())
        if wanted.path_regex:
            path_matches = partial(_path_matches, compile_regex(wanted.path_regex))
            store._db.create_function("path_matches", 2, path_matches)
            self._add("path_matches(path, url)")

    def _add(self, sql: str, *parameters: object) -> None:
        self.sql += f" AND {sql}"
        self.parameters += parameters

    def _add_host(self, host: str) -> None:
        # A host that is given with its port is sought at the URL's first slash, since a query may hold other URLs.
        url_after_scheme = "lower(substr(url, instr(url, '/')))"
        self._add(f"(instr(host, ?) OR instr({url_after_scheme}, ?) = 1)", host, f"//{host}/")

    def _add_status(self, status: str) -> None:
        if status in ("", "0", "none"):
            self._add("status IS NULL")
        elif status in ("failed", "error", "errors"):
            self._add("failed")
        elif re.fullmatch(r"[1-9](?:xx)?", status):
            self._add("status / 100 = ?", int(status[0]))
        elif re.fullmatch(r"[0-9]{3}", status):
            self._add("status = ?", int(status))
        else:
            raise InvalidParameter(
                "status must be a code such as 404, a class such as 4xx, `failed`, or `none` for no reply."
            )


def _path_matches(regex: Any, path: str, url: str) -> bool:
    """Return whether the regex matches the path, without or with the query."""
    if regex.search(path.encode()):
        return True
    query = url.partition("?")[2]
    return bool(query and regex.search(f"{path}?{query}".encode()))


def matching_indexes(store: ExchangeStore, wanted: RequestFilter, order: Order = "index") -> list[int]:
    """Return the indexes of the requests that pass the filter.

    Raises InvalidParameter if the order, or the filter's status, class or regex, is not valid.
    """
    if order not in _ORDER:
        raise InvalidParameter(f"sort must be one of {', '.join(_ORDER)}.")
    condition = Condition(store, wanted)
    query = f"SELECT idx FROM exchanges WHERE {condition.sql} ORDER BY {_ORDER[order]}"
    return [index for (index,) in store._rows(query, condition.parameters)]
