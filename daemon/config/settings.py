"""Settings: flags, then the environment, then a TOML file."""

import os
import re
import tomllib
from pathlib import Path
from typing import Annotated, Any, Literal

import msgspec

from rerunwatch.daemon.config.feed_list import (
    MAX_FEEDS,
    FeedSettings,
    add_headers,
    located,
    may_be_remote_list,
    parse_feed,
    read_text,
    relative_to,
)
from rerunwatch.daemon.errors import UserError
from rerunwatch.daemon.text import clean_text, is_url

_PREFIX = "RERUNWATCH_"
# Kubernetes sets these for a service whose name starts with the product's.
_INJECTED = re.compile(r"(^|_)(service_(host|port)|port$|port_\d+_(tcp|udp))")
_TABLES = {"aliases", "dayparts", "schedule_columns"}  # each layer adds to those below it
_PLACES = {"proof_dir", "archive"}  # each is a folder or an s3:// address
_BUCKET = re.compile(r"s3://[\w.-]+(/(?!\.\.?(/|$))[^/?#@\\\0-\x1f\x7f]+)*/?", re.ASCII | re.I)

Seconds = Annotated[float, msgspec.Meta(ge=1, le=3600)]
Megabytes = Annotated[float, msgspec.Meta(gt=0, le=10_000_000)]
Days = Annotated[float, msgspec.Meta(gt=0, le=3660)]


class Settings(msgspec.Struct, frozen=True, forbid_unknown_fields=True, kw_only=True):
    data_dir: Path | None = None
    redis_url: str | None = None
    redis_password: str | None = None
    redis_password_file: Path | None = None
    redis_ca_file: Path | None = None
    sentinel_password: str | None = None
    sentinel_password_file: Path | None = None
    mqtt_url: str | None = None
    mqtt_password: str | None = None
    mqtt_password_file: Path | None = None
    mqtt_ca_file: Path | None = None
    s3_endpoint: str | None = None
    s3_region: str | None = None
    s3_access_key: str | None = None
    s3_secret_key: str | None = None
    s3_secret_key_file: Path | None = None
    private_mqtt_port: Annotated[int, msgspec.Meta(ge=0, le=65535)] = 1883
    http: str | None = None
    http_password: str | None = None
    http_password_file: Path | None = None
    http_cert_file: Path | None = None
    http_key_file: Path | None = None
    upload_mb: Megabytes = 2000
    home_assistant: bool = False
    home_assistant_prefix: Annotated[str, msgspec.Meta(pattern=r"^[\w-]+(/[\w-]+)*$")] = (
        "homeassistant"
    )
    name: str | None = None
    pool: str | None = None
    max_feeds: Annotated[int, msgspec.Meta(ge=1, le=MAX_FEEDS)] = MAX_FEEDS
    handover_s: Annotated[float, msgspec.Meta(ge=0, le=3600)] = 45
    timezone: str | None = None
    day_start: str = "00:00"
    log_level: Literal["debug", "info", "warning", "error"] = "info"
    references: Path | None = None
    channels: str | None = None  # a file or a URL
    channels_refresh_s: Annotated[float, msgspec.Meta(ge=1, le=86_400)] = 240
    feeds: tuple[FeedSettings, ...] = ()
    aliases: dict[str, str] = {}
    dayparts: dict[str, str] = {}
    schedule: Path | None = None
    schedule_columns: dict[str, str] = {}
    schedule_dates: Literal["dmy", "mdy", "ymd"] | None = None
    schedule_feed: str | None = None
    schedule_sheet: str | None = None
    schedule_tolerance: str = "5m"
    schedule_reach: str = "3h"
    timeout_s: Seconds = 10
    max_lag_s: Seconds = 20
    black_s: Seconds = 5
    frozen_s: Seconds = 10
    silent_s: Seconds = 10
    skim: bool = True
    history: bool = True
    history_days: Days = 7
    history_mb: Megabytes = 2000
    archive: str | None = None
    archive_days: Days | None = None
    archive_pictures_mb: Megabytes = 50_000
    min_rerun_s: Annotated[float, msgspec.Meta(ge=2, le=3600)] = 4
    cache_mb: Megabytes = 256
    airings_days: Annotated[float, msgspec.Meta(ge=1, le=18000)] | None = None
    replaced_days: Days = 90
    proof: bool = True
    proof_dir: str | None = None
    proof_days: Days = 90
    proof_mb: Megabytes = 5000
    clips: bool = False
    clips_days: Days = 30
    clips_mb: Megabytes = 10_000

    def __repr__(self) -> str:
        return "Settings(...)"  # several of them are secrets

    def keeps_history(self, feed: FeedSettings) -> bool:
        return self.history if feed.history is None else feed.history

    def saves_clips(self, feed: FeedSettings) -> bool:
        return self.clips if feed.clips is None else feed.clips

    @property
    def has_remote_list(self) -> bool:
        """Whether the feeds can change while the settings do not."""
        return is_url(self.channels or "") or any(map(may_be_remote_list, self.feeds))

    @property
    def data_folder(self) -> Path:
        if self.data_dir:
            return self.data_dir
        import platformdirs

        return platformdirs.user_data_path("rerunwatch")


