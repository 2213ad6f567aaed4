"""Parses a server's own certificate, since tshark prints the names of a whole chain as one flat list."""

import warnings
from typing import TYPE_CHECKING

import msgspec

if TYPE_CHECKING:
    from cryptography import x509


class Certificate(msgspec.Struct):
    """The columns of the `tls` table that describe a certificate."""

    digest: str
    """The MD5 of the certificate as tshark prints it, by which it is joined to its sessions."""
    cert_sha256: str
    cert_subject: str
    cert_issuer: str
    cert_names: list[str]
    cert_not_before: float
    cert_not_after: float
    cert_self_signed: bool


def parse_certificate(digest: str, hex_text: str) -> Certificate | None:
    """Parse a certificate. `hex_text` is the DER as tshark prints it. Returns None if it is malformed."""
    from cryptography import x509
    from cryptography.hazmat.primitives.hashes import SHA256

    try:
        with warnings.catch_warnings(action="ignore"):
            parsed = x509.load_der_x509_certificate(bytes.fromhex(hex_text.replace(":", "")))
            return Certificate(
                digest=digest,
                cert_sha256=parsed.fingerprint(SHA256()).hex(),
                cert_subject=parsed.subject.rfc4514_string(),
                cert_issuer=parsed.issuer.rfc4514_string(),
                cert_names=_host_names(parsed),
                cert_not_before=parsed.not_valid_before_utc.timestamp(),
                cert_not_after=parsed.not_valid_after_utc.timestamp(),
                cert_self_signed=parsed.subject == parsed.issuer,
            )
    except (ValueError, TypeError, x509.InvalidVersion, x509.DuplicateExtension, x509.UnsupportedGeneralNameType):
        return None


def _host_names(certificate: "x509.Certificate") -> list[str]:
    """Return the alternative names and addresses, or else the common names."""
    from cryptography import x509

    names = []
    for extension in certificate.extensions:
        if isinstance(extension.value, x509.SubjectAlternativeName):
            names += [str(name.value) for name in extension.value if isinstance(name, x509.DNSName | x509.IPAddress)]
    if names:
        return names
    return [str(name.value) for name in certificate.subject.get_attributes_for_oid(x509.NameOID.COMMON_NAME)]
