"""Choosing requests by their summary."""

import re
from typing import Any, Literal

import msgspec
import re2

from capsift.errors import InvalidParameter

from .reader import ExchangeStore

Order = Literal["priority", "index", "time", "newest", "slowest", "largest"]

_ORDER: dict[Order, str] = {
    "priority": "priority DESC, idx",
    "index": "idx",
    "time": "started IS NULL, started, idx",
    "newest": "started DESC, idx DESC",
    "slowest": "duration_ms DESC, idx",
    "largest": "response_bytes DESC, idx",
}


def compile_regex(pattern: str, *, literal: bool = False) -> Any:
    """A caller's pattern, over UTF-8 bytes. RE2 runs in linear time, whatever the pattern. A literal ignores case."""
    options = re2.Options()
    options.log_errors, options.never_capture = False, True
    options.literal, options.case_sensitive = literal, not literal
    try:
        return re2.compile(pattern.encode(), options)
    except re2.error as error:
        reason = error.args[0].decode(errors="replace") if isinstance(error.args[0], bytes) else error.args[0]
        raise InvalidParameter(
            f"The regex is not valid: {reason[:200]}. Use RE2 syntax, which has no look-around or back-references."
        ) from None


class RequestFilter(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    host: str = ""
    method: str = ""
    status: str = ""
    mime: str = ""
    resource_class: str = ""
    min_priority: int = 0
    path_regex: str = ""

    @classmethod
    def parse(cls, text: str) -> "RequestFilter":
        """From `name=value` words, such as `host=api.shop.test status=5xx`."""
        pairs = (word.replace("==", "=", 1).partition("=") for word in text.split() if word not in ("and", "&&"))
        try:
            return msgspec.convert({name: value.strip("'\"") for name, _, value in pairs}, cls, strict=False)
        except msgspec.ValidationError:
            names = ", ".join(cls.__struct_fields__)
            raise InvalidParameter(f"For requests, the filter is name=value words, with the names {names}.") from None

    def sql(self, store: ExchangeStore) -> tuple[str, list[Any]]:
        """A condition on the `exchanges` table, and its parameters."""
        host = self.host.lower().removeprefix("*.")
        conditions: list[tuple[Any, str, list[Any]]] = [
            (host, "(instr(host, ?) OR instr(lower(url), '://' || ? || '/'))", [host, host]),
            (self.method, "method = ?", [self.method.upper()]),
            (self.mime, "instr(mime, ?)", [self.mime.lower()]),
            (self.resource_class, "resource_class = ?", [self.resource_class]),
            (self.min_priority, "priority >= ?", [self.min_priority]),
            (self.path_regex, "path_matches(path, url)", []),
            (self.status != "", *_status_condition(self.status)),
        ]
        if self.path_regex:
            regex = compile_regex(self.path_regex)

            def path_matches(path: str, url: str) -> bool:
                query = url.partition("?")[2]
                return bool(regex.search(path.encode()) or (query and regex.search(f"{path}?{query}".encode())))

            store.db.create_function("path_matches", 2, path_matches)
        used = [(sql, parameters) for is_set, sql, parameters in conditions if is_set]
        return " AND ".join(sql for sql, _ in used) or "1", [value for _, parameters in used for value in parameters]


def _status_condition(status: str) -> tuple[str, list[Any]]:
    wanted = status.strip().lower()
    if wanted in ("", "0", "none"):
        return "status IS NULL", []
    if wanted in ("failed", "error", "errors"):
        return "failed", []
    if re.fullmatch(r"[1-9](?:xx)?", wanted):
        return "status / 100 = ?", [int(wanted[0])]
    if re.fullmatch(r"[0-9]{3}", wanted):
        return "status = ?", [int(wanted)]
    raise InvalidParameter("status must be a code such as 404, a class such as 4xx, `failed`, or `none` for no reply.")


def matching_indexes(store: ExchangeStore, wanted: RequestFilter, order: Order = "index") -> list[int]:
    condition, parameters = wanted.sql(store)
    return [
        idx
        for (idx,) in store.rows(f"SELECT idx FROM exchanges WHERE {condition} ORDER BY {_ORDER[order]}", parameters)
    ]


def summary(store: ExchangeStore, index: int, columns: str) -> list[Any]:
    return list(store.rows(f"SELECT {columns} FROM exchanges WHERE idx = ?", (index,))[0])
