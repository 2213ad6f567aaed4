"""Recordings of real apps and samples of reported faults. Skipped where they are absent."""

import pytest

import capsift
from tests.support.files import corpus

# What each app says to a wrong password.
REFUSALS = {
    "digest": "Unauthorized",
    "fab": "Invalid login. Please try again.",
    "mediawiki": "Incorrect username or password entered.",
    "s3": "SignatureDoesNotMatch",
}


def at_least_medium(results):
    assert results.not_checked == {}
    return [finding for finding in results.findings if finding.severity in ("medium", "high")]


@pytest.mark.parametrize("app", REFUSALS)
def test_a_wrong_password_is_found_and_fails_the_gate(app):
    session, second, failed = (
        corpus(f"../apps/recorded/{app}/{run}.har.gz") for run in ("session", "second", "failed")
    )
    with capsift.open(failed) as capture:
        first = capture.diagnose().findings[0]
    assert first.kind == "login_rejected" and REFUSALS[app] in first.summary
    with capsift.open(session) as capture:
        assert at_least_medium(capture.diagnose()) == []
        assert at_least_medium(capture.diff_captures(second)) == []
        assert at_least_medium(capture.diff_captures(failed))[0].kind == "newly_failing"


def test_a_consent_page_is_no_rejection():
    with capsift.open(corpus("../apps/recorded/oidc/session.har.gz")) as capture:
        assert at_least_medium(capture.diagnose()) == []


def sample_findings(name):
    with capsift.open(corpus(f"../faults/http/{name}.har")) as capture:
        return capture.diagnose().findings


@pytest.mark.parametrize(
    ("name", "kind", "words"),
    [
        ("cors-star-with-cookies", "cors_blocked", "credentials"),
        ("cors-method-case", "cors_preflight", "case-sensitive"),
        ("cookie-host-prefix", "cookie_not_sent", "__Host- forbids Domain"),
        ("cookie-public-suffix", "cookie_not_sent", "public suffix"),
        ("cookie-too-large", "cookie_not_sent", "4096"),
        ("cookie-lax-in-iframe", "cookie_not_sent", "cross-site frame"),
        ("cookie-partitioned", "cookie_not_sent", "Partitioned"),
    ],
)
def test_the_cause_comes_first(name, kind, words):
    first = sample_findings(name)[0]
    assert first.kind == kind and words in first.summary


def test_no_false_alarms():
    assert [finding.kind for finding in sample_findings("telemetry-403")] == ["failed_requests"]
    assert "secret_to_third_party" not in [finding.kind for finding in sample_findings("same-vendor-key")]


def test_five_envelopes():
    failures = [finding for finding in sample_findings("cn-envelope") if finding.kind == "failed_requests"]
    assert [finding.evidence.indexes for finding in failures] == [[0], [1], [2], [3], [4]]
