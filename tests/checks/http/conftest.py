import pytest

import capsift
from tests.support.files import write_har


@pytest.fixture
def diagnosed(tmp_path):
    """Return a function that gives the worst finding of each kind in these HAR entries."""

    def diagnose(*entries):
        with capsift.open(write_har(tmp_path, *entries)) as capture:
            results = capture.diagnose()
        assert results.not_checked == {}
        return {finding.kind: finding for finding in reversed(results.findings)}

    return diagnose
