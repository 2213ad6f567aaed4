"""The arguments that make a Chromium-family browser use the proxy, and nothing of the user's own profile."""

import base64
import hashlib
import os
import re
import sys
from pathlib import Path

from capsift.errors import ExecutionError, InvalidParameter
from capsift.model import Url
from capsift.proxy.interface import Route

# Some background services cannot be switched off, only given another address. Chromium never contacts port 1.
_NOWHERE = "https://127.0.0.1:1/"
_DISABLED_FEATURES = (
    "AimEnabled AimServerEligibilityEnabled AutofillServerCommunication CertificateTransparencyComponentUpdater "
    "DialMediaRouteProvider MediaRouter NetworkTimeServiceQuerying OptimizationGuideModelDownloading "
    "OptimizationHints OptimizationTargetPrediction PreconnectToSearch SearchEnginePreconnect Translate"
).split()
_NO_BACKGROUND_CALLS = (
    "--disable-background-networking",
    "--disable-breakpad",
    "--disable-client-side-phishing-detection",
    "--disable-component-extensions-with-background-pages",
    "--disable-component-update",
    "--disable-default-apps",
    "--disable-domain-reliability",
    "--disable-sync",
    "--metrics-recording-only",
    f"--disable-features={','.join(_DISABLED_FEATURES)}",
    f"--component-updater=url-source={_NOWHERE}",
    f"--gaia-url={_NOWHERE}",
    f"--gcm-checkin-url={_NOWHERE}",
)
_NO_QUESTIONS = (
    "--no-first-run",
    "--no-default-browser-check",
    "--disable-search-engine-choice-screen",
    "--password-store=basic",  # these two keep it away from the system's key ring
    "--use-mock-keychain",
)

# An http or https URL without control characters. Its host has no space or backslash either.
_WEB_URL = re.compile(r"https?://[^\x00-\x20\x7f/?#\\]+(?:[/?#][^\x00-\x1f\x7f]*)?", re.IGNORECASE)


def checked_url(text: str) -> Url:
    """Return the page to open. Raises InvalidParameter unless it is a web address, so it is never a flag or a file."""
    url = Url.parse(text)
    if not _WEB_URL.fullmatch(text) or not url.host:
        raise InvalidParameter("browser must be true, or a URL that starts with http:// or https://.")
    return url


def has_screen() -> bool:
    if sys.platform in ("darwin", "win32"):
        return not os.environ.get("SSH_CONNECTION")
    return bool(os.environ.get("DISPLAY") or os.environ.get("WAYLAND_DISPLAY"))


def is_root() -> bool:
    return sys.platform != "win32" and os.geteuid() == 0


def arguments(route: Route, profile: Path, url: str, *, devtools: bool) -> list[str]:
    """Return the browser's arguments. `url` must have passed `checked_url`, or be empty for a blank page."""
    words = [
        f"--user-data-dir={profile}",
        f"--proxy-server=http://{Url.parse(route.url).address}",  # without the login, which would show to other users
        "--proxy-bypass-list=<-loopback>",  # cancels the built-in exception for loopback
        *_NO_BACKGROUND_CALLS,
        *_NO_QUESTIONS,
    ]
    if route.ca_file:
        words.append(f"--ignore-certificate-errors-spki-list={key_fingerprint(route.ca_file)}")
    words += _display_arguments()
    if is_root():
        words.append("--no-sandbox")  # it refuses to start otherwise
    if devtools:
        words.append("--remote-debugging-port=0")
    return [*words, url or "about:blank"]


def _display_arguments() -> list[str]:
    if not has_screen():
        return ["--headless"]
    has_only_wayland = sys.platform == "linux" and not os.environ.get("DISPLAY")
    return ["--ozone-platform=wayland"] if has_only_wayland else []


def key_fingerprint(certificate_file: Path) -> str:
    """Return the SHA-256 of the certificate's public key in base64, by which Chromium is told to accept that key."""
    from cryptography import x509
    from cryptography.hazmat.primitives.serialization import Encoding, PublicFormat

    try:
        key = x509.load_pem_x509_certificate(certificate_file.read_bytes()).public_key()
    except ValueError:
        raise ExecutionError(f"The proxy's CA certificate in {certificate_file} cannot be read.") from None
    digest = hashlib.sha256(key.public_bytes(Encoding.DER, PublicFormat.SubjectPublicKeyInfo)).digest()
    return base64.b64encode(digest).decode()
