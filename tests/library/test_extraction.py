import pytest

import capsift
from capsift.errors import InvalidParameter
from tests.support.files import entry, write_har
from tests.support.sample_files import SAMPLES


def test_credentials_are_unmasked_grouped_and_then_known_to_the_redactor(tmp_path):
    # With this setting the token is no secret by its place, so only the extraction brings it to light.
    call = entry(headers={"Authorization": "Bearer lemon43"})
    settings = capsift.Settings(db_path=str(tmp_path / "store"), redact_sensitive_headers=False)
    with capsift.open(write_har(tmp_path, call, call), settings=settings) as capture:
        assert capture.redact("lemon43") == "lemon43"
        (credential,) = capture.extract_credentials()
        assert (credential.login.kind, credential.login.secret, credential.count) == ("bearer", "lemon43", 2)
        assert capture.redact("lemon43").startswith("<REDACTED")


def test_files_are_filtered_saved_and_scanned(tmp_path):
    path = write_har(
        tmp_path,
        entry("https://app.test/a.png", reply=SAMPLES["png"]),
        entry("https://app.test/b.exe", reply=SAMPLES["exe"]),
    )
    with capsift.open(path) as capture:
        (picture,) = capture.extract_files(tmp_path / "out", mime="image").files
        scanned = capture.extract_files(yara=True)
        with pytest.raises(InvalidParameter, match="source must be one of"):
            capture.extract_files(source="smtp")
    assert (picture.path.read_bytes(), picture.yara_matches) == (SAMPLES["png"], None)
    assert [(found.file.name, found.yara_matches) for found in scanned.files] == [
        ("b.exe", ["windows_executable"]),
        ("a.png", []),
    ]
