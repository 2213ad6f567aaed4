"""Answers a request in the server's place. The order is: block list, inline mocks, local files, recordings."""

import asyncio
from pathlib import Path
from typing import Any

import capsift_cors as cors  # type: ignore[import-not-found]
from capsift_active_rules_and_hits import HitCounts, Rule, RuleBook  # type: ignore[import-not-found]
from capsift_flow_annotations import add_change, add_comment, add_hit  # type: ignore[import-not-found]
from capsift_mocks import has_operation, make_response, may_answer, mock_response  # type: ignore[import-not-found]
from capsift_recording_playback import Match, Miss, Recording, covers, miss_response  # type: ignore[import-not-found]
from capsift_request_content import Call  # type: ignore[import-not-found]
from capsift_url_mapping import LocalFile, read_local_file  # type: ignore[import-not-found]
from capsift_url_matching import matches  # type: ignore[import-not-found]
from capsift_websocket_playback import SocketPlayback  # type: ignore[import-not-found]


class Recordings:
    """The recordings that are being served. Each is loaded at its first request."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._loaded: dict[str, Recording] = {}

    def take(self, rule: Rule, request: Any, call: Call) -> Match:
        """Return the recorded exchange that answers the request. Raises Miss."""
        subfolder = rule.fields["folder"]
        try:
            if subfolder not in self._loaded:
                self._forget_removed()
                self._loaded[subfolder] = Recording(self._folder / subfolder)
            return self._loaded[subfolder].take(request, call)
        except (OSError, ValueError):
            raise Miss("its copy cannot be read; write the rule again") from None

    def _forget_removed(self) -> None:
        for subfolder in list(self._loaded):
            if not (self._folder / subfolder).exists():
                del self._loaded[subfolder]


class LocalResponder:
    """Answers one request from the rules. They are chosen by its head, and `answer` is called once it is complete."""

    def __init__(self, book: RuleBook, flow: Any, hits: HitCounts, recordings: Recordings) -> None:
        self._flow = flow
        self._hits = hits
        self._recordings = recordings
        self._playback: SocketPlayback | None = None
        request = flow.request
        self.block_rules = [rule for rule in book.group("block_list") if matches(rule.fields, request)]
        self._mocks = [rule for rule in book.group("mocks") if may_answer(rule.fields, request)]
        self._local_file = _first_local_file(book.group("map_local"), request)
        self._recording_rules = [rule for rule in book.group("recordings") if _is_served(rule, request)]

    @property
    def may_answer(self) -> bool:
        return bool(self.block_rules or self._unspent_mocks() or self._local_file or self._recording_rules)

    def _unspent_mocks(self) -> list[Rule]:
        return [rule for rule in self._mocks if not self._is_spent(rule)]

    def _is_spent(self, mock: Rule) -> bool:
        times = mock.fields["times"]
        return times is not None and self._hits.of(mock) >= times

    async def answer(self) -> bool:
        """Answer the request, which is now complete, and return whether a rule did."""
        if self.block_rules:
            self._block(self.block_rules[0])
            return True
        call = Call.of(self._flow.request)
        if await self._answer_from_mock(call):
            return True
        if self._local_file:
            self._answer_from_file(*self._local_file)
            return True
        if self._recording_rules:
            await self._answer_from_recordings(call)
            return True
        return False

    def restore_address(self) -> None:
        """Give the request back its address, if it was redirected to the player of a recorded WebSocket."""
        if self._playback:
            self._playback.restore()

    def _block(self, rule: Rule) -> None:
        headers = [("Content-Type", "text/plain")]
        self._flow.response = make_response(self._flow.request, 403, headers, b"Blocked by capsift\n")
        self._record_hit(rule, "Blocked by the block list")

    async def _answer_from_mock(self, call: Call) -> bool:
        """Answer with the first mock that fits the request, and return whether one did."""
        request = self._flow.request
        mocks = self._unspent_mocks()
        if mocks and cors.preflighted_method(request):
            # A browser sends the mocked request only if its CORS preflight passes. So allow that, unless the user has
            # mocked the preflight itself.
            options_mocks = [rule for rule in mocks if rule.fields["method"] == "OPTIONS"]
            if not options_mocks:
                self._allow_preflight(mocks[0])
                return True
            mocks = options_mocks
        for rule in mocks:
            if has_operation(rule.fields, request, call):
                await self._play_mock(rule)
                return True
        return False

    async def _play_mock(self, rule: Rule) -> None:
        mock = rule.fields
        verb = "Aborted" if mock["abort"] else "Answered"
        self._record_hit(rule, f"{verb} by a mock")  # before the delay, so that `times` holds for parallel requests
        await asyncio.sleep(mock["delay_ms"] / 1000)
        if not mock["abort"]:
            self._flow.response = mock_response(mock, self._flow.request)
            return
        if self._flow.killable:
            self._flow.kill()

    def _allow_preflight(self, rule: Rule) -> None:
        """Answer a preflight. It is no hit, and so does not use up `times`."""
        self._flow.response = cors.preflight_response(self._flow.request)
        add_change(self._flow, rule.tool, rule.name, sets_outcome=True)
        add_comment(self._flow, "Preflight allowed for a mock")

    def _answer_from_file(self, rule: Rule, file: LocalFile) -> None:
        headers = [("Content-Type", file.media_type)]
        self._flow.response = make_response(self._flow.request, 200, headers, file.content)
        self._record_hit(rule, f"Mapped to the local file {file.path}")

    async def _answer_from_recordings(self, call: Call) -> None:
        """Answer from the newest recording that can. If none can, the answer says so."""
        request = self._flow.request
        newest = self._recording_rules[0]
        if cors.preflighted_method(request):
            self._allow_preflight(newest)
            return
        misses = []
        for rule in self._recording_rules:
            try:
                match = self._take_recorded(rule, call)
            except Miss as miss:
                misses.append(str(miss))
            else:
                await self._play_recorded(rule, match, call)
                return
        self._flow.response = miss_response(request, misses[0])
        cors.allow_reading(request, self._flow.response)
        self._record_hit(newest, f"Not answered by the recording: {misses[0]}")

    def _take_recorded(self, rule: Rule, call: Call) -> Match:
        """Return the exchange of the rule's recording that answers the request. Raises Miss."""
        request = self._flow.request
        # CORS does not cover WebSockets: browsers leave it to the server to refuse other sites.
        opens_websocket = "sec-websocket-key" in request.headers
        if opens_websocket and not _may_read(request, rule):
            raise Miss("its WebSocket is not for a page of another site")
        return self._recordings.take(rule, request, call)

    async def _play_recorded(self, rule: Rule, match: Match, call: Call) -> None:
        request = self._flow.request
        comment = f"Answered with request {match.entry.record['index']} of the recording"
        if not match.is_exact:
            comment += ", which sent other values"
        self._record_hit(rule, comment)
        await asyncio.sleep(rule.fields["delay_ms"] / 1000)

        if match.entry.is_websocket:
            self._playback = SocketPlayback(match.entry, request)
            await self._playback.redirect()
            return
        self._flow.response = match.entry.response(request, call)
        if _may_read(request, rule):
            cors.allow_reading(request, self._flow.response)

    def _record_hit(self, rule: Rule, comment: str) -> None:
        """Count a hit for the rule, and note on the flow that the rule decided its outcome."""
        add_hit(self._flow, rule, self._hits, sets_outcome=True)
        add_comment(self._flow, comment)


def _first_local_file(rules: list[Rule], request: Any) -> tuple[Rule, LocalFile] | None:
    """Return the first mapping that matches and has a file, and that file. As in Charles, it is read each time."""
    for rule in rules:
        mapping = rule.fields
        if mapping["enabled"] and matches(mapping["from"], request, mapping["case_sensitive"]):
            file = read_local_file(mapping, request.path.partition("?")[0])
            if file:
                return rule, file
    return None


def _may_read(request: Any, recording: Rule) -> bool:
    """Return whether the sender may read the recording. It may hold secrets, so a page of an unrelated site may not."""
    return "origin" not in request.headers or cors.is_trusted(request, recording.fields["sites"])


def _is_served(rule: Rule, request: Any) -> bool:
    return bool(covers(rule.fields["servers"], request) and matches(rule.fields["from"], request))
