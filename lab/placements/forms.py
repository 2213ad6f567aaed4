"""A captured form declares the field, whose name says nothing. No two placements share a field's name."""

from .kit import CODE, HOST, LETTERS, PASSWORD, SCRIPT, WORDS, Form, Multipart, Placement, get, page, post


def declared(name, secret, control, field, body=Form, **more):
    """A page with the control, and its submission. Neither the path nor the other field suggests a login."""
    form = f'<form method="post" action="/step/2"><input name="topic" value="«quarterly»">{control}</form>'
    submission = post("/step/2", body({"topic": "quarterly", field: "§", "view": "«compact»"}))
    return Placement(f"form: {name}", secret, page("/step/1", form), submission, **more)


PLACEMENTS = [
    declared("one letter", PASSWORD, '<input type="password" name="k">', "k"),
    declared("letters only", LETTERS, '<input name="f7" type="password">', "f7"),
    declared("several words", WORDS, '<input name="entry" type="password">', "entry"),
    declared("no quotes", PASSWORD, "<input type=password name=fld2>", "fld2"),
    declared("capitals", PASSWORD, "<INPUT TYPE='PASSWORD' NAME='T2' SIZE=20>", "T2"),
    declared("over several lines", PASSWORD, '<input\n  class="«wide»"\n  name="q9"\n  type="password"\n/>', "q9"),
    declared("Web Forms", PASSWORD, '<input name="ctl00$Main$txt2" type="password" id="txt2">', "ctl00$Main$txt2"),
    declared("JSF", PASSWORD, '<input type="password" name="j_idt12:j_idt19">', "j_idt12:j_idt19"),
    declared("brackets", LETTERS, '<input type="password" name="item_meta[14]">', "item_meta[14]"),
    declared("multipart", PASSWORD, '<input type="password" name="input_5">', "input_5", Multipart),
    declared("sent as JSON", PASSWORD, '<input type="password" name="box2">', "box2", dict),
    declared("only an id", PASSWORD, '<input type="password" id="second">', "second", dict),
    declared("current-password", PASSWORD, '<input type="text" autocomplete="current-password" name="cur">', "cur"),
    declared("new-password", LETTERS, '<input autocomplete="section-a new-password" name="n1">', "n1"),
    declared("one-time-code", CODE, '<input inputmode="numeric" autocomplete="one-time-code" name="digits">', "digits"),
    declared("cc-number, mistyped", "4716 2290 5518 3071", '<input autocomplete="cc-number" name="nr">', "nr"),
    declared("cc-csc", "847", '<input autocomplete="billing cc-csc" name="back3">', "back3", beside="back3"),
    declared("four digits", "7391", '<input type="password" maxlength="4" name="z4">', "z4", beside="z4"),
    declared("label", PASSWORD, '<label for="a8">Password</label><input id="a8" name="a8" type="text">', "a8"),
    Placement(
        "form: sent by GET",
        "Hesuvado417",
        page("/open", '<form action="/view"><input name="doc"><input type="password" name="w"></form>'),
        get("/view?doc=«minutes»&w=§"),
    ),
    Placement(
        "form: no action",
        PASSWORD,
        page("/share/«holiday»", '<form method="post"><input type="password" name="guard"></form>'),
        post("/share/holiday", Form(guard="§", go="«Continue»")),
    ),
    Placement(
        "form: absolute action",
        LETTERS,
        page("/", f'<form method="post" action="https://{HOST}/cgi/x.cgi"><input type="password" name="v3"></form>'),
        post("/cgi/x.cgi", Form(v3="§", mode="«wireless»")),
    ),
    Placement(
        "form: control outside its form",
        PASSWORD,
        page("/a", '<form id="f" method="post" action="/b"></form><input form="f" type="password" name="outer">'),
        post("/b", Form(outer="§", tab="«general»")),
    ),
    Placement(
        "form: seen only after the submission",
        PASSWORD,
        post("/gate", Form(room="«lobby»", g2="§")),
        page("/gate", '<form method="post"><input name="room"><input type="password" name="g2"></form>'),
    ),
    Placement(
        "form: fragment in JSON",
        PASSWORD,
        get("/dialog", {"html": '<form action="/apply" method="post"><input type="password" name="d5"></form>'}),
        post("/apply", Form(d5="§", scope="«workspace»")),
    ),
    Placement(
        "form: template in a script",
        PASSWORD,
        get("/«dialog.js»", """el.innerHTML='<form action="/go"><input type="password" name="tp4"></form>';""", SCRIPT),
        post("/go", Form(tp4="§", theme="«midnight»")),
    ),
    Placement(
        "form: filled in by the server",
        LETTERS,
        page("/mail", '<input name="srv" value="«smtp.mail.test»"><input value="§" name="s2" type="password">'),
    ),
]
