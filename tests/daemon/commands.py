"""Commands run inside the test's process, which is a hundred times cheaper than starting one."""

import csv
import io
import json
import time

import pytest
from click.testing import CliRunner

from rerunwatch.daemon.cli.group import rerunwatch


class Commands:
    def __init__(self, redis_url):
        self._redis_url = redis_url

    def run(self, *arguments):
        words = [*map(str, arguments), "--redis-url", self._redis_url]
        result = CliRunner().invoke(rerunwatch, words, catch_exceptions=False)
        assert result.exit_code == 0, result.output
        return result

    def json(self, *arguments):
        return [json.loads(line) for line in self.run(*arguments, "--json").stdout.splitlines()]

    def csv(self, *arguments):
        text = self.run(*arguments, "--csv").stdout_bytes.decode("utf-8-sig")
        return list(csv.DictReader(io.StringIO(text)))


@pytest.fixture
def in_utc():
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("TZ", "UTC")
        time.tzset()
        yield
    time.tzset()


@pytest.fixture
def commands(redis_server, in_utc):
    return Commands(redis_server.url)
