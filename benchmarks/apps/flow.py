"""A flow: an app, what a user does in it, and how to tell that it happened."""

import importlib
import pkgutil
from typing import NamedTuple

from .system import APPS_HOME, LOOPBACK, app_environment, run

BATCHES = ("shared", "batch1", "batch2", "batch3")
USER = "marlowe"
PASSWORD = "Zebra-Quilt7!plum&Fig"
WRONG_PASSWORD = "Wrong-Otter4!kiwi&Nut"

_registered = {}


class Target(NamedTuple):
    """The request that the script is written for: the last with this method, URL pattern and text in its body."""

    method: str
    url: str
    body: str = ""


class Flow:
    """A flow in a browser. A subclass with a `name`, in a file of a batch's package, registers itself."""

    name: str
    app: str  # the product and its version
    port: int
    target: Target
    other_ports = ()  # of servers that the app needs; they are waited for too
    needs = ()
    user = USER  # what is typed as the login name
    password = PASSWORD  # None if the app has no login
    checks_password = True

    # For truth.json, each a dictionary by name.
    typed = {}  # what the user types, other than the login
    secret_patterns = {}  # regular expressions whose group is a secret
    sources = {}  # where each changing value of the target comes from

    def __init_subclass__(cls):
        if "name" in vars(cls):
            if cls.name in _registered:
                raise ValueError(f"Two flows are named {cls.name}")
            cls.batch = cls.__module__.split(".")[-2]
            _registered[cls.name] = cls

    def __init__(self):
        self.folder = APPS_HOME / "run" / self.name
        self.url = f"http://{LOOPBACK}:{self.port}"
        # While session.har is made. For apps that would give out the same ids again after each reset.
        self.is_first_recording = False

    def set_up(self):
        """Writes the app's settings and first data into the empty `self.folder`. Runs once."""

    def commands(self):
        """The servers to run in `self.folder`, each as a list of words."""
        raise NotImplementedError

    def environment(self):
        """Variables for the servers and for `self.run`."""
        return {}

    def drop_sessions(self):
        """Removes the sessions that would survive a restart. The app is stopped."""

    def prepare(self):
        """Runs after each start, when the ports are open."""

    def reset(self):
        """Lets the action be done again with the same typed values, and with other ids. The app is running."""

    def done(self):
        """Whether the app shows the action's effect, on the right object, since the last reset."""
        raise NotImplementedError

    def bystanders(self):
        """The state of the objects that the action must leave alone. It is compared before and after."""
        return

    def browser_options(self, password):
        """Further arguments for Playwright's `new_context`."""
        return {}

    def log_in(self, page, password):
        """Submits the login. It is also called with a wrong password, so it must not wait for success."""
        raise NotImplementedError

    def act(self, page):
        raise NotImplementedError

    def run(self, *command, **options):
        """Runs one of the app's own tools, as its servers are run, and returns the output."""
        options.setdefault("cwd", self.folder)
        return run(*command, env=app_environment() | self.environment(), **options)

    def write(self, name, text):
        path = self.folder / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text)
        return path

    def http(self, method, path, **options):
        """Sends a request to the app, outside the recording. Raises if the answer is an error."""
        import httpx2

        reply = httpx2.request(method, self.url + path, trust_env=False, timeout=60, **options)
        if reply.is_error:
            reply.raise_for_status()
        return reply


class ClientFlow(Flow):
    """A flow of a client other than a browser, recorded by mitmdump."""

    proxy_port: int

    def run_client(self, password, proxy):
        """Does the action through the proxy at that URL. With a wrong password it must not raise."""
        raise NotImplementedError


def all_flows():
    """The classes of all flows by name, in the order of their batches."""
    for batch in BATCHES:
        package = importlib.import_module(f"{__package__}.{batch}")
        for module in pkgutil.iter_modules(package.__path__):
            importlib.import_module(f"{package.__name__}.{module.name}")
    flows = sorted(_registered.values(), key=lambda flow: (BATCHES.index(flow.batch), flow.name))
    return {flow.name: flow for flow in flows}
