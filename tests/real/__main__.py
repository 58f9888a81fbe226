"""`make test-real`: build with the host's network, and then test without it."""

import signal
import sys
import time

from tests.real import CACHE, host, sandbox


def main(pytest_arguments):
    host.check()
    signal.signal(signal.SIGINT, signal.SIG_DFL)  # the sandbox's cleaner does the rest
    directory, began = CACHE / "run", time.monotonic()
    with sandbox.opened(directory):
        code = sandbox.call(directory, [sys.executable, "-m", "tests.real.images"], network=True)
        built = time.monotonic()
        if code == 0:
            pytest = [
                sys.executable,
                "-m",
                "pytest",
                "-v",
                "--tb=short",
                "--durations=10",
                "tests/real",
            ]
            code = sandbox.call(directory, [*pytest, *pytest_arguments], network=False)
    print(f"The build took {built - began:.0f}s, and the tests {time.monotonic() - built:.0f}s.")
    return code


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
