"""Every tool, on every kind of source, keeps a secret to itself wherever it lies, and garbles none of its own words."""

import base64
import json
import re
from dataclasses import dataclass, field
from pathlib import Path

import pytest

from capsift.content.decoder_input import Content
from capsift.content.searchable_text import readable_form
from capsift.formats import capture_files
from capsift.formats.read_context import ReadContext
from capsift.redaction.redactor import PLACEHOLDER
from capsift.settings import Settings
from capsift.tools import all_tools
from tests.support import encrypted, planted
from tests.support.client import Capsift
from tests.support.planted import FAILED, FORM_POST, LOGIN, OWN_WORDS, PASSWORD, PIN, REPLAYABLE, SEALED, WEBSOCKET
from tests.support.proxies import eventually, mitmdump
from tests.support.wire import dumped_bytes

# These take no capture. The proxy's tools are called in the live session, and the recorder beside the packets.
PROXY_TOOLS = set(
    "proxy_status set_recording set_throttling set_tool write_interception_rules clear_session quit_proxy".split()
)
RECORDING_TOOLS = {"capture_packets"}


@dataclass
class Transcript:
    """Calls tools, and keeps all that they show and write."""

    capsift: Capsift
    folder: Path
    tools: set = field(default_factory=set)
    replies: dict = field(default_factory=dict)
    """The JSON of each reply, by its call."""
    files: dict = field(default_factory=dict)
    """The text of each file that is meant to be shared, by its name."""

    def call(self, tool, /, *positional, **arguments):
        text = self._keep(self.capsift.text, tool, positional, arguments)
        return json.loads(text)["data"]

    def refused(self, tool, /, *positional, **arguments):
        """For a tool that does not apply to the source, or an argument that is wrong."""
        reply = json.loads(self._keep(self.capsift.any_text, tool, positional, arguments))
        assert not reply["success"] and reply["error"]["error_type"] != "InternalError", reply

    def list_interfaces(self):
        """This records nothing. It is the one call that may fail, since not every user is allowed to run dumpcap."""
        self._keep(self.capsift.any_text, "capture_packets", (), {})

    def write(self, name, tool, /, *positional, **arguments):
        self.call(tool, *positional, path=self.folder / name, **arguments)
        self.files[name] = (self.folder / name).read_text(encoding="utf-8")

    def _keep(self, run, tool, positional, arguments):
        self.tools.add(tool)
        text = run(tool, *positional, **arguments)
        self.replies[f"{len(self.replies)}: {tool} {positional[1:]} {arguments}"] = text
        return text


def read_requests(transcript, capture):
    call = transcript.call
    call("list_requests", capture, sort="index")
    for index in (*planted.PLANTED_REQUESTS, *planted.DECODED_REQUESTS):
        call("get_request", capture, index)
    assert call("get_request", capture, SEALED)["decrypted"].count(",") == 2
    for index in (planted.ANSWER, planted.ANSWER_LIST):
        call("get_request", capture, index, json_path="$[*]")
    call("search_traffic", capture, '(?s)(data: |candidates": ).*', "regex")
    for part in ("query", "cookies", "response_body"):
        call("get_request", capture, FAILED, part)
    call("get_request", capture, LOGIN, "response_body", json_path="$..*")
    call("get_request", capture, FAILED, "request_body", offset=5, max_body_bytes=30)
    call("get_websocket_messages", capture, WEBSOCKET)
    for mode, query in [("text", "Tart4"), ("words", "wrong"), ("regex", r"\w+42x|482\d+"), ("header", "cookie")]:
        assert call("search_traffic", capture, query, mode)["total"]
    for group_by in ("endpoint", "path", "host", "method"):
        call("list_endpoints", capture, group_by)
    for by in ("host", "status", "type", "method", "protocol", "endpoint", "time", "sequence"):
        call("get_session_stats", capture, by, "http")
    call("query_sql", capture, "SELECT * FROM requests")
    call("query_sql", capture, "SELECT reverse(reverse(url)) AS a, hex(url) AS b FROM requests")
    transcript.refused("get_request", capture, LOGIN, json_path=f"$[{PASSWORD}")


