"""The settings that decide what a store holds."""

from capsift.settings import Settings

_STORE_SETTINGS = (
    "sensitive_headers",
    "sensitive_fields",
    "redact_sensitive_headers",
    "include_control_traffic",
    "control_host",
    "max_body_mb",
    "max_capture_mb",
    "max_entries",
)


def store_variant(settings: Settings) -> list[object]:
    """Return the values of these settings. If they change, a store must be built again."""
    return [getattr(settings, name) for name in _STORE_SETTINGS]
