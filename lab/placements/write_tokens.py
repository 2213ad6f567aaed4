"""Tokens that the server hands out and a write must send back. They are too short to be hidden for their looks."""

from .kit import KEY, SCRIPT, TOKEN, Form, Multipart, Placement, get, page, post


def hidden_input(field, secret=TOKEN, body=Form):
    inputs = f'<input type="hidden" name="{field}" value="§"><input type="hidden" name="section" value="«drafts»">'
    return Placement(
        f"write token: hidden input {field}",
        secret,
        page("/notes/new", f'<form method="post" action="/notes">{inputs}<input name="title"></form>'),
        post("/notes", body({field: "§", "section": "drafts", "title": "«Groceries»"})),
    )


def sent_back(name, secret, issue, write):
    return Placement(f"write token: {name}", secret, issue, write)


PLACEMENTS = [
    hidden_input("_wpnonce"),
    hidden_input("nonce"),
    hidden_input("sesskey"),
    hidden_input("form_key", KEY),
    hidden_input("formhash"),
    hidden_input("sectok", KEY),
    hidden_input("fkey", KEY, Multipart),
    hidden_input("_zq", KEY),
    hidden_input("authenticity_token", KEY),
    sent_back(
        "meta tag to header",
        KEY,
        get("/board", '<html><head><meta name="page-guard" content="§"></head></html>', "text/html"),
        post("/board/cards", {"title": "«Paint the fence»"}, headers={"X-Page-Guard": "§"}),
    ),
    sent_back(
        "script to header",
        TOKEN,
        page("/admin", '<script>var apiSettings = {"root":"«/wp-json/»","nonce":"§"};</script>'),
        post("/wp-json/wp/v2/posts", {"status": "«publish»"}, headers={"X-WP-Nonce": "§"}),
    ),
    sent_back(
        "script to form",
        TOKEN,
        get("/settings.js", 'var ajax = {url: "«/admin-ajax.php»", security: "§"};', SCRIPT),
        post("/admin-ajax.php", Form(action="«save_widget»", security="§")),
    ),
    sent_back(
        "crumb",
        KEY,
        get("/crumbIssuer/api/json", {"crumb": "§", "crumbRequestField": "«Build-Crumb»"}),
        post("/job/«nightly»/build", Form(delay="0sec"), headers={"Build-Crumb": "§"}),
    ),
    sent_back(
        "header to header",
        KEY,
        get("/odata/Orders", {"rows": []}, reply_headers={"X-Form-Digest": "§"}),
        post("/odata/Orders", {"item": "«Stapler»"}, method="PUT", headers={"X-Form-Digest": "§"}),
    ),
    sent_back(
        "link that deletes",
        TOKEN,
        page("/posts", '<a href="/post.php?action=trash&amp;post=17&amp;_wpnonce=§">«Trash»</a>'),
        get("/post.php?action=«trash»&post=17&_wpnonce=§"),
    ),
    sent_back(
        "data attribute",
        KEY,
        page("/files", '<div id="app" data-requesttoken="§" data-view="«gallery»"></div>'),
        post("/files/«old.txt»", "", method="DELETE", headers={"requesttoken": "§"}),
    ),
    Placement(
        "write token: it is the field's name",
        "c7e1a94b02df5836",
        page("/edit", '<form method="post" action="/save"><input type="hidden" name="§" value="1"></form>'),
        post("/save", Form({"task": "«article.apply»", "§": "1"})),
    ),
]
