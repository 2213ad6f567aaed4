"""A small capture for the tests of every view."""

from tests.support.wire import CLIENT, SERVER, Wire, request, response

PAGE = b"<p>" + b"filler " * 300 + b"needle in two" + b" more" * 100


def write_scene(folder):
    """Frames 1 to 3 open stream 0, 4 and 5 are UDP, and stream 1 has a request in frame 9."""
    wire = Wire()
    wire.tcp(9000)
    wire.udp(7777, (CLIENT, b"ping"), (SERVER, b"pong \x1b[2J\x89PNG"))
    whole = response(PAGE, headers={"Content-Type": "text/html"})
    cut = whole.index(b"needle") + 3
    wire.tcp().client(request("/page")).server(whole[:cut], whole[cut:]).close()
    wire.tcp(9001).client(b"first").client(b"never seen", lost=True).client(b"third")
    wire.tcp(443).client(b"\x17\x03\x03\x00\x04\xde\xad\xbe\xef")
    return wire.write(folder / "views.pcap")
