"""One request as a curl command for a POSIX shell.

The `ShellQuoter` writes each secret as a reference to an environment variable, which is called an *input*. A signature
that capsift cannot compute gets no variable: if it is secret, the header or parameter that holds it is left out.
"""

import re
import shlex
from collections.abc import Collection

from capsift.codegen.script import Script
from capsift.content.form_syntax import boundary_of
from capsift.content.walk import walk
from capsift.model import Exchange, Url
from capsift.provenance.computed_authentication import ComputedAuthentication
from capsift.redaction.redactor import Redactor
from capsift.wording import quoted, visible

from .app_encryption import NO_ENCRYPTION, Encryption
from .curl_body import COMPRESSIONS, MAX_ARGUMENT_BYTES, CurlBody, CurlBodyWriter
from .url_schemes import http_scheme
from .writers.shell_quoting import ShellQuoter

_LEFT_TO_CURL = ("content-length", "transfer-encoding", "proxy-connection", "proxy-authorization")
_METHODS_WITH_BODY = ("POST", "PUT", "PATCH")
_UNSORTED_QUERY = "curl signs this query correctly only from version 8.3."
_HEAD_WITH_BODY = "curl expects a response body here. If the server announces a chunked one, curl ends with error 18."
_SHA256 = re.compile(r"[0-9a-f]{64}")


def curl_command(
    exchange: Exchange,
    redactor: Redactor,
    authentication: ComputedAuthentication | None = None,
    signatures: Collection[str] = (),
    encryption: Encryption = NO_ENCRYPTION,
) -> Script:
    """Return the command. `signatures` are the recorded values of signatures that capsift cannot compute."""
    return _CurlWriter(exchange, redactor, authentication, signatures, encryption).script()


