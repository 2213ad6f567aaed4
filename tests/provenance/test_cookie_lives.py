from tests.support.files import entry, write_har


def test_cookies_are_told_apart_by_domain_and_path_and_expire(capsift, tmp_path):
    path = write_har(
        tmp_path,
        entry(
            "https://a.test/",
            headers={"Cookie": "old=1"},
            reply_headers=[("Set-Cookie", "s=1; Max-Age=5"), ("Set-Cookie", "s=2; Path=/admin")],
        ),
        entry(
            "https://b.test/",
            reply_headers=[("Set-Cookie", "s=3; Secure; Partitioned"), ("Set-Cookie", "t=4; Domain=a.test")],
        ),
        entry("https://a.test/admin/x", headers={"Cookie": "s=2; s=1"}),
        entry("https://b.test/", reply_headers={"Set-Cookie": "s=; Expires=Thu, 01 Jan 1970 00:00:00 GMT"}, at=60),
    )
    lives = {
        (c["name"], c["domain"], c["path"]): ([e["event"] for e in c["events"]], c["sent_in"])
        for c in capsift.cookie_map(path)["cookies"]
    }
    assert lives == {
        ("old", "a.test", "/"): (["client"], [0]),
        ("s", "a.test", "/"): (["set", "expire"], [2]),
        ("s", "a.test", "/admin"): (["set"], [2]),
        ("s", "b.test", "/"): (["set", "delete"], []),
        ("t", "a.test", "/"): (["reject"], []),
    }


def test_two_sites_that_are_sent_the_same_cookie_each_have_their_own(capsift, tmp_path):
    visits = [entry(f"https://{host}/", headers={"Cookie": "lang=en"}) for host in ("a.test", "b.test")]
    cookies = capsift.cookie_map(write_har(tmp_path, *visits))["cookies"]
    assert [cookie["domain"] for cookie in cookies] == ["a.test", "b.test"]
