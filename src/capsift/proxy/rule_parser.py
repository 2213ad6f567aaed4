"""Parses interception rules as callers write them. Each error names the field at fault."""

import os
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, TypedDict, TypeVar

from msgspec.structs import replace

from capsift import paths
from capsift.settings import Settings

from .input_validation import invalid, non_null_fields, to_struct
from .location_parser import has_wildcard, parse_location
from .mock_parser import parse_mock
from .rewrite_parser import parse_rewrite_set
from .rules import Location, MapLocal, MapRemote, Mock, Recording, Rules

T = TypeVar("T")

_DEFAULT_PORTS = {"http": "80", "https": "443", "ws": "80", "wss": "443"}


class RuleGroups(TypedDict, total=False):
    """Rules as JSON values, under the names of the fields of `Rules`.

    An item of `mocks` that has a `capture` becomes one of `Rules.recordings` instead.
    """

    map_local: Sequence[Any] | None
    map_remote: Sequence[Any] | None
    rewrite_sets: Sequence[Any] | None
    block_list: Sequence[Any] | None
    ignore_hosts: Sequence[Any] | None
    mocks: Sequence[Any] | None
    passthrough_hosts: Sequence[Any] | None


def parse(groups: RuleGroups, settings: Settings, resolve: Callable[[str], str]) -> Rules:
    """Parse the caller's rules.

    `resolve` replaces the masked ids in a text by their secrets. Raises InvalidParameter for a malformed rule.
    """

    def parse_group(group: str, parse_item: Callable[[Any, str], T]) -> tuple[T, ...]:
        items: Any = groups.get(group) or []
        if isinstance(items, str | dict):
            items = [items]
        return tuple(parse_item(item, f"{group}[{number}]") for number, item in enumerate(items))

    mocks_and_recordings = parse_group("mocks", partial(parse_mock, resolve=resolve))
    return Rules(
        map_local=parse_group("map_local", partial(_parse_map_local, settings=settings)),
        map_remote=parse_group("map_remote", _parse_map_remote),
        rewrite_sets=parse_group("rewrite_sets", partial(parse_rewrite_set, settings=settings, resolve=resolve)),
        block_list=parse_group("block_list", parse_location),
        ignore_hosts=parse_group("ignore_hosts", parse_location),
        mocks=tuple(rule for rule in mocks_and_recordings if isinstance(rule, Mock)),
        recordings=tuple(rule for rule in mocks_and_recordings if isinstance(rule, Recording)),
        passthrough_hosts=parse_group("passthrough_hosts", _parse_passthrough_host),
    )


def _parse_passthrough_host(item: Any, where: str) -> Location:
    location = parse_location(item, where)
    if location.path not in ("", "/", "/*") or location.query or not location.host:
        raise invalid(where, "must be a host, perhaps with a port. The proxy sees no path in TLS that it leaves alone")
    return Location(host=location.host, port=location.port)


def _parse_map_local(item: Any, where: str, settings: Settings) -> MapLocal:
    fields = non_null_fields(item, where)
    fields["from"] = parse_location(fields.get("from"), f"{where}.from")
    if isinstance(fields.get("local_path"), os.PathLike):
        fields["local_path"] = os.fspath(fields["local_path"])
    rule = to_struct(fields, MapLocal, where)
    if not rule.local_path.strip():
        raise invalid(f"{where}.local_path", "is empty. Name a file or a folder")
    return replace(rule, local_path=str(paths.allowed(settings, rule.local_path)))


def _parse_map_remote(item: Any, where: str) -> MapRemote:
    fields = non_null_fields(item, where)
    fields["from"] = parse_location(fields.get("from"), f"{where}.from")
    target = parse_location(fields.get("to"), f"{where}.to")
    if has_wildcard(target.protocol + target.host + target.port):
        raise invalid(f"{where}.to", "must name one server, without wildcards. A part that is left out stays as it was")
    if isinstance(fields["to"], str) and not target.port:
        # A URL implies its port, while a blank port would keep the request's.
        target = replace(target, port=_DEFAULT_PORTS.get(target.protocol, ""))
    fields["to"] = target
    return to_struct(fields, MapRemote, where)
