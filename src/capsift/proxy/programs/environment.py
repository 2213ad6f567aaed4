"""The environment variables that send a program through a proxy, and make it trust that proxy."""

import json
import re
import ssl
import sys
from collections.abc import Mapping
from pathlib import Path

from capsift.model import Url
from capsift.proxy.interface import Route

from . import java, windows_tls

_PROXY_VARIABLES = ("HTTP_PROXY", "HTTPS_PROXY", "http_proxy", "https_proxy")
_CA_VARIABLES = (
    "SSL_CERT_FILE REQUESTS_CA_BUNDLE CURL_CA_BUNDLE NODE_EXTRA_CA_CERTS GIT_SSL_CAINFO AWS_CA_BUNDLE PIP_CERT "
    "DENO_CERT CARGO_HTTP_CAINFO GRPC_DEFAULT_SSL_ROOTS_FILE_PATH"
).split()
_NODE_PRELOAD = Path(__file__).with_name("node_preload.cjs")
_PEM_CERTIFICATE = re.compile(r"-----BEGIN CERTIFICATE-----[\w+/=\s]+-----END CERTIFICATE-----")


def variables_for(route: Route, folder: Path, environment: Mapping[str, str], upstream_ca: str) -> dict[str, str]:
    """Return the variables to add to `environment`. The files that they name are written into `folder`."""
    variables = {"NO_PROXY": "", "no_proxy": "", "NODE_USE_ENV_PROXY": "1"}
    variables |= dict.fromkeys(_PROXY_VARIABLES, route.url)

    authorities = []
    if route.ca_file:
        authorities = _authorities(route.ca_file, environment, upstream_ca)
        bundle = folder / "authorities.pem"
        bundle.write_text("".join(map(ssl.DER_cert_to_PEM_cert, authorities)), encoding="ascii")
        variables |= dict.fromkeys(_CA_VARIABLES, str(bundle))
        if sys.platform == "win32":
            variables |= windows_tls.trust_variables(bundle, folder, environment)

    options = {
        "JAVA_TOOL_OPTIONS": java.tool_options(Url.parse(route.url), authorities, folder),
        "NODE_OPTIONS": f"--require {json.dumps(str(_NODE_PRELOAD), ensure_ascii=False)}",
    }
    for name, added in options.items():
        existing = environment.get(name, "")
        variables[name] = f"{existing} {added}".strip()
    return variables


def _authorities(proxy_ca: Path, environment: Mapping[str, str], upstream_ca: str) -> list[bytes]:
    """Return the proxy's CA certificate and those that the program trusted before, as DER and without repeats.

    Our bundle replaces the program's own list, which it still needs for a host that the proxy does not decrypt.
    """
    files = [str(proxy_ca), upstream_ca]
    files += [environment.get(name, "") for name in _CA_VARIABLES]
    certificates = []
    for file in dict.fromkeys(files):
        if file:
            certificates += _certificates_in(file)
    certificates += ssl.create_default_context().get_ca_certs(binary_form=True)
    return list(dict.fromkeys(certificates))


def _certificates_in(pem_file: str) -> list[bytes]:
    """Return the file's certificates as DER, or none if it is unreadable or damaged."""
    try:
        text = Path(pem_file).expanduser().read_text(encoding="ascii", errors="replace")
        return [ssl.PEM_cert_to_DER_cert(pem) for pem in _PEM_CERTIFICATE.findall(text)]
    except (OSError, ValueError):
        return []
