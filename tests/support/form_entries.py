"""HAR entries of a small site with a login and one other form."""

from tests.support.files import entry

SITE = "https://app.test"
FORM_TYPE = "application/x-www-form-urlencoded"
LOGIN = '<form method="post" action="/enter"><input name="who"><input type="password" name="word"></form>'
NOTE = '<form method="post" action="/notes"><input name="title"><textarea name="text"></textarea></form>'
HOME = '<a href="/a">a</a><a href="/b">b</a><a href="/c">c</a>'
NEW_COOKIE = {"Set-Cookie": "state=7d2jP8yKlM1oQ4; Secure; HttpOnly"}


def page(path, html, **details):
    return entry(SITE + path, reply=html, reply_type="text/html", **details)


def attempt(html="", **details):
    return page("/enter", html, send="who=ada&word=Lemon-43-tree", send_type=FORM_TYPE, **details)


def redirected(location):
    return attempt(status=302, reply_headers={"Location": location, **NEW_COOKIE})


def note(html="", **details):
    return page("/notes", html, send="title=a&text=b", send_type=FORM_TYPE, **details)
