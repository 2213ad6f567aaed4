"""Writes the files of Fiddler, Burp and Proxyman, and reads any capture through the library."""

import base64
import io
import json
import zipfile
from pathlib import Path

from capsift.formats import capture_files
from capsift.formats.read_context import ReadContext
from capsift.settings import Settings

BROWSER = Path(__file__).parents[1] / "data" / "browser"
OK = b"HTTP/1.1 200 OK\r\nContent-Length: 4\r\n\r\nfine"


def read(path, **settings):
    """Return the exchanges and the reader's notes."""
    context = ReadContext(Settings(**settings))
    return list(capture_files.read(path, context)), context.notes


def read_bytes(folder, data, **settings):
    (path := folder / "capture").write_bytes(data)
    return read(path, **settings)


def get(target="/", host="a.test"):
    return f"GET {target} HTTP/1.1\r\nHost: {host}\r\n\r\n".encode()


def zipped(members, compression=zipfile.ZIP_DEFLATED):
    packed = io.BytesIO()
    with zipfile.ZipFile(packed, "w", compression) as archive:
        for name, data in members.items():
            archive.writestr(name, data)
    return packed.getvalue()


def members_of(path):
    with zipfile.ZipFile(path) as archive:
        return {name: archive.read(name) for name in archive.namelist()}


def fiddler_session(number, request, response=OK, bits="0", timers=None, flags=None, frames=None):
    attributes = " ".join(f'{name}="{value}"' for name, value in (timers or {}).items())
    listed = "".join(f'<SessionFlag N="{name}" V="{value}" />' for name, value in (flags or {}).items())
    members = {
        f"raw/{number}_c.txt": request,
        f"raw/{number}_s.txt": response,
        f"raw/{number}_m.xml": f'\ufeff<?xml version="1.0" encoding="utf-8"?><Session BitFlags="{bits}">'
        f"<SessionTimers {attributes} /><SessionFlags>{listed}</SessionFlags></Session>",
    }
    if frames:
        members[f"raw/{number}_w.txt"] = frames
    return members


def fiddler_frame(sender, frame):
    head = f"\r\n{sender}-Length: {len(frame)}\r\nID: 1\r\nBitFlags: 0\r\nDoneRead: 2026-01-05T10:00:01.5000000+01:00"
    return head.encode() + b"\r\n\r\n" + frame


def burp_item(request, response=OK, encoded=True, time="Mon Jan 05 11:00:00 EET 2026", host="a.test", port=443):
    def stored(message):
        return base64.b64encode(message) if encoded else message.replace(b"]]>", b"]]]]><![CDATA[>")

    flag = b"true" if encoded else b"false"
    return (
        f"<item>\n<time>{time}</time>\n<url><![CDATA[https://{host}/listed]]></url>\n"
        f'<host ip="192.0.2.1">{host}</host><port>{port}</port><protocol>https</protocol>\n'.encode()
        + b'<request base64="%b"><![CDATA[%b]]></request>\n' % (flag, stored(request))
        + b"<responselength>%d</responselength>\n" % len(response)
        + b'<response base64="%b"><![CDATA[%b]]></response>\n' % (flag, stored(response))
        + b"<comment>a &amp; b</comment>\n</item>\n"
    )


def burp_xml(*items):
    return b'<?xml version="1.1"?>\n<items burpVersion="2025.6">\n' + b"".join(items) + b"</items>\n"


def proxyman_side(headers, body):
    entries = [{"key": {"name": name}, "value": value, "isEnabled": True} for name, value in headers.items()]
    return {"header": {"entries": entries}, "bodyData": base64.b64encode(body).decode()}


def proxyman_flow(url, method="GET", request=None, response=None, **fields):
    sent = {"fullPath": url, "method": {"name": method}, "version": {"major": 1, "minor": 1}, **(request or {})}
    received = {"status": {"code": 200, "phrase": "OK"}, **proxyman_side({}, b"fine"), **(response or {})}
    return json.dumps({"request": sent, "response": received, **fields})
