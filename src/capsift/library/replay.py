"""Sending a captured request again."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import partial
from http import HTTPStatus
from typing import Any

from capsift.checks.diff.compare_exchanges import Difference, differences
from capsift.content import rpc_calls
from capsift.content.walk import roots
from capsift.errors import ConfirmationRequired, InvalidParameter, PermissionDenied
from capsift.model import Exchange, Url
from capsift.net.redirect_cookies import KnownScopes
from capsift.net.replay import replay
from capsift.net.replay_overrides import Overrides, changed_request
from capsift.net.sender import Sender
from capsift.provenance import request_secrets
from capsift.provenance.cookie_lives import scopes_of_sent_cookies
from capsift.proxy.backends import proxy_for
from capsift.redaction.collector import SecretCollector
from capsift.redaction.masked_decodings import hide_masked_decodings
from capsift.redaction.redactor import HANDLE
from capsift.sources.live.proxy_choice import with_chosen_proxy
from capsift.store.decryption_records import captured_exchange
from capsift.store.resource_classes import SAFE_METHODS

from .capture_base import CaptureBase

_PLACES_OUTSIDE_THE_BODY = ("status", "header:", "set-cookie:", "trailer:")
_GRPC_OK = "0"


@dataclass(frozen=True)
class ReplayComparison:
    """How the first response of the replay compares with the captured response."""

    captured_status: int | None
    same_status: bool
    """Whether the status is the same, including the gRPC status."""
    same_body: bool | None
    """None if the capture lacks part of the body."""
    differences: list[Difference]
    """The differences, without those in fields that always vary, such as dates."""


@dataclass(frozen=True)
class Replay:
    hops: list[Exchange]
    """The request that was sent with its response, then one exchange for each redirect that was followed."""
    comparison: ReplayComparison

    @property
    def final(self) -> Exchange:
        """The last hop."""
        return self.hops[-1]

    @property
    def duration_ms(self) -> float:
        """The time that all hops took together."""
        return sum(hop.duration_ms or 0 for hop in self.hops)

    @property
    def rpc_errors(self) -> list[str]:
        """The failures, such as a gRPC status, that the final response reports apart from its HTTP status."""
        return rpc_calls.errors(self.final)


class ReplayMethods(CaptureBase):
    def replay_request(
        self,
        index: int,
        *,
        allow_mutating: bool = False,
        method: str = "",
        path: str = "",
        query_overrides: Mapping[str, Any] | None = None,
        header_overrides: Mapping[str, Any] | None = None,
        json_overrides: Mapping[str, Any] | None = None,
        body_text: str | None = None,
        use_proxy: bool = False,
        follow_redirects: bool = False,
    ) -> Replay:
        """Send a captured request again, with its credentials, and compare the response with the captured one.

        The request goes to the captured host only, and so does any redirect that is followed. An override of None
        removes its parameter, header or field. The keys of `json_overrides` are written like `items[0].id`.
        `method` and `path` make another request to the same server; a `path` without a query keeps the captured one.

        Raises ConfirmationRequired for a method other than GET, HEAD or OPTIONS without `allow_mutating`. Raises
        PermissionDenied with the setting `read_only`, for an address that capsift does not contact, and for a masked
        id whose secret the capture never shows this server receiving or issuing. Raises InvalidParameter for a request
        that cannot be sent, and NetworkError if the server does not answer in time.
        """
        if self.settings.read_only:
            raise PermissionDenied("capsift was started with --read-only and sends no requests.")
        captured = replayable_exchange(self, index)
        overrides = Overrides(
            dict(query_overrides or {}),
            dict(header_overrides or {}),
            dict(json_overrides or {}),
            body_text,
            method,
            path,
        )
        request = request_to_send(self, captured, overrides)
        if may_change_data(request) and not allow_mutating:
            raise ConfirmationRequired(
                "This request may change data on the server. Call again with allow_mutating=true too."
            )
        self._note_deviations(captured, request, overrides)

        hops = self._send(request, captured, use_proxy, follow_redirects)
        decryptor = self.source.decryptor()
        if not decryptor:
            return self._compared(captured, hops, follow_redirects)
        decrypted_hops = [decryptor.decrypt(hop).exchange for hop in hops]
        decrypted_captured = self.source.store.get(index)
        self._note_sent_ciphertext(decrypted_captured, overrides)
        self._note_undecrypted_response(decrypted_hops[0])
        return self._compared(decrypted_captured, decrypted_hops, follow_redirects)

    def _send(self, request: Exchange, captured: Exchange, use_proxy: bool, follow_redirects: bool) -> list[Exchange]:
        """Send the request, and return its hops. The captured exchange tells which cookies may follow a redirect."""
        sender = self._replay_sender(use_proxy)
        cookie_scopes: KnownScopes = {}
        if follow_redirects:
            cookie_scopes = scopes_of_sent_cookies(self.source.store, captured)
        return replay(request, sender, follow_redirects, cookie_scopes)

    def _compared(self, captured: Exchange, hops: list[Exchange], follow_redirects: bool) -> Replay:
        """Return the hops with their comparison, once the redactor knows the secrets that these may show."""
        self._learn_secrets_of(hops)
        # The differences show decoded values, so what a masked value decodes to must be masked as well.
        for compared in (captured, hops[0]):
            hide_masked_decodings(roots(compared, "response"), self.workspace.redactor)
        if follow_redirects and _is_redirect(hops[-1]):
            self._note("The last redirect leads to another server and was not followed.")
        return Replay(hops, _compare(captured, hops[0]))

    def _note_deviations(self, captured: Exchange, request: Exchange, overrides: Overrides) -> None:
        if overrides.names_a_host:
            self._note("The Host override was ignored: a replay goes to the captured host.")
        if (request.method, request.target.path) != (captured.method, captured.target.path):
            self._note("The method or path is another than the captured one, whose response this is compared with.")

    def _note_sent_ciphertext(self, captured: Exchange, overrides: Overrides) -> None:
        if not any(place.side == "request" for place in captured.encrypted):
            return
        if overrides.query or overrides.gives_body:
            self._note("The overrides apply to the request as it was captured, and were not encrypted.")
        else:
            self._note("The request was sent with its captured ciphertext.")

    def _note_undecrypted_response(self, replayed: Exchange) -> None:
        for place in replayed.encrypted:
            if place.side == "response" and place.failure:
                self._note(f"The replay's response was not decrypted: {place.failure}.")

    def _replay_sender(self, use_proxy: bool) -> Sender:
        # A downloaded capture is untrusted, so its requests must not reach the user's own network.
        sender = Sender(self.settings, public_only=self.source.entry.is_download)
        if use_proxy:
            route = proxy_for(with_chosen_proxy(self.settings)).route()
            sender.proxy_url = route.url
            sender.proxy_ca = route.ca_file
        return sender

    def _learn_secrets_of(self, hops: list[Exchange]) -> None:
        """Find the secrets in the replayed exchanges, so that they are masked like those of the capture."""
        collector = SecretCollector(self.source.settings)
        # The capture's forms tell which fields of a request hold a secret.
        collector.resume(self.source.store.forms(), secrets=())
        self.workspace.redactor.add_secrets(collector.in_exchanges(hops))


def replayable_exchange(capture: CaptureBase, index: int) -> Exchange:
    """Return the exchange as it was captured. Raises InvalidParameter for a kind that cannot be sent again."""
    exchange = captured_exchange(capture.source.store, index)
    url = exchange.target
    has_address = url.scheme in ("http", "https") and url.host
    if not has_address or exchange.method in ("", "CONNECT") or exchange.status == HTTPStatus.SWITCHING_PROTOCOLS:
        raise InvalidParameter(f"Request {index} is a tunnel or a WebSocket, or has no HTTP address. Choose another.")
    return exchange


def request_to_send(capture: CaptureBase, captured: Exchange, overrides: Overrides) -> Exchange:
    """Return the request with the overrides applied, and their masked ids resolved. Nothing is sent."""
    resolve = partial(_resolve_for, capture, captured.target)
    resolved = Overrides(
        query=resolve(overrides.query),
        headers=resolve(overrides.headers),
        json={path: resolve(value) for path, value in overrides.json.items()},
        body=resolve(overrides.body),
        method=overrides.method,
        path=resolve(overrides.path),
        resolve_key=resolve,
    )
    return changed_request(captured, resolved)


def _resolve_for(capture: CaptureBase, server: Url, value: Any) -> Any:
    """Return the JSON value with its masked ids resolved. Raises PermissionDenied for another server's secret."""
    if isinstance(value, Mapping):
        return {_resolve_for(capture, server, key): _resolve_for(capture, server, item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_resolve_for(capture, server, item) for item in value]
    if not isinstance(value, str):
        return value
    _check_secrets_are_known_to(server, capture, value)
    return capture.workspace.resolve(value)


def _check_secrets_are_known_to(server: Url, capture: CaptureBase, text: str) -> None:
    """Raise PermissionDenied if a masked id in the text is of a secret that the server neither got nor issued."""
    for match in HANDLE.finditer(text):
        secret = capture.workspace.resolve(match[0])
        if not request_secrets.is_known_to(capture.source, secret, server):
            masked_id = match[1] or match[2]  # from a whole placeholder, or from @id
            raise PermissionDenied(
                f"The capture never shows {server.address} receiving or issuing the secret {masked_id}, "
                "so it is not sent there."
            )


def may_change_data(exchange: Exchange) -> bool:
    methods = [exchange.method, *exchange.request.all_headers("x-http-method-override")]
    return any(method not in SAFE_METHODS for method in methods)


def _is_redirect(exchange: Exchange) -> bool:
    if exchange.status is None or not exchange.response.header("location"):
        return False
    return 300 <= exchange.status < 400


def _compare(captured: Exchange, replayed: Exchange) -> ReplayComparison:
    changes = differences(captured, replayed, ["response"]).differences
    if captured.response.body.complete:
        same_body = replayed.response.body.data == captured.response.body.data
    else:
        same_body = None
        changes = [change for change in changes if change.where.startswith(_PLACES_OUTSIDE_THE_BODY)]
    same_status = replayed.status == captured.status and _grpc_status(replayed) == _grpc_status(captured)
    return ReplayComparison(captured.status, same_status, same_body, changes)


def _grpc_status(exchange: Exchange) -> str:
    """Return the gRPC status code. A response that has none counts as OK."""
    for error in rpc_calls.errors(exchange):
        if error.startswith("grpc-status "):
            return error.split(" ")[1]
    return _GRPC_OK
