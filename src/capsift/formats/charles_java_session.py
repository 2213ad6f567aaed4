"""Finds Charles' transactions in a Java object stream, which is parsed as data and never run."""

import logging
from io import BytesIO
from typing import Any, NamedTuple

from capsift import progress

_SESSION_CLASS = "com.xk72.charles.model.Session"
_TRANSACTION_CLASS = "com.xk72.charles.model.Transaction"


class JavaSession(NamedTuple):
    transactions: list[dict[str, Any]]
    """The fields of each transaction, oldest first."""
    is_whole: bool
    """Whether the stream was read to its end, and is a session."""


def parse(data: bytes) -> JavaSession:
    """Parse a serialised Java session. Damage does not raise: what was read before it is kept."""
    source = BytesIO(data)  # the parser seeks backwards, so it needs the whole stream at hand
    collector = _new_collector(source)
    was_read_to_end = _run_parser(source, collector)
    transactions = [fields for fields in map(fields_of, collector.transactions) if fields]
    transactions.sort(key=lambda fields: millis_of(fields.get("startTime")) or 0)
    # Any other stream is another program's, or that of a version of Charles that is not understood.
    is_session = bool(transactions) or _is_empty_session(collector.classes)
    return JavaSession(transactions, is_whole=was_read_to_end and is_session)


def _run_parser(source: BytesIO, collector: Any) -> bool:
    """Parse the stream into the collector, and return whether its end was reached."""
    from javaobj.v2.core import JavaStreamParser
    from javaobj.v2.transformers import DefaultObjectTransformer

    logging.getLogger("javaobj").setLevel(logging.CRITICAL)  # it logs the content that it fails on
    try:
        JavaStreamParser(source, [collector, DefaultObjectTransformer()]).run()
    except Exception:  # javaobj has no exception of its own, and damage can cause any
        return False
    return True


def _is_empty_session(class_names: set[str]) -> bool:
    """Return whether the stream holds a Charles session and, beside that, only objects of Java's own classes."""
    application_classes = {name for name in class_names if not name.startswith("java.")}
    return application_classes == {_SESSION_CLASS}


def _new_collector(source: BytesIO) -> Any:
    """Return a javaobj transformer that gathers the `transactions` and the names of all `classes` while parsing."""
    from javaobj.v2.api import ObjectTransformer
    from javaobj.v2.beans import JavaInstance

    class Transaction(JavaInstance):
        # The parser sets this to True on whatever a transformer makes, and then skips the fields. Keep it False.
        is_external_instance = property(lambda self: False, lambda self, value: None)

    class Collector(ObjectTransformer):
        def __init__(self) -> None:
            self.transactions: list[Transaction] = []
            self.classes: set[str] = set()

        def create_instance(self, class_desc: Any) -> Any:
            self.classes.add(class_desc.name)
            if class_desc.name != _TRANSACTION_CLASS:
                return None
            progress.checkpoint()
            transaction = Transaction()  # type: ignore[no-untyped-call]
            self.transactions.append(transaction)
            return transaction

        def load_array(self, reader: Any, type_code: Any, size: int) -> list[bytes] | None:
            is_byte_array = type_code == ord("B")
            if not is_byte_array:
                return None
            # As a list of numbers a body would take eight times the memory.
            return [source.read(size)]

    return Collector()


def fields_of(instance: Any) -> dict[str, Any]:
    """Return the fields of an object and of its base classes, with strings and boxed numbers unwrapped.

    Java's null gives an empty dict.
    """
    fields = {}
    for class_fields in getattr(instance, "field_data", {}).values():
        for field, value in class_fields.items():
            fields[field.name] = getattr(value, "value", value)
    return fields


def annotations_of(instance: Any) -> list[Any]:
    """Return what an object's own `writeObject` methods wrote after its fields."""
    annotations = []
    for class_annotations in getattr(instance, "annotations", {}).values():
        annotations += class_annotations
    return annotations


def millis_of(date: Any) -> int | None:
    """Return the milliseconds since the epoch of a `java.util.Date`."""
    blocks = annotations_of(date)
    if not blocks:
        return None
    data = getattr(blocks[0], "data", None)
    if not isinstance(data, bytes):
        return None
    return int.from_bytes(data)


def bytes_of(array: Any) -> bytes:
    """Return the content of a `byte[]`, which `load_array` has read as a list of one `bytes`. Null is empty."""
    if array and isinstance(array[0], bytes):
        return array[0]
    return b""
