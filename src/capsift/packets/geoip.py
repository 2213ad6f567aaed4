"""Places and networks of addresses, from the operator's own MaxMind files. Nothing is looked up online."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any

from capsift.errors import ConfigurationError, DependencyMissing
from capsift.settings import Settings

from .index.query_runner import ResultSet

if TYPE_CHECKING:
    from maxminddb import Reader

# Each added column, and the keys that lead to its value in a MaxMind record.
_COLUMNS = {
    "country": ("country", "iso_code"),
    "city": ("city", "names", "en"),
    "asn": ("autonomous_system_number",),
    "network": ("autonomous_system_organization",),
}


def with_locations(settings: Settings, endpoints: ResultSet) -> ResultSet:
    """Return the endpoints with location columns added. The first column of each row must be an IP address.

    Fetching rows raises DependencyMissing without the `geoip` extra, and ConfigurationError for an unreadable MaxMind
    file.
    """

    def fetch(offset: int, limit: int) -> list[list[Any]]:
        rows = []
        with _open_readers(settings) as readers:
            for row in endpoints.fetch(offset, limit):
                record = _look_up(readers, address=row[0])
                location = [_value_at(record, keys) for keys in _COLUMNS.values()]
                rows.append(list(row) + location)
        return rows

    return ResultSet([*endpoints.columns, *_COLUMNS], endpoints.total, fetch)


@contextmanager
def _open_readers(settings: Settings) -> Iterator[list["Reader"]]:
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
        yield readers


def _look_up(readers: list["Reader"], address: str) -> dict[str, Any]:
    """Return the records that the files have for the address, merged."""
    from maxminddb import InvalidDatabaseError

    merged: dict[str, Any] = {}
    for reader in readers:
        try:
            record = reader.get(address)
        except (ValueError, InvalidDatabaseError):  # such as an IPv6 address, in a file for IPv4
            continue
        if isinstance(record, dict):
            merged.update(record)
    return merged


def _value_at(record: Any, keys: tuple[str, ...]) -> Any:
    for key in keys:
        if not isinstance(record, dict):
            return None
        record = record.get(key)
    return record
