"""Sends a Java program through the proxy. Java reads neither HTTP_PROXY nor a PEM file."""

import hashlib
import struct
from collections.abc import Sequence
from pathlib import Path

from capsift.model import Url

_PASSWORD = "changeit"
"""Java's default password. It protects nothing here: a trust store holds only public certificates."""
_JKS_MAGIC = 0xFEEDFEED
_JKS_VERSION = 2
_TRUSTED_CERTIFICATE = 2
_JKS_DIGEST_SALT = b"Mighty Aphrodite"


def tool_options(proxy: Url, authorities: Sequence[bytes], folder: Path) -> str:
    """Return the words for JAVA_TOOL_OPTIONS. A trust store of these DER certificates is written into `folder`."""
    properties: dict[str, object] = {"http.nonProxyHosts": ""}  # by default, loopback bypasses the proxy
    for scheme in ("http", "https"):
        properties[f"{scheme}.proxyHost"] = proxy.host
        properties[f"{scheme}.proxyPort"] = proxy.port
    if authorities:
        file = folder / "trust.jks"
        file.write_bytes(_trust_store(authorities))
        properties["javax.net.ssl.trustStore"] = f'"{file}"'  # quoted, for a path with spaces
        properties["javax.net.ssl.trustStoreType"] = "JKS"
        properties["javax.net.ssl.trustStorePassword"] = _PASSWORD
    return " ".join(f"-D{name}={value}" for name, value in properties.items())


def _trust_store(certificates: Sequence[bytes]) -> bytes:
    """Return a key store in the JKS format, which every version of Java reads: a header, entries, and a digest."""
    content = struct.pack(">III", _JKS_MAGIC, _JKS_VERSION, len(certificates))
    for number, certificate in enumerate(certificates):
        content += _certificate_entry(f"ca{number}", certificate)
    digest = hashlib.sha1(_PASSWORD.encode("utf-16-be") + _JKS_DIGEST_SALT + content, usedforsecurity=False)
    return content + digest.digest()


def _certificate_entry(alias: str, certificate: bytes) -> bytes:
    entry_type = struct.pack(">I", _TRUSTED_CERTIFICATE)
    creation_time = struct.pack(">Q", 0)
    length = struct.pack(">I", len(certificate))
    return entry_type + _length_prefixed(alias) + creation_time + _length_prefixed("X.509") + length + certificate


def _length_prefixed(text: str) -> bytes:
    return struct.pack(">H", len(text)) + text.encode("ascii")
