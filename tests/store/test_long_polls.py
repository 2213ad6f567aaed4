import capsift
from capsift.store.long_polls import long_poll_indexes
from tests.support.files import entry, write_har


def test_a_polling_word_counts_only_at_the_start_of_a_word(tmp_path):
    paths = ["getUpdates", "longpolling", "v1/events", "apollo", "exchanges"]
    har = write_har(tmp_path, *(entry(f"https://app.test/{path}", status=204, ms=5000) for path in paths))
    with capsift.open(har) as capture:
        assert long_poll_indexes(capture.exchanges()) == {0, 1, 2}
