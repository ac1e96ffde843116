"""How to reach the object store, for every setting that may be an s3:// address."""

import os
import re

from rerunwatch.daemon.config.settings import Settings, secret
from rerunwatch.daemon.errors import UserError

# The clients panic on an address or a header that they cannot parse, so these are strict.
_ENDPOINT = re.compile(
    r"(https?)://(?:[\w.-]+|\[[\da-f:.]+\])(?::(\d{1,5}))?(?:/[\w./~%-]*)?", re.ASCII | re.I
)
_REGION, _KEY = re.compile(r"[\w.-]*", re.ASCII), re.compile(r"[ -~]*")


def is_bucket(place: str | None) -> bool:
    return str(place).startswith("s3://")


def s3_options(settings: Settings) -> dict[str, str]:
    """By the names of Apache Arrow's object_store, on which obstore and LanceDB are built.

    That reads the other AWS_* variables itself. These hold secrets.
    """
    secret_key = secret(settings.s3_secret_key, settings.s3_secret_key_file)
    options = {
        "aws_region": (region := _given(settings.s3_region, "AWS_REGION")),
        "aws_access_key_id": (key := _given(settings.s3_access_key, "AWS_ACCESS_KEY_ID")),
        "aws_secret_access_key": (secret_key := _given(secret_key, "AWS_SECRET_ACCESS_KEY")),
    }
    if endpoint := _given(settings.s3_endpoint, "AWS_ENDPOINT_URL", "AWS_ENDPOINT"):
        if not (match := _ENDPOINT.fullmatch(endpoint)) or int(match[2] or 0) > 65535:
            raise UserError("s3_endpoint is not like https://host:port, with no keys in it")
        options["aws_endpoint"] = match[1].lower() + endpoint[match.end(1) :].rstrip("/")
        options["allow_http"] = "true" if match[1].lower() == "http" else ""
    if not _REGION.fullmatch(region):
        raise UserError("s3_region is not like eu-west-3")
    if not _KEY.fullmatch(key):
        raise UserError("s3_access_key has a line break, or a character that is not ASCII")
    if bool(key) != bool(secret_key):
        raise UserError("s3_access_key and s3_secret_key must be given together")
    return {name: value for name, value in options.items() if value}


def _given(setting: str | None, *variables: str) -> str:
    return next(filter(None, [setting, *map(os.environ.get, variables)]), "").strip()