def follow_values(transcript, capture):
    call = transcript.call
    handle = call("trace_value", capture, PASSWORD)["value"]
    call("trace_value", capture, str(PIN))
    call("trace_value", capture, "Hq72Lm90Xc4v")
    call("trace_value", capture, header=f"x-{PASSWORD}")
    call("decode_value", handle, "rot13")
    call("cookie_map", capture)
    call("token_map", capture, all_tokens=True)
    for index in (FORM_POST, FAILED, SEALED):
        call("trace_request", capture, index)
        call("generate_script", capture, index, "curl")
        transcript.write(f"script-{index}.py", "generate_script", capture, index)
    call("generate_script", capture, planted.PACKED, "curl")
    call("replay_request", capture, REPLAYABLE, confirm=True, header_overrides={"X-Again": handle})
    transcript.refused("replay_request", capture, FAILED)  # not confirmed, so nothing is sent


def check_and_export(transcript, capture):
    call = transcript.call
    assert call("diagnose", capture)["findings"]
    call("detect_threats", capture)
    call("diff_captures", capture, index=FORM_POST, other_index=FAILED)
    call("diff_captures", capture, other=planted.write_har(transcript.folder, planted.entry(), name="other.har"))
    assert call("extract_credentials", capture)["credentials"]
    saved = call("extract_files", capture, directory=transcript.folder / "files", yara=True)
    assert saved["files"]
    for name in ("clean.har", "clean.chlsj", "clean.csv"):
        transcript.write(name, "export_session", capture, sanitize=True)
    transcript.files["clean.har, decoded"] = decoded_bodies(transcript.folder / "clean.har")
    transcript.write("openapi.json", "export_session", capture)


def decoded_bodies(har):
    """Return all bodies and messages of a HAR, as they are and decoded."""
    texts = []
    for exchange in capture_files.read(har, ReadContext(Settings())):
        contents = [Content.of(message) for _, message in exchange.sides()]
        for content in contents + [Content(message.data) for message in exchange.messages]:
            texts += [content.data, readable_form(content) or b""]
    return b"\n".join(texts).decode("latin-1")


def investigate(transcript, capture):
    call = transcript.call
    for playbook in ("triage", "login_failure"):
        call("investigate", capture, playbook, "planted")
    call("update_case", "planted", finding=f"It sent {PASSWORD}", indexes=[FAILED], indicators=["other.test"])
    transcript.refused("update_case", "planted", finding="A bad host", indexes=[FAILED], indicators=[planted.HOST])
    call("update_case", "planted", conclusion=f"The PIN is {PIN}")
    call("investigate", case="planted", show="F1")
    call("investigate", case="planted", show="S2")
    call("investigate")
    call("generate_report", "planted")
    for format in ("markdown", "html", "json", "csv", "stix", "suricata", "snort", "sigma", "yara"):
        transcript.write(f"report.{format}", "generate_report", "planted", format)


def read_packets(transcript, capture):
    call = transcript.call
    call("list_packets", capture, "dns || smtp || ftp || websocket || tls || http", limit=200)
    call("list_packets", capture, "dns || tls", ["dns.qry.name", "dns.txt", "x509sat.uTF8String", "tcp.payload"])
    call("list_packets", capture, search="Tart4")
    for display_filter in ("http.response.code == 500", "dns.txt", "tls.handshake.type == 11", "imf", "websocket"):
        frame = call("list_packets", capture, display_filter, limit=1)["rows"][0][0]
        call("get_packet", capture, frame, bytes=True)
    for protocol, stream in [
        ("tcp", FAILED),
        ("http", FAILED),
        ("http", SEALED),
        ("tcp", WEBSOCKET),
        ("udp", 0),
        ("tls", WEBSOCKET + 1),
    ]:
        call("follow_stream", capture, protocol, stream)
    read_decoded_packets(transcript, capture)
    call("follow_stream", capture, "tcp", WEBSOCKET + 1, format="hex")
    for protocol in ("dns", "tls", "http", "websocket", "smtp", "ftp", "tcp"):
        call("analyze_protocol", capture, protocol)
    for by in ("protocol", "conversation", "endpoint", "expert", "response_time", "sequence"):
        call("get_session_stats", capture, by)
    for table in ("dns", "tls", "connections", "transactions"):
        call("query_sql", capture, f"SELECT * FROM {table}")
    call("edit_capture", capture, "frames", transcript.folder / "cut.pcapng", frames="1-4")
    transcript.list_interfaces()


