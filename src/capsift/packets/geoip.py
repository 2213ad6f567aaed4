"""Places and networks of addresses, from the operator's own MaxMind files. Nothing is looked up online."""

from contextlib import ExitStack, suppress
from pathlib import Path
from typing import Any

from capsift.errors import ConfigurationError, DependencyMissing
from capsift.settings import Settings

from .index.query_runner import QueryPage

_COLUMNS = {
    "country": ("country", "iso_code"),
    "city": ("city", "names", "en"),
    "asn": ("autonomous_system_number",),
    "network": ("autonomous_system_organization",),
}


def located(settings: Settings, answer: QueryPage) -> QueryPage:
    """With more columns, about the address in the first one. Country, city and ASN files may be given together."""
    try:
        import maxminddb
    except ImportError:
        raise DependencyMissing("--geoip-db needs an extra. Install it with: pip install 'capsift[geoip]'") from None
    with ExitStack() as stack:
        readers = []
        for name in settings.geoip_db:
            try:
                readers.append(stack.enter_context(maxminddb.open_database(Path(name).expanduser())))
            except (OSError, ValueError, maxminddb.InvalidDatabaseError):
                raise ConfigurationError(f"The setting geoip_db names {name}, which is no MaxMind database.") from None
        rows = []
        for row in answer.rows:
            record: dict[str, Any] = {}
            for reader in readers:
                with suppress(ValueError, maxminddb.InvalidDatabaseError):  # such as IPv6, in a file for IPv4
                    record.update(found if isinstance(found := reader.get(row[0]), dict) else {})
            rows.append([*row, *(_dig(record, path) for path in _COLUMNS.values())])
    return QueryPage([*answer.columns, *_COLUMNS], rows, answer.total)


def _dig(record: Any, path: tuple[str, ...]) -> Any:
    for key in path:
        record = record.get(key) if isinstance(record, dict) else None
    return record
