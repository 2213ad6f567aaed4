"""The abbreviations of time zones that stand for only one offset. Others, such as CST and IST, are left out."""

_ZONES_BY_HOURS = {
    -10: "HST",
    -9: "AKST",
    -8: "AKDT PST",
    -7: "PDT MST",
    -6: "MDT",
    -5: "EST COT PET",
    -4: "EDT",
    -3: "BRT ART",
    0: "UTC GMT WET",
    1: "CET WEST BST WAT",
    2: "CEST EET SAST CAT",
    3: "EEST MSK TRT IDT EAT",
    5: "PKT",
    7: "ICT WIB",
    8: "HKT SGT MYT AWST",
    9: "JST KST",
    10: "AEST",
    11: "AEDT",
    12: "NZST",
    13: "NZDT",
}
HOUR_S = 3600


def offsets_by_zone() -> dict[str, int]:
    """Return each zone's offset from UTC, in seconds."""
    offsets = {}
    for hours, zones in _ZONES_BY_HOURS.items():
        for zone in zones.split():
            offsets[zone] = hours * HOUR_S
    return offsets
