"""The replies of the tools that control the proxy."""

from typing import Any

from capsift.library.live import ProxyState, RecordingChange, RulesChange, ThrottlingChange, ToolChange
from capsift.proxy.browser.instances import OpenedBrowser
from capsift.proxy.interface import ListedRule, ProxyStatus
from capsift.redaction.reply_types import OwnText, Record, own_texts

from .paging import page
from .reply_context import ReplyContext


def proxy_status(context: ReplyContext, result: ProxyState, *, offset: int = 0) -> Record:
    reply = _status(result.status)
    if result.phone:
        phone = result.phone
        reply["phone"] = _record_without_blanks(
            steps=own_texts(phone.steps), certificate_url=OwnText(phone.certificate_url)
        )
    if result.rules is not None:
        reply["rules"] = page(result.rules, None, offset, _rule)
    return reply


def set_recording(context: ReplyContext, result: RecordingChange) -> Record:
    reply = Record(recording=result.recording)
    if result.status is not None:
        reply.update(_status(result.status))
    if result.browser:
        reply["browser"] = _browser(result.browser)
    if result.earlier_requests:
        reply["earlier_requests"] = result.earlier_requests
    if result.recording:
        reply["next"] = OwnText('list_requests(capture="live", only_new=true, wait_s=30)')
    if result.rules:
        reply["rules"] = page(result.rules, None, 0, _rule)
    if result.stored_requests is not None:
        reply["stored_requests"] = result.stored_requests
    return reply


def set_throttling(context: ReplyContext, result: ThrottlingChange) -> Record:
    return _record_without_blanks(throttling=result.throttling, preset=OwnText(result.preset))


def set_tool(context: ReplyContext, result: ToolChange) -> Record:
    return Record(tool=OwnText(result.tool), enabled=result.enabled)


def write_interception_rules(context: ReplyContext, result: RulesChange) -> Record:
    report = result.delivery
    reply = _record_without_blanks(
        applied=report.applied,
        path=report.path,
        enabled_tools=own_texts(report.enabled_tools),
        saved=report.saved,
        config=report.config,
        backup=report.backup,
        next=report.next_steps,
        notes=report.notes,
    )
    if result.rules is not None:
        reply["rules"] = [_rule(rule) for rule in result.rules]
    return reply


def clear_session(context: ReplyContext, stored_requests: int) -> Record:
    return Record(cleared=True, stored_requests=stored_requests)


def quit_proxy(context: ReplyContext, stored_requests: int) -> Record:
    return Record(quit=True, stored_requests=stored_requests)


def _status(status: ProxyStatus) -> Record:
    return _record_without_blanks(
        proxy=OwnText(status.proxy),
        reachable=status.reachable,
        address=OwnText(status.address),
        recording=status.recording,
        throttling=status.throttling,
        preset=OwnText(status.preset),
        tools=Record(status.tools),
        ca_certificate=status.ca_certificate,
        pid=status.pid,
        certificates_not_verified=status.trusted_hosts,
        lifetime=OwnText(status.lifetime),
        note=OwnText(status.note),
        problem=status.problem,
    )


def _browser(browser: OpenedBrowser) -> Record:
    return _record_without_blanks(
        program=browser.program,
        profile=browser.profile,
        headless=browser.headless,
        devtools=OwnText(browser.devtools),
        notes=own_texts(browser.notes),
    )


def _rule(rule: ListedRule) -> Record:
    return Record(id=OwnText(rule.id), name=rule.name, tool=OwnText(rule.tool), rule=rule.summary, hits=rule.hits)


def _record_without_blanks(**fields: Any) -> Record:
    """Return the fields that are not None or empty. Unlike `non_empty`, this keeps a switch that is False."""
    record = Record()
    for name, value in fields.items():
        if value not in (None, "", [], {}):
            record[name] = value
    return record