def secret(value: str | None, file: Path | None) -> str | None:
    return read_text(file).strip("\n") if file else value


def load_settings(config: Path | None = None, **flags: object) -> Settings:
    """Flags that are None were not given."""
    environment = _environment()
    config_variable = environment.pop("config", None)
    config = config or (Path(config_variable) if config_variable else None)
    layers = [_checked(_file(config), config.absolute().parent, str(config))] if config else []
    layers.append(_checked(environment, Path.cwd(), "the environment"))
    given = {key: value for key, value in flags.items() if value is not None}
    layers.append(_checked(given, Path.cwd(), "the command line"))
    values: dict[str, Any] = {}
    for layer in layers:
        for key in layer:  # a password overrides a lower layer's password file
            values.pop(f"{key}_file", None)
        values |= layer | {key: values.get(key, {}) | layer[key] for key in _TABLES & layer.keys()}
    return Settings(**values)


def _environment() -> dict[str, Any]:
    values = {
        key.removeprefix(_PREFIX).lower(): value
        for key, value in os.environ.items()
        if key.startswith(_PREFIX) and value.strip()
    }
    known = (*Settings.__struct_fields__, "config")
    for key in values:
        if key not in known and not _INJECTED.search(key):
            raise UserError(f"unknown setting {_PREFIX}{key.upper()} in the environment")
    return {
        key: value.split() if key == "feeds" else value
        for key, value in values.items()
        if key in known
    }


def _file(path: Path) -> dict[str, Any]:
    try:
        # Settings pasted from a web page are indented with no-break spaces.
        return tomllib.loads(read_text(path).replace("\N{NO-BREAK SPACE}", " "))
    except (tomllib.TOMLDecodeError, RecursionError) as error:
        raise UserError(f"{path}: is not valid TOML: {error}") from None


def _tidy(values: dict[str, Any]) -> dict[str, Any]:
    return {
        key.strip().lower().replace("-", "_"): (
            value.strip() if isinstance(value, str) and "password" not in key.lower() else value
        )
        for key, value in values.items()
    }


def _checked(values: dict[str, Any], folder: Path, origin: str) -> dict[str, Any]:
    """One layer's settings in their types, with paths made absolute."""
    values = {key: value for key, value in _tidy(values).items() if value != ""}
    for key in ("log_level", "schedule_dates"):
        if isinstance(values.get(key), str):
            values[key] = values[key].lower()
    for key in _TABLES & values.keys():
        values[key] = _table(values[key], origin)
    if isinstance(values.get("feeds"), list):
        values["feeds"] = [_feed(feed) for feed in values["feeds"]]
    for key, value in values.items():
        if isinstance(value, Path):
            values[key] = str(value)

    def to_path(_: type, value: Any) -> Path:
        if not isinstance(value, str):
            raise TypeError("Expected a path")
        if is_url(value):
            raise TypeError("Expected a path, not a URL")
        return folder / Path(value).expanduser()

    try:
        settings = msgspec.convert(values, Settings, strict=False, dec_hook=to_path)
    except msgspec.ValidationError as error:
        cause = str(error).replace("Object contains unknown field", "unknown setting")
        raise UserError(f"{origin}: {cause.replace('$.', '')}") from None
    checked = {key: getattr(settings, key) for key in values}
    if "feeds" in checked:
        checked["feeds"] = tuple(relative_to(folder, feed) for feed in settings.feeds)
    if settings.channels:
        checked["channels"] = located(folder, settings.channels, "the channel list")
    for key in _PLACES & checked.keys():
        checked[key] = _place(folder, str(checked[key]), f"{origin}: {key}")
    return checked


def _place(folder: Path, typed: str, what: str) -> str:
    """An absolute path, or `s3://bucket/prefix` without a last slash."""
    if not is_url(typed):
        return str(folder / Path(typed).expanduser())
    if not _BUCKET.fullmatch(typed):
        raise UserError(f"{what} must be a folder, or like s3://bucket/prefix with no keys in it")
    return "s3" + typed[2:].rstrip("/")


def _table(typed: Any, origin: str) -> Any:
    """A TOML table, repeated flags such as `WXYZ=one`, or such pairs with commas between."""
    typed = re.split(",(?=[^,]*=)", typed) if isinstance(typed, str) else typed
    if isinstance(typed, list | tuple):
        pairs = [str(pair).partition("=") for pair in typed]
        if lone := [name for name, equals, _ in pairs if not equals]:
            raise UserError(f"{origin}: {lone[0]!r} must be two names with = between them")
        typed = {name: value for name, _, value in pairs}
    if not isinstance(typed, dict):
        return typed
    return {clean_text(k): clean_text(v) if isinstance(v, str) else v for k, v in typed.items()}


def _feed(feed: Any) -> Any:
    if isinstance(feed, str):
        return msgspec.structs.asdict(parse_feed(feed))
    if not isinstance(feed, dict):
        return feed
    feed = _tidy(feed)
    if (headers := feed.pop("headers", None)) and isinstance(feed.get("url"), str):
        try:
            feed["url"] = add_headers(feed["url"], msgspec.convert(headers, dict[str, str]))
        except msgspec.ValidationError:
            raise UserError(
                'a feed\'s headers must be a table, as in { Referer = "..." }'
            ) from None
    return feed
