"""A query reads its tables and nothing else, within limits of time and memory."""

import pytest

from capsift.packets import sql_sandbox
from tests.support.files import SESSION_HAR
from tests.support.leaky_capture import leaky_capture


@pytest.mark.tshark
@pytest.mark.parametrize(
    ("query", "refusal"),
    [
        ("FROM read_text('{file}')", "nothing else"),
        ("FROM glob('{folder}/*')", "nothing else"),
        ("COPY packets TO '{folder}/out.csv'", "one SELECT"),
        ("SELECT 1; SELECT 2", "one SELECT"),
        ("DROP VIEW packets", "one SELECT"),
        ("SET enable_external_access = true", "one SELECT"),
        ("LOAD httpfs", "one SELECT"),
        ("FROM details", "The tables are packets, connections, dns, tls, transactions and requests"),
        ("SELECT lenght FROM packets", "length"),
        ("SELEC", "syntax error"),
        ("", "one SELECT"),
    ],
)
@pytest.mark.one_wireshark
def test_only_a_select_over_the_tables_runs(shared, tmp_path_factory, tmp_path, query, refusal):
    error = shared.error("query_sql", leaky_capture(tmp_path_factory), query.format(file=SESSION_HAR, folder=tmp_path))
    assert error.startswith("InvalidParameter") and refusal in error
    assert not list(tmp_path.iterdir())


@pytest.mark.tshark
@pytest.mark.parametrize(
    ("limit", "value", "query"),
    [
        ("MAX_SECONDS", 0.3, "SELECT count(*) FROM range(1000000000000) WHERE hash(range) = 1"),
        ("MAX_MB", 200, "SELECT length(repeat('x', 600000000))"),
    ],
)
@pytest.mark.one_wireshark
def test_time_and_memory_are_bounded(shared, tmp_path_factory, monkeypatch, limit, value, query):
    with monkeypatch.context() as patch:
        patch.setattr(sql_sandbox, limit, value)
        assert shared.error("query_sql", leaky_capture(tmp_path_factory), query).startswith("LimitExceeded")
    assert shared.query_sql(leaky_capture(tmp_path_factory), "SELECT 1")["rows"] == [[1]]
