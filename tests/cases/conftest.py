import pytest

from tests.cases.intrusion import write_intrusion
from tests.cases.reading import whole_report
from tests.support.client import HOME_VARIABLES, Capsift
from tests.support.files import entry, write_har


@pytest.fixture
def har(tmp_path):
    return write_har(
        tmp_path,
        entry("https://app.test/login", send={"user": "ann", "password": "tulip"}, reply={"token": "s3ss10n-Zq81"}),
        entry("https://app.test/api/me", headers={"Authorization": "Bearer s3ss10n-Zq81"}, status=401),
        entry(
            "https://cdn.badhost.example/tool.bin?key=Zx81Qw0Lp3",
            reply=b"\x7fELF" + bytes(60),
            serverIPAddress="203.0.113.9",
        ),
    )


@pytest.fixture
def case(capsift, har):
    return capsift.investigate(har)["case"]


@pytest.fixture(scope="session")
def intrusion(tmp_path_factory):
    """A client, and the capture on which its case `intrusion` has run two playbooks. Tests add nothing to that case."""
    folder = tmp_path_factory.mktemp("intrusion")
    made, capsift = write_intrusion(folder), Capsift(db_path=str(folder / "store"))
    with pytest.MonkeyPatch.context() as patch:
        for name in (*HOME_VARIABLES, "XDG_CONFIG_HOME"):
            patch.setenv(name, str(folder))
        for playbook in ("malware_c2", "initial_access"):
            capsift.investigate(made.path, playbook, "intrusion")
    return capsift, made


@pytest.fixture
def written(intrusion):
    return lambda format: whole_report(intrusion[0], "intrusion", format)
