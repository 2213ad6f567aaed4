"""What a file in `protocols` provides: tshark's fields, and a function that turns a frame's values into messages."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from typing import NamedTuple

from capsift.packets.tshark import field_catalogue
from capsift.registry import Registry
from capsift.settings import Settings


@dataclass(frozen=True)
class Frame:
    """One packet as a protocol's reader sees it. A field has a value for each time that it occurs in the packet."""

    number: int
    time: float
    from_client: bool
    values: Mapping[str, list[str]]
    settings: Settings
    session: dict[str, str]
    """What a reader keeps between the frames of one connection, such as its prepared statements."""

    def all(self, field: str) -> list[str]:
        return self.values.get(field, [])

    def first(self, field: str) -> str:
        """Return the field's first value, or an empty string."""
        return next(iter(self.all(field)), "")

    def last(self, field: str) -> str:
        """Return the field's last value, or an empty string."""
        return next(reversed(self.all(field)), "")

    def numbers(self, field: str) -> list[int]:
        return [int(value, 0) for value in self.all(field)]

    def name_of(self, field: str, number: int) -> str:
        """Return Wireshark's name for a number of this field, or else the number."""
        return field_catalogue.value_names(self.settings, field).get(number, str(number))


class Request(NamedTuple):
    operation: str
    statement: str = ""
    """What was asked, without its literals."""
    key: object = None
    """A value that the answer repeats, such as a message id. None if answers come in the order of their requests."""
    may_block: bool = False
    """Whether it is meant to wait for an event, so that a late answer is no fault."""
    full_statement: str = ""
    """The statement with its literals."""


class Answer(NamedTuple):
    error: str = ""
    """Empty for success, and for a refusal that is a normal part of the protocol."""
    key: object = None
    """The `key` of the request that it answers."""


@dataclass(frozen=True)
class Protocol:
    layer: str
    """Its name in Wireshark's protocol stacks."""
    fields: tuple[str, ...]
    read: Callable[[Frame], Iterable[Request | Answer]]
    plain_port: int | None = None
    """A TCP port at which Wireshark expects TLS, although the protocol is often spoken there without it."""


TRANSACTION_PROTOCOLS: Registry[Protocol] = Registry("transaction reader", "capsift.packets.transactions.protocols")
