"""A script that cleans up after a sandbox's owner, however the owner ended.

It leads the process group of the sandbox's children. Its stdin is a pipe from the owner, which the
kernel closes even on SIGKILL.
"""

import os
import shutil
import signal
import sys


def clean_up_when_orphaned(directory: str) -> None:
    sys.stdin.read()
    group = os.getpid()
    if os.fork():
        os.wait()
        return
    os.setsid()  # Leave the group, to survive it: a leader cannot, hence the fork.
    os.killpg(group, signal.SIGKILL)
    shutil.rmtree(directory, ignore_errors=True)


if __name__ == "__main__":
    clean_up_when_orphaned(sys.argv[1])
