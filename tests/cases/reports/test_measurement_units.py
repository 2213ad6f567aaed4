import pytest

from capsift.cases.reports.measurement_units import label_of, with_unit


@pytest.mark.parametrize(
    ("name", "value", "label", "text"),
    [
        ("wait_s", 4.004, "wait", "4.0 s"),
        ("rtt_s", 0.081, "round trip", "81 ms"),
        ("p95_ms", 999.7, "p95", "1.0 s"),
        ("period_s", 300, "period", "5 min"),
        ("sent_bytes", 1_500_000, "sent", "1.5 MB"),
        ("percent_of_bytes", 12.5, "percent of bytes", "12.5%"),
        ("share", 0.079, "share", "7.9%"),
        ("lost", 1, "lost", "1 packet"),
        ("sent", 41, "sent", "41"),
        ("port", 5432, "port", "5432"),
        ("response_bytes", None, "response", ""),
    ],
)
def test_a_number_has_the_unit_that_its_name_tells(name, value, label, text):
    assert (label_of(name), with_unit(name, value)) == (label, text)
