"""Run other projects' programs without this user's settings, keys or proxies."""

import os
import subprocess


def run(*command, home, cwd=None, check=True, **variables):
    environment = {"PATH": os.environ["PATH"], "HOME": str(home), "DO_NOT_TRACK": "1", **variables}
    done = subprocess.run(
        [str(part) for part in command],
        cwd=cwd or home,
        env=environment,
        stdin=subprocess.DEVNULL,
        capture_output=True,
        text=True,
        timeout=400,
    )
    assert not (check and done.returncode), f"{done.stdout[-4000:]}\n{done.stderr[-4000:]}"
    return done.stdout
