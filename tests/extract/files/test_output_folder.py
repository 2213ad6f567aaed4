import json
from contextlib import suppress
from pathlib import Path

from hypothesis import given
from hypothesis import strategies as st

from capsift.extract.files.file_names import safe_name
from tests.support.files import entry, write_har


def test_a_name_neither_leaves_the_folder_nor_replaces_a_file(capsift, tmp_path):
    names = [
        "../../escape.txt",
        "..\\\\..\\\\escape.txt",
        "/etc/taken.txt",
        "taken.txt",
        "link.txt",
        ".bashrc",
        "CON.txt",
        "..",
    ]
    har = write_har(
        tmp_path,
        *(
            entry(reply=f"body {n}", reply_headers={"Content-Disposition": f'attachment; filename="{name}"'})
            for n, name in enumerate(names)
        ),
    )
    (out := tmp_path / "a" / "out").mkdir(parents=True)
    (out / "taken.txt").write_text("mine")
    with suppress(OSError):  # Windows wants a privilege for it
        (out / "link.txt").symlink_to(tmp_path / "outside.txt")
    paths = [Path(each["path"]) for each in capsift.extract_files(har, directory=out)["files"]]
    assert [(path.parent, path.read_text()) for path in paths] == [(out, f"body {n}") for n in range(len(names))]
    assert ((out / "taken.txt").read_text(), (tmp_path / "outside.txt").exists()) == ("mine", False)
    assert [Path(each["path"]) for each in capsift.extract_files(har, directory=out)["files"]] == paths
    confined = capsift.with_settings(allowed_dirs=(str(tmp_path),))
    assert confined.error("extract_files", har, directory=tmp_path / ".." / "elsewhere").startswith("PermissionDenied")


@given(st.text())
def test_any_name_becomes_one_plain_part(name):
    safe = safe_name(name)
    assert Path(safe).name == safe and safe[0] not in ".-" and len(safe.encode()) < 200


def test_a_secret_in_a_name_does_not_reach_the_path(capsift, tmp_path):
    har = write_har(tmp_path, entry("https://app.test/s3cr3t-ticket.txt?token=s3cr3t-ticket", reply="words"))
    (file,) = capsift.extract_files(har, directory=tmp_path / "out")["files"]
    assert "s3cr3t" not in json.dumps(file)
    assert Path(file["path"]).read_text() == "words"
