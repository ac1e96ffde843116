"""Runs the commands of docs/getting-started.md, and compares their output with the page's."""

import json
import os
import re
import signal
import subprocess
import sys
from pathlib import Path

from tests.daemon.product import Product
from tests.daemon.servers import wait_for

TOP = Path(__file__).parents[2]
PAGE = (TOP / "docs/getting-started.md").read_text()
# A log line's time, a port, and a score.
VARYING = re.compile(r"^[\d-]+ [\d:]+ (?=[A-Z]{4})|(?<=-p )\d+|(?<=\.1:)\d+|(?<= )[01]\.\d\d\b")


def blocks(language):
    return re.findall(rf"^```{language}\n(.*?)^```", PAGE, re.MULTILINE | re.DOTALL)


def steps():
    """Each command, with the lines that the page says it prints."""
    for step in re.split(r"^\$ ", "".join(blocks("console")), flags=re.MULTILINE)[1:]:
        command, *shown = step.splitlines()
        yield command, shown


def unprinted(shown, output):
    printed = [VARYING.sub("", line).split() for line in output.splitlines()]
    return [line for line in shown if VARYING.sub("", line).split() not in printed]


def run(script, shown, log, **options):
    """The daemon gets Ctrl-C once it has printed what the page shows."""
    with log.open("w") as file:
        shell = subprocess.Popen(
            ["bash", "-ec", script], stdout=file, stderr=file, start_new_session=True, **options
        )
    try:
        if "rerunwatch watch" in script:
            wait_for(lambda: shell.poll() is not None or not unprinted(shown, log.read_text()))
            os.killpg(shell.pid, signal.SIGINT)
        assert shell.wait(120) == 0
    finally:
        if shell.poll() is None:
            os.killpg(shell.pid, signal.SIGKILL)
        print(output := log.read_text())
    assert "Traceback" not in output
    assert unprinted(shown, output) == []


def test_the_commands_print_what_the_page_shows(tmp_path, broker, subscriber):
    (tmp_path / "examples").symlink_to(TOP / "examples")
    environment = Product(tmp_path, mqtt_url=broker.url, timezone="UTC").environment
    environment["PATH"] = f"{Path(sys.executable).parent}:{environment['PATH']}"
    # Each step has a shell of its own, which takes over the last one's folder and variables.
    (state := tmp_path / "state").touch()
    for command, shown in steps():
        script = f'. {state}; cd "$PWD"\n{command}\nexport -p > {state}'
        run(script, shown, tmp_path / "output", cwd=tmp_path, env=environment)
    [message] = map(json.loads, blocks("json"))
    wait_for(lambda: subscriber.on("live/airing", **message))
