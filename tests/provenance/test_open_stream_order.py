import json

import pytest

from tests.support.files import entry, write_har

VALUE = "k7Qp2xVw"


def stream(*events, seconds=60, mime="text/event-stream"):
    layout = "data: {}\n\n" if mime == "text/event-stream" else "{}\n"
    made = entry(reply="".join(layout.format(json.dumps(event)) for event in events), reply_type=mime, at=0)
    made["timings"]["receive"] = seconds * 1000
    made["time"] += seconds * 1000
    return made


@pytest.mark.parametrize("mime", ["text/event-stream", "application/x-ndjson"])
@pytest.mark.parametrize(
    "sent", [{"send": {"id": VALUE}}, {"headers": {"X-Request-Id": VALUE}}], ids=["body", "header"]
)
def test_a_stream_that_echoes_the_client_is_not_the_origin(capsift, tmp_path, mime, sent):
    path = write_har(
        tmp_path, stream({"id": VALUE}, {"n": 1}, mime=mime), entry(at=5, **sent), entry(send={"id": VALUE}, at=9)
    )
    traced = capsift.trace_value(path, VALUE)
    assert (traced["origin"]["kind"], traced["origin"]["index"], traced["timeline"]) == ("client", 1, [1, 0, 2])
    assert (traced["set_by"], traced["echoed_in"][0]["indexes"]) == ([], [0])
    assert "inferred" in traced["origin"]["note"]
    assert [link["index"] for link in capsift.trace_request(path, 2)["chain"]] == [2]


@pytest.mark.parametrize(
    ("events", "later", "kind"),
    [
        ([{"id": VALUE}], entry(send={"id": VALUE}, at=61), "server"),
        ([{"connectionId": VALUE}], entry(send={"id": VALUE}, at=5), "server"),
        ([f"/messages?to={VALUE}"], entry(f"https://app.test/messages?to={VALUE}", send={}, at=5), "server"),
        ([{}, {"id": VALUE}], entry("https://app.test/jobs/ack", send={"id": VALUE}, at=5), "server"),
        ([{}, {"id": VALUE}], entry(f"https://app.test/jobs/{VALUE}", at=5), "server"),
        ([{}, {"id": VALUE}], entry(f"https://app.test/jobs/{VALUE}", method="PUT", at=5), "unknown"),
    ],
    ids=["after its end", "named as issued", "in its greeting", "acknowledged", "fetched", "either way"],
)
def test_a_stream_can_still_be_the_origin(capsift, tmp_path, events, later, kind):
    origin = capsift.trace_value(write_har(tmp_path, stream(*events), later), VALUE)["origin"]
    assert (origin["kind"], origin["index"]) == (kind, 0)
