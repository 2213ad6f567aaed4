import capsift
from capsift.store import lookups
from tests.support.files import entry, write_har


def test_a_password_is_noticed_after_binary_data(tmp_path):
    har = write_har(tmp_path, entry(send=b"GIF89a\0\xff name=PassWord"), entry(send=b"GIF89a\0\xff"))
    with capsift.open(har) as capture:
        assert lookups.mentioning_passwords(capture.source.store) == {0}
