"""Reaching whichever Redis the Sentinels call the master."""

import re
from typing import Any
from urllib.parse import unquote

from redis.sentinel import Sentinel

from rerunwatch.daemon.errors import UserError

SCHEMES = ("redis+sentinel://", "rediss+sentinel://")
_DEFAULT_PORT = 26379
_TIMEOUT_S = 2  # another Sentinel is asked after this
_HOST = r"(\[[0-9a-fA-F:.]+\]|[\w.-]+)(?::(\d{1,5}))?"
_URL = re.compile(
    r"[^/]+//(?:(?P<user>[^:@/]*)(?::(?P<password>[^@/]*))?@)?"
    rf"(?P<hosts>{_HOST}(?:,{_HOST})*)/(?P<service>[^/?#@]+)(?:/(?P<db>\d*))?"
)


def master_client(url: str, sentinel_password: str | None, options: dict[str, Any]) -> Any:
    """The URL's user and password are the master's."""
    match = _URL.fullmatch(url)
    hosts = re.findall(_HOST, match["hosts"]) if match else []
    if not match or any(int(port or 0) > 65535 for _, port in hosts):
        raise UserError(
            "redis_url is not like redis+sentinel://[user:password@]host:port,host:port/service/0 "
            "(percent-encode the password)"
        )
    tls = {key: value for key, value in options.items() if key.startswith("ssl")}
    tls |= {"ssl": True} if url.startswith("rediss") else {}
    sentinels = Sentinel(  # type: ignore[no-untyped-call,unused-ignore]
        [(host.strip("[]"), int(port or _DEFAULT_PORT)) for host, port in hosts],
        sentinel_kwargs={"socket_timeout": _TIMEOUT_S, "password": sentinel_password, **tls},
    )
    login = {"username": match["user"], "password": match["password"]}
    options = options | tls | {key: unquote(value) for key, value in login.items() if value}
    return sentinels.master_for(unquote(match["service"]), db=int(match["db"] or 0), **options)
