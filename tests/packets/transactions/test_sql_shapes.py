import pytest

from capsift.packets.transactions.sql_shapes import sql_request


@pytest.mark.parametrize(
    ("sql", "shape"),
    [
        ("SELECT a1 FROM t2 WHERE x = 1.5e3 AND y = $1", "SELECT a1 FROM t2 WHERE x = ? AND y = $1"),
        ("select 'it''s', E'a\\'b', 0xFF", "select ?, …"),
        ('select "order 66" /* by ann */ from t -- note', 'select "order 66" from t'),
        ("do $body$ secret $$ $body$", "do ?"),
        ("do $q1$ secret $q1$", "do ?"),
        ("alter user ann password 'cut off he", "alter user ann password ?"),
        (r"-- name: GetUser\r\nselect a\r\nfrom t where pin in (\r\n\t4711)", "select a from t where pin in ( ?)"),
        (r"select a -- trim '\n'\nfrom t where pw = 'secret'", "select a"),
    ],
)
def test_a_shape_has_no_literal_and_no_comment(sql, shape):
    assert sql_request(sql).statement == shape


@pytest.mark.parametrize("values", [r"'it\'s', 'secret'", r'"a\"", "secret"', r"'C:\\', 'secret'", r"'C:\', 'secret'"])
def test_no_literal_shows_whether_or_not_a_backslash_escapes_a_quote(values):
    shape = sql_request(f"insert into t values ({values})", is_mysql=True).statement
    assert shape in ("insert into t values (? …", "insert into t values (?, …)")


def test_a_hash_begins_a_comment_only_in_mysql():
    request = sql_request("# the user's row\nselect `order#` from t where pw = 'secret'", is_mysql=True)
    assert (request.operation, request.statement) == ("SELECT", "select `order#` from t where pw = ?")
    assert sql_request("select a from #temporary").statement == "select a from #temporary"


def test_a_long_statement_is_cut_between_words():
    assert sql_request("select " + "column, " * 100).statement.endswith("column, …")