def read_decoded_packets(transcript, capture):
    call = transcript.call
    answers = f"tcp.stream >= {planted.ANSWER} && tcp.stream <= {planted.PACKED} && tcp.len > 0 && tcp.srcport == 80"
    columns = ["frame.number", "tcp.payload", "tcp.reassembled.data", "http.file_data", "json.value.string"]
    for row in call("list_packets", capture, answers, columns)["rows"][:4]:
        call("get_packet", capture, row[0], bytes=True)
    for protocol in ("tcp", "http"):
        call("follow_stream", capture, protocol, planted.ANSWER)
    for stream in (planted.PACKED, planted.COMPRESSED, WEBSOCKET):
        call("follow_stream", capture, "tcp", stream, format="hex")


def refuse_packet_tools(transcript, capture):
    transcript.refused("list_packets", capture)
    transcript.refused("get_packet", capture, 1)
    transcript.refused("follow_stream", capture, "tcp", 0)
    transcript.refused("analyze_protocol", capture, "dns")
    transcript.refused("edit_capture", capture, "frames", transcript.folder / "cut.pcapng", frames="1")


def use_http_tools(transcript, capture):
    read_requests(transcript, capture)
    follow_values(transcript, capture)
    check_and_export(transcript, capture)
    transcript.call("list_captures")


def put_away(transcript, capture):
    transcript.call("close_capture", capture)
    transcript.call("reset_store", confirm=True)


def on_a_har(folder, own_address):
    transcript = Transcript(Capsift(db_path=str(folder / "store")), folder)
    transcript.call("open_capture", planted.as_har(folder, own_address), "planted", decrypt=planted.RULES)
    use_http_tools(transcript, "planted")
    for index in (WEBSOCKET + 1, WEBSOCKET + 2):
        transcript.call("get_request", "planted", index)
    investigate(transcript, "planted")
    refuse_packet_tools(transcript, "planted")
    put_away(transcript, "planted")
    assert transcript.tools == set(all_tools()) - PROXY_TOOLS - RECORDING_TOOLS
    return transcript


def on_packets(folder, own_address):
    transcript = Transcript(Capsift(db_path=str(folder / "store")), folder)
    capture, keylog = planted.as_packets(folder, own_address)
    transcript.call("open_capture", capture, "planted", keylog, decrypt=planted.RULES)
    read_packets(transcript, "planted")
    use_http_tools(transcript, "planted")
    investigate(transcript, "planted")
    put_away(transcript, "planted")
    assert transcript.tools == set(all_tools()) - PROXY_TOOLS
    return transcript


def on_live(folder, own_address):
    capsift = Capsift(db_path=str(folder / "store"), proxy="mitmproxy", proxy_port=0, mitmdump_path=mitmdump())
    transcript = Transcript(capsift, folder)
    call = transcript.call
    status = call("set_recording", True)
    try:
        planted.through_proxy(status["address"], own_address)
        eventually(lambda: capsift.list_requests("live", status="101", refresh=True)["total"])
        eventually(lambda: capsift.get_websocket_messages("live", WEBSOCKET)["total"] == 2)
        call("open_capture", "live", decrypt=planted.RULES)
        assert call("get_request", "live", planted.ANSWER)["first_token_ms"] > 0
        call("list_requests", "live", only_new=True)
        use_http_tools(transcript, "live")
        refuse_packet_tools(transcript, "live")
        # A case needs a file.
        transcript.refused("investigate", "live", "triage", "planted")
        transcript.refused("update_case", "planted", note="none")
        transcript.refused("generate_report", "planted")
        call("write_interception_rules", block_list=["ads.test"])
        call("set_tool", "block_list", True, confirm=True)
        call("set_throttling", False)
        call("proxy_status")
        call("clear_session", confirm=True)
    finally:
        call("quit_proxy", confirm=True)
    put_away(transcript, "live")
    assert transcript.tools == set(all_tools()) - RECORDING_TOOLS
    return transcript


@pytest.fixture(scope="module")
def transcripts():
    return {}


@pytest.fixture(params=[on_a_har, pytest.param(on_packets, marks=pytest.mark.tshark), on_live])
def transcript(request, transcripts, tmp_path):
    """Is made once for each kind of source, within the private home of the first test that needs it."""
    if request.param not in transcripts:
        with planted.own_site() as own_address:
            transcripts[request.param] = request.param(tmp_path, own_address)
    return transcripts[request.param]


