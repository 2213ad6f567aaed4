"""Records flows on real apps, runs capsift's script for each, and prints what it missed and a score for each batch."""

import argparse
import signal
import sys
import time
import traceback
from collections import defaultdict
from pathlib import Path

from filelock import FileLock

from .flow import BATCHES, all_flows
from .languages import LANGUAGES
from .recording import record
from .replay import Result, replay
from .servers import set_up
from .system import APPS_HOME, HarnessError


def parse_arguments(flows):
    parser = argparse.ArgumentParser(prog="bench apps", description=__doc__, epilog=f"Flows: {', '.join(flows)}")
    parser.add_argument("names", nargs="*", help=f"flows, or batches ({', '.join(BATCHES)}); all by default")
    parser.add_argument("--language", choices=LANGUAGES, default="python")
    parser.add_argument("--record", action="store_true", help="record anew, also where there is a recording")
    parser.add_argument("--record-only", action="store_true", help="write and run no script")
    parser.add_argument("--recordings", type=Path, default=APPS_HOME / "recorded", metavar="DIR")
    arguments = parser.parse_args()
    for name in arguments.names:
        if name not in flows and name not in BATCHES:
            parser.error(f"{name} is no flow or batch. The flows are {', '.join(flows)}")
    return arguments


def measure(flow, arguments):
    recording = arguments.recordings.resolve() / flow.name
    # Two runs of one flow would share its ports and its data.
    with FileLock(f"{flow.folder}.lock"):
        is_new_app = set_up(flow)
        if arguments.record or not (recording / "truth.json").exists():
            record(flow, recording)
        if arguments.record_only:
            return Result([])
        return replay(flow, recording, arguments.language, is_new_app)


def describe_crash(error):
    """The benchmark's last line that ran, and the start of the error's message."""
    own_folder = str(Path(__file__).parent)
    frames = [frame for frame in traceback.extract_tb(error.__traceback__) if frame.filename.startswith(own_folder)]
    message = f"{type(error).__name__}: {error}".splitlines()
    return [f"{frames[-1].filename}:{frames[-1].lineno}: {frames[-1].line}", *message[:12]]


def report(flow, arguments):
    """Prints the flow's outcome, and returns whether it passed."""
    started = time.monotonic()
    details = []
    try:
        result = measure(flow, arguments)
    except HarnessError as error:
        outcome, details = "ERROR", str(error).splitlines()
    except Exception as error:
        outcome, details = "ERROR", describe_crash(error)
    else:
        outcome = "RECORDED" if arguments.record_only else "PASS"
        details = [f"caveat: {caveat}" for caveat in result.caveats]
        if result.missed:
            outcome = f"FAIL, not: {', '.join(result.missed)}"
            details.append(f"see {result.log}")
    print(f"{flow.name:<18} {time.monotonic() - started:4.0f} s  {outcome}", flush=True)
    for line in details:
        print(f"    {line}", flush=True)
    return outcome in ("PASS", "RECORDED")


def main():
    flows = all_flows()
    arguments = parse_arguments(flows)
    # Leave by an exception, which stops the servers.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    passes = defaultdict(list)
    for flow in flows.values():
        if not arguments.names or flow.name in arguments.names or flow.batch in arguments.names:
            passes[flow.batch].append(report(flow(), arguments))
    print()
    for batch, passed in passes.items():
        what = "recorded" if arguments.record_only else f"pass in {arguments.language}"
        print(f"{batch}: {sum(passed)} of {len(passed)} {what}")
    return 0 if all(map(all, passes.values())) else 1


if __name__ == "__main__":
    sys.exit(main())