class _CurlWriter:
    def __init__(
        self,
        exchange: Exchange,
        redactor: Redactor,
        authentication: ComputedAuthentication | None,
        signatures: Collection[str],
        encryption: Encryption,
    ) -> None:
        self._exchange = exchange
        self._request = exchange.request
        self._redactor = redactor
        self._authentication = authentication
        self._signatures = [signature for signature in signatures if signature]
        self._fields = [node.field for node in walk(exchange, "request")]
        self._quoter = ShellQuoter(self._fields, redactor, self._signatures, encryption)
        # A multipart boundary looks random, but is no secret. The quoter compares values without their outer dashes.
        self._quoter.harmless.add(boundary_of(self._request.content_type).strip("-"))
        self._caveats = list(encryption.caveats)

    def script(self) -> Script:
        """Write the command's parts, and join them. Each part notes its own caveats, and its inputs in the quoter."""
        authentication = self._authentication_options()
        url = self._quoted_url()
        body = CurlBodyWriter(self._request, self._redactor, self._quoter, self._caveats).body()
        first_line = " ".join(["curl", *self._transfer_options(), self._method_options(body), "--url", url])
        header_options = [f"--header {self._quoter.word(header)}" for header in self._headers(body)]
        self._note_signatures()
        curl = " \\\n  ".join([first_line, *authentication, *header_options, *body.options])
        return self._script_of([*body.pipeline, curl])

    def _script_of(self, pipeline: list[str]) -> Script:
        """Join the commands, of which curl is the last, and put the caveats above them as comments."""
        command = " |\n".join(pipeline)
        environment = self._quoter.environment
        if len(pipeline) > 1 and environment:
            # Within a pipeline, a missing variable would end only its own command, and curl would send the rest.
            references = [self._quoter.required(name, purpose) for name, purpose in environment.items()]
            command = f": {' '.join(references)} &&\n{command}"
        comments = "".join(f"# {caveat}\n" for caveat in self._caveats)
        return Script(f"{comments}{command}\n", "curl", [self._exchange.index], environment, self._caveats)

    def _accepts_compression(self) -> bool:
        accepted = self._request.header("accept-encoding").lower()
        return any(coding in accepted for coding in COMPRESSIONS)

    def _transfer_options(self) -> list[str]:
        options = ["--globoff"]
        if self._accepts_compression():
            options.append("--compressed")  # curl then offers the codings that it can decode
        return [*options, "--path-as-is"]

    def _method_options(self, body: CurlBody) -> str:
        if self._is_head_with(body):
            # curl refuses a body with --head. Without --head it waits for the response's body, which never comes. So it
            # must read until the connection ends, and `_headers_against_defaults` asks the server to end it.
            self._caveats.append(_HEAD_WITH_BODY)
            return "--request HEAD --include --ignore-content-length"
        if self._exchange.method == "HEAD":
            return "--head"
        return f"--request {self._quoter.word(self._exchange.method)}"

    def _is_head_with(self, body: CurlBody) -> bool:
        return self._exchange.method == "HEAD" and body.size > 0

    def _quoted_url(self) -> str:
        url = self._exchange.target
        address = f"{http_scheme(url)}://{url.authority}{url.path}"
        if "?" in self._exchange.url.partition("#")[0]:
            address += f"?{self._quoter.without_signatures(url.query)}"
        return self._quoter.url(address)

    def _authentication_options(self) -> list[str]:
        authentication = self._authentication
        if authentication is None:
            return []
        option = f"--{authentication.scheme}"
        names = ["INPUT_USERNAME", "INPUT_PASSWORD"]
        if authentication.scheme == "aws":
            provider = f"aws:amz:{authentication.region}:{authentication.service}"
            option = f"--aws-sigv4 {shlex.quote(provider)}"
            names = ["INPUT_AWS_ACCESS_KEY_ID", "INPUT_AWS_SECRET_ACCESS_KEY"]
            if not _is_canonical(self._exchange.target.query):
                self._caveats.append(_UNSORTED_QUERY)
        user, password = map(self._quoter.required, names)
        return [f"{option} --user {user}:{password}"]

    def _headers(self, body: CurlBody) -> list[str]:
        """Return the arguments of --header."""
        arguments = []
        for name, value in self._recorded_headers(self._dropped_headers(body)):
            if _is_outdated_body_hash(name, value, body):
                value = "UNSIGNED-PAYLOAD"  # AWS's word for a body that the signature does not cover
            arguments += _header_arguments(name, value)
        # `omits` is true of a header that holds a secret signature, and notes that signature for `_note_signatures`.
        kept = [argument for argument in arguments if not self._quoter.omits(argument)]
        return kept + self._headers_against_defaults(body)

    def _headers_against_defaults(self, body: CurlBody) -> list[str]:
        """Return the arguments that keep curl from sending the body differently. `Name:` removes a header of curl's."""
        arguments = []
        if body.size and not self._request.all_headers("content-type"):
            # curl would call the body a form. The recorder may have noted its type outside the headers.
            noted_type = self._request.content_type
            arguments.append(f"Content-Type: {noted_type}" if noted_type else "Content-Type:")
        if body.size > MAX_ARGUMENT_BYTES and not self._request.header("expect"):
            arguments.append("Expect:")  # for a large body, curl would add `Expect: 100-continue`
        announces_length = self._exchange.method in _METHODS_WITH_BODY or self._request.header("content-length")
        if announces_length and not body.size:
            arguments.append("Content-Length: 0")
        if self._is_head_with(body):
            arguments.append("Connection: close")
        return arguments

    def _dropped_headers(self, body: CurlBody) -> set[str]:
        """Return the names of the recorded headers that curl writes itself, or that are no longer true."""
        dropped = set(_LEFT_TO_CURL)
        if self._accepts_compression():
            dropped.add("accept-encoding")
        if not body.keeps_encoding:
            dropped.add("content-encoding")
        if self._authentication:
            dropped.add("authorization")
            if self._authentication.scheme == "aws":
                dropped.add("x-amz-date")
        if _is_implied(self._request.header("host"), self._exchange.target):
            dropped.add("host")
        if not self._request.header("upgrade"):
            dropped.add("connection")
        return dropped

    def _recorded_headers(self, dropped: set[str]) -> list[tuple[str, str]]:
        """Return the recorded headers that are not in `dropped`, with all cookies joined into one header."""
        skipped = set(dropped)
        headers = []
        for name, value in self._request.headers:
            # To curl, an argument that starts with @ names a file to read.
            if not name or name.startswith("@") or name.lower() in skipped:
                continue
            if name.lower() == "cookie":
                value = re.sub(r"[\r\n]+", "; ", "; ".join(self._request.all_headers("cookie")))
                skipped.add("cookie")  # the later ones are in this one
            headers.append((name, value))
        return headers

    def _note_signatures(self) -> None:
        """Add a caveat for each signature in the request. Call it last, once the quoter knows which it left out."""
        for signature in self._signatures:
            place = self._name_of_place(signature)
            is_omitted = signature in self._quoter.omitted_signatures
            if place or is_omitted:
                subject = place or "The request"
                outcome = "left out" if is_omitted else "sent as recorded"
                self._caveats.append(f"{subject} holds a signature that capsift cannot compute. It is {outcome}.")

    def _name_of_place(self, value: str) -> str:
        """Return, in quotes, the name of the innermost field that holds the value, or else an empty string."""
        names = [field.name for field in self._fields if field.name and value in field.value]
        return visible(quoted(self._redactor.name(names[-1]))) if names else ""


def _header_arguments(name: str, value: str) -> list[str]:
    """Return an argument for each line of the value, since some recorders join repeated headers with line breaks."""
    lines = re.split(r"[\r\n]+", value.strip("\r\n"))
    return [f"{name}: {line}" if line.strip() else f"{name};" for line in lines]  # `name;` sends an empty header


def _is_outdated_body_hash(name: str, value: str, body: CurlBody) -> bool:
    """Return whether the header is AWS's hash of the body, and may not match the body that the command sends."""
    is_body_hash = name.lower() == "x-amz-content-sha256" and bool(_SHA256.fullmatch(value))
    return is_body_hash and value not in body.digests


def _is_implied(host_header: str, url: Url) -> bool:
    """Return whether curl sends this Host header by itself. It leaves out a scheme's default port."""
    default_port = ":443" if url.secure else ":80"
    return host_header in ("", url.address.removesuffix(default_port))


def _is_canonical(query: str) -> bool:
    """Return whether the query is written as AWS signs it: escaped, sorted by name and then value, each with `=`."""
    pairs = [pair.partition("=") for pair in query.split("&") if pair]
    is_escaped = re.fullmatch(r"[\w.~%=&-]*", query, re.ASCII) is not None
    return is_escaped and pairs == sorted(pairs) and all(equals for _, equals, _ in pairs)
