"""Logins whose form was not captured: the secret has an unknown name, or none."""

from .kit import (
    CODE,
    JSON,
    LETTERS,
    PASSWORD,
    PLAIN_PASSWORD,
    WORDS,
    XML,
    Base64,
    Form,
    Multipart,
    Placement,
    get,
    post,
)


def login(name, secret, *exchanges, **more):
    return Placement(f"login: {name}", secret, *exchanges, **more)


def json_rpc(path, method, params):
    return post(path, {"jsonrpc": "2.0", "id": 1, "method": method, "params": params}, {"id": 1, "result": True})


def xml_rpc(path, method, *arguments):
    params = "".join(f"<param><value><string>{argument}</string></value></param>" for argument in arguments)
    call = f'<?xml version="1.0"?><methodCall><methodName>{method}</methodName><params>{params}</params></methodCall>'
    return post(path, call, "<methodResponse><params/></methodResponse>", send_type=XML, reply_type=XML)


def earning(path, body, cookie):
    """A request that is answered with a session, which the next one uses."""
    granted = {"Set-Cookie": f"{cookie}; Path=/; HttpOnly", "Location": "/home"}
    return post(path, body, "Found", status=302, reply_headers=granted), get("/«home»", headers={"Cookie": cookie})


SOAP_LOGIN = """<s:Envelope xmlns:s="http://schemas.xmlsoap.org/soap/envelope/"><s:Body>
<n:login xmlns:n="urn:crm"><arg0>«gwen»</arg0><arg1>§</arg1></n:login></s:Body></s:Envelope>"""
GRAPHQL_LOGIN = "mutation SignIn($a:String!,$b:String!){signIn(who:$a,proof:$b){id}}"
SERVER_ACTION = {"Next-Action": "40c1", "Accept": "text/x-component"}

PLACEMENTS = [
    login("u and p", PASSWORD, post("/login", Form(u="«marta»", p="§", next="«/reports/weekly»"))),
    login("JSON, unknown name", PASSWORD, post("/api/signin", {"email": "«ola@mail.test»", "magic": "§"})),
    login("letters only", LETTERS, post("/users/sign_in", Form(username="«pieter»", word="§", commit="«Enter»"))),
    login("several words", WORDS, post("/auth/login", {"user": "«quinn»", "sentence": "§", "locale": "«en-GB»"})),
    login("digits", CODE, post("/portal/logon.do", Form(account="«member17»", nr2="§"))),
    login("nested", PASSWORD, post("/v2/sessions", {"account": {"login": "«rosa»", "proof": "§"}, "app": "«kiosk»"})),
    login("multipart", PASSWORD, post("/login.php", Multipart(user="«sven»", x2="§", lang="«svenska»"))),
    login("query", PLAIN_PASSWORD, get("/cgi-bin/login.cgi?user=«tariq»&pp=§&skin=«classic»")),
    login("action in the query", PASSWORD, post("/index.php?action=login", Form(name="«ursula»", kw="§"))),
    login("action in the body", PASSWORD, post("/ajax.php", Form(do="login", user="«viktor»", sesame="§"))),
    login("rejected", PASSWORD, post("/authenticate", {"user": "«wanda»", "c2": "§"}, {"e": "«denied»"}, status=401)),
    login("PUT", PASSWORD, post("/api/session", {"username": "«xavier»", "verifier2": "§"}, method="PUT")),
    login("German path", PASSWORD, post("/anmelden", Form(benutzer="«yvonne»", feld2="§"))),
    login("numbered fields", PASSWORD, post("/login", Form(field1="«zoe@mail.test»", field2="§"))),
    login("earns a cookie", PASSWORD, *earning("/enter", Form(user="«abel»", y="§"), "sid=h7Kq2mXw9Lp4Tz8Rb3")),
    login("earns PHPSESSID", LETTERS, *earning("/", Form(email="«bo@mail.test»", m="§"), "PHPSESSID=r4u8k2v6n1c9s5j3")),
    login(
        "earns a bearer token",
        PASSWORD,
        post("/api/start", {"username": "«carla»", "factor": "§"}, {"access_token": "Vt5nQ8xLw2Ke7Hd4Ms9y"}),
        get("/api/«projects»", headers={"Authorization": "Bearer Vt5nQ8xLw2Ke7Hd4Ms9y"}),
    ),
    login("JSON-RPC", PASSWORD, json_rpc("/rpc", "«user.login»", ["«dmitri»", "§"])),
    login("JSON-RPC, letters", LETTERS, json_rpc("/api", "«authenticate»", ["«elena»", "§"])),
    login("JSON-RPC, only a password", PASSWORD, json_rpc("/json", "«auth.login»", ["§"])),
    login("JSON-RPC, named", PASSWORD, json_rpc("/jsonrpc", "«Session.Login»", {"user": "«farid»", "s": "§"})),
    login(
        "JSON-RPC, service and arguments",
        PASSWORD,
        json_rpc("/jsonrpc", "call", {"service": "«common»", "method": "login", "args": ["erp", "greta", "§"]}),
    ),
    login(
        "JSON-RPC, batch",
        PASSWORD,
        post("/rpc", [{"id": 1, "method": "«version»", "params": []}, {"method": "login", "params": ["«hugo»", "§"]}]),
    ),
    login("XML-RPC", PASSWORD, xml_rpc("/RPC2", "«auth.login»", "«ingrid»", "§")),
    login("XML-RPC, database first", LETTERS, xml_rpc("/xmlrpc/2/common", "«authenticate»", "books", "jonas", "§")),
    login("XML-RPC, blog", PASSWORD, xml_rpc("/xmlrpc.php", "«wp.getUsersBlogs»", "«karim»", "§")),
    login("SOAP arguments", PASSWORD, post("/ws/crm", SOAP_LOGIN, send_type=XML)),
    login("server action", PASSWORD, post("/«signin»", '["«lena@mail.test»","§"]', headers=SERVER_ACTION)),
    login(
        "server action with form data",
        PASSWORD,
        post("/login", Multipart({"1_email": "«mo@mail.test»", "1_pw2": "§", "0": '["$K1"]'}), headers=SERVER_ACTION),
    ),
    login("array", LETTERS, post("/api/login", '["«nadia»","§"]', send_type=JSON)),
    login("GraphQL", PASSWORD, post("/graphql", {"query": GRAPHQL_LOGIN, "variables": {"a": "«omar»", "b": "§"}})),
    login("tRPC", PASSWORD, post("/trpc/«auth.login»?batch=1", {"0": {"json": {"email": "pia@mail.test", "h": "§"}}})),
    login("SOAP-less XML", PASSWORD, post("/api/login", "<r><user>«rolf»</user><w2>§</w2></r>", send_type=XML)),
    login("Basic", PASSWORD, get("/«status»", headers={"Authorization": Base64("sara:§", "Basic ")})),
    login("base64 pair in JSON", PASSWORD, post("/login", {"data": Base64("tomas:§"), "client": "«tablet»"})),
    login("second step", CODE, post("/login/2fa", Form(code="§", trust="«browser»"))),
    login("verification by SMS", CODE, post("/api/otp/verify", {"channel": "«sms»", "code": "§"})),
    login(
        "WebSocket call",
        PASSWORD,
        get("/«websocket»", "", status=101, messages=['{"msg":"method","method":"login","params":["«uma»","§"]}']),
    ),
    login(
        "echoed in an error",
        LETTERS,
        post("/login", Form(user="«vera»", typed="§"), {"error": "«No match» for vera with §"}, status=403),
    ),
]
