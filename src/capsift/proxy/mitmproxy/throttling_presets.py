"""The network links that the embedded proxy can imitate."""

from typing import NamedTuple


class NetworkProfile(NamedTuple):
    """The speed of a link. The addon reads it as a JSON array, so the order of the fields is fixed."""

    down_kbps: float
    up_kbps: float
    round_trip_ms: float


DEFAULT_PRESET = "3G"
# The names are those of Charles' presets. The figures are our own.
PRESETS = {
    "56 kbps Modem": NetworkProfile(56, 33.6, 250),
    "256 kbps ISDN/DSL": NetworkProfile(256, 64, 80),
    "512 kbps ISDN/DSL": NetworkProfile(512, 128, 70),
    "2 Mbps ADSL": NetworkProfile(2000, 256, 50),
    "8 Mbps ADSL2": NetworkProfile(8000, 1000, 40),
    "16 Mbps ADSL2+": NetworkProfile(16_000, 1000, 30),
    "32 Mbps VDSL": NetworkProfile(32_000, 8000, 20),
    "32 Mbps Fibre": NetworkProfile(32_000, 16_000, 10),
    "100 Mbps Fibre": NetworkProfile(100_000, 50_000, 5),
    "3G": NetworkProfile(1600, 768, 300),
    "4G": NetworkProfile(12_000, 4000, 70),
}
