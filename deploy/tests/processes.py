"""Running programs, and waiting for what they do."""

import subprocess
import time
import urllib.error
import urllib.request
from contextlib import contextmanager

PATIENCE_SECONDS = 120  # generous, since only a failure waits this long


def run(*command, check=True, **options):
    words = [str(word) for word in command]
    done = subprocess.run(words, capture_output=True, text=True, timeout=PATIENCE_SECONDS, **options)
    assert not (check and done.returncode), f"{words} exited with {done.returncode}:\n{done.stdout}{done.stderr}"
    return done


@contextmanager
def background(log, *command, **options):
    with log.open("a") as output:
        process = subprocess.Popen([str(word) for word in command], stdout=output, stderr=output, **options)
    try:
        yield process
    finally:
        process.kill()
        process.wait()


def wait_for(what, condition):
    deadline = time.monotonic() + PATIENCE_SECONDS
    while not (found := condition()):
        assert time.monotonic() < deadline, f"Gave up waiting for {what}."
        time.sleep(0.2)
    return found


def http_status(url):
    """None if nothing answers."""
    try:
        with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(url, timeout=5) as response:
            return response.status
    except urllib.error.HTTPError as error:
        return error.code
    except OSError:
        return None
