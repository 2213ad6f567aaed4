"""What failed, what was slow and what was wasted or exposed in a capture's HTTP traffic."""

from collections.abc import Callable, Iterable

from capsift.checks.findings import Finding

from . import browser, exposure, failures, forms, login, waste
from .context import HttpContext

# Causes come before their symptoms, which decides the order among findings of one severity.
CHECKS: dict[str, Callable[[HttpContext], Iterable[Finding]]] = {
    "expired_jwt": login.expired_jwts,
    "stale_token": login.stale_tokens,
    "oauth_mismatch": login.oauth_mismatches,
    "cookie_not_sent": browser.cookies_not_sent,
    "spoilt_inputs": forms.spoilt_inputs,
    "login_rejected": forms.rejected_logins,
    "cors_preflight": browser.failed_preflights,
    "cors_blocked": browser.blocked_responses,
    "redirect_loop": browser.redirect_loops,
    "failure_cascade": failures.cascades,
    "failed_requests": failures.failed_requests,
    "rate_limit": failures.rate_limits,
    "slow_requests": waste.slow_requests,
    "retries": waste.retries,
    "duplicates": waste.duplicates,
    "n_plus_one": waste.n_plus_one,
    "secret_in_url": exposure.secrets_in_urls,
    "secret_over_http": exposure.secrets_over_http,
    "secret_to_third_party": exposure.secrets_to_third_parties,
    "cookie_flags": exposure.weak_cookies,
    "stripped_capture": exposure.stripped_capture,
}
