from tests.support.files import entry, write_har
from tests.support.sample_files import NOISE, SAMPLES, png


def test_http_downloads_uploads_and_what_hides_in_them(capsift, tmp_path):
    upload = (
        b'--b\r\nContent-Disposition: form-data; name="f"; filename="me.gif"\r\n\r\n'
        + SAMPLES["gif"]
        + b"\r\n--b--\r\n"
    )
    har = write_har(
        tmp_path,
        entry("https://app.test/cat.jpg", reply=SAMPLES["exe"], reply_type="image/jpeg"),
        entry(
            "https://app.test/get",
            reply=png() + SAMPLES["zip"],
            reply_headers={"Content-Disposition": "attachment; filename=\"?.png\"; filename*=UTF-8''%E8%8C%B6.png"},
        ),
        entry("https://app.test/up", send=upload, send_type="multipart/form-data; boundary=b"),
        entry("https://app.test/api", send={"no": "file"}),
        entry(
            "https://app.test/part.bin", reply=NOISE, status=206, reply_headers={"Content-Range": "bytes 0-3999/9000"}
        ),
    )
    listed = capsift.extract_files(har)["files"]
    assert [(each["name"], each["type"], each["index"]) for each in listed] == [
        ("cat.jpg", "application/x-msdownload", 0),
        ("茶.png", "image/png", 1),
        (f"茶.png-at-{len(png())}.zip", "application/zip", 1),
        ("me.gif", "image/gif", 2),
        ("part.bin", "application/octet-stream", 4),
    ]
    assert (listed[0]["claimed_type"], listed[4]["incomplete"]) == ("image/jpeg", True)