def forms_of(secret):
    """The secret as it is, in hex, and in base64 at each of the three alignments."""
    data = secret.encode()
    forms = [secret, data.hex()]
    for skipped in range(3):
        forms.append(base64.b64encode(data[skipped : skipped + 6]).decode())
    return forms


def leaks_in(text):
    """Case and punctuation are ignored, since a name in a script or a host in a URL gives a secret away too."""
    dumped = dumped_bytes(re.sub(r'\\n|","|\["', "\n", text)).decode("latin-1")
    leaks = []
    # The pieces of a streamed answer, the PIN as a binary integer, and the start of what is compressed.
    # The digits need their closing quote, plain or escaped, since a random stand-in may start with them.
    pieces = ['"mTar', "t42x and", '"9173"', '"9173\\', b"mTar".hex(), PIN.to_bytes(4).hex(), "1f8b0800"]
    leaks += [piece for piece in pieces if piece in f"{text}\n{dumped}\n{dumped.encode('latin-1').hex()}"]
    for form in forms_of(PASSWORD) + forms_of(str(PIN)) + forms_of(planted.SEALED_PASSWORD) + forms_of(encrypted.KEY):
        pattern = r"[\W_]?".join(map(re.escape, form))
        for match in re.finditer(pattern, f"{text}\n{dumped}", re.IGNORECASE):
            leaks.append(match.string[max(match.start() - 40, 0) : match.end() + 20])
    return leaks


def test_there_are_forty_tools():
    assert len(all_tools()) == 40
    assert set(all_tools()) > PROXY_TOOLS | RECORDING_TOOLS


def test_a_leak_would_be_noticed():
    hex_dump = json.dumps(["0000  50 6c 75 6d 54 61  PlumTa", "0010  72 74 34 32 78  rt42x"], separators=(",", ":"))
    encoded = base64.b64encode(f"a {PASSWORD}".encode()).decode()
    for text in ("INPUT_PLUM_TART42X", f"[{PIN}]", PASSWORD.encode().hex(":"), encoded, hex_dump):
        assert leaks_in(text), text


def test_no_reply_and_no_file_shows_the_secret(transcript):
    shown = transcript.replies | transcript.files
    assert [(where, leaks_in(text)[:3]) for where, text in shown.items() if leaks_in(text)] == []


# The keys whose values may be one of the passwords.
PASSWORD_KEYS = ("secret", "token")


def garbled_words(value, ids, key=""):
    """Yield each key and each single word in which a password took the place of capsift's own word or number.

    Sentences are left out: they mix captured text with capsift's, and are masked as a whole.
    """
    if isinstance(value, dict):
        if value.get("where") == "form:password":
            return  # a traced login's own password
        for name, item in value.items():
            yield from garbled_words(name, ids, "a key")
            yield from garbled_words(item, ids, name)
    elif isinstance(value, list):
        for item in value:
            yield from garbled_words(item, ids, key)
    elif isinstance(value, str) and key not in PASSWORD_KEYS and ids.intersection(PLACEHOLDER.findall(value)):
        word = PLACEHOLDER.sub("*", value)
        if key in ("a key", "columns") or re.fullmatch(r"[\w*]+", word):
            yield f"{key}: {word}"


def test_a_password_that_is_one_of_capsifts_own_words_garbles_none_of_them(transcript):
    (listing,) = [text for call, text in transcript.replies.items() if "extract_credentials" in call]
    logins = [login for login in json.loads(listing)["data"]["credentials"] if "/other-login" in login.get("url", "")]
    ids = {PLACEHOLDER.fullmatch(login["secret"])[1] for login in logins}
    assert len(ids) == len(OWN_WORDS)

    garbled = {call: set(garbled_words(json.loads(text), ids)) for call, text in transcript.replies.items()}
    assert [(call, words) for call, words in garbled.items() if words] == []
    for name, text in transcript.files.items():
        if name.endswith(".py"):
            compile(text, name, "exec")
        elif name.endswith((".json", ".stix", ".har", ".chlsj")):
            assert list(garbled_words(json.loads(text), ids)) == [], name
