"""Makes a flow's recordings, and proves on the way that its checks tell a done action from none."""

from .browser import record_browser
from .flow import WRONG_PASSWORD, ClientFlow
from .needs import PyPI
from .servers import Servers, running
from .system import LOOPBACK, HarnessError, wait_until
from .truth import write_truth

MITMPROXY = PyPI("mitmproxy")


def record(flow, folder):
    """Writes session.har, second.har (the same after a restart), failed.har (a wrong password) and truth.json."""
    folder.mkdir(parents=True, exist_ok=True)
    (folder / "truth.json").unlink(missing_ok=True)
    with running(flow):
        # Some apps give out new credentials at each start.
        user, password = flow.user, flow.password
        flow.is_first_recording = True
        record_action(flow, folder / "session.har")
        flow.is_first_recording = False
    with running(flow):
        record_action(flow, folder / "second.har")
        if password:
            record_failure(flow, folder / "failed.har")
    write_truth(flow, user, password, folder)


def record_action(flow, har):
    flow.reset()
    if flow.done():
        raise HarnessError("The effect shows before the action")
    bystanders = flow.bystanders()
    record_once(flow, flow.password, har)
    if not wait_until(flow.done, 5):
        raise HarnessError(f"The recorded action had no effect. See {flow.folder}")
    if flow.bystanders() != bystanders:
        raise HarnessError(f"The recorded action changed other objects:\n{bystanders}\n{flow.bystanders()}")


def record_failure(flow, har):
    flow.reset()
    record_once(flow, WRONG_PASSWORD, har)
    if flow.done():
        raise HarnessError("The effect shows after a wrong password")


def record_once(flow, password, har):
    if isinstance(flow, ClientFlow):
        record_client(flow, password, har)
    else:
        record_browser(flow, password, har)


def record_client(flow, password, har):
    MITMPROXY.install()
    command = [MITMPROXY.bin("mitmdump"), "-q", "--listen-host", LOOPBACK, "--listen-port", flow.proxy_port]
    for setting in ("connection_strategy=lazy", f"block_list=/!~d {LOOPBACK}/444", f"hardump={har}"):
        command += ["--set", setting]
    with Servers([command], (flow.proxy_port,), flow.folder / "proxy.log", {}):
        flow.run_client(password, f"http://{LOOPBACK}:{flow.proxy_port}")
