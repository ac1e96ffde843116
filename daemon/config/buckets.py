"""How to reach the object store, for every setting that may be an s3:// address."""

import os
import re

from rerunwatch.daemon.config.settings import Settings, secret
from rerunwatch.daemon.errors import UserError

_ENDPOINT = re.compile(r"(https?)://[^\s/@?#]+(/[^\s@?#]*)?", re.IGNORECASE)


def is_bucket(place: str | None) -> bool:
    return str(place).startswith("s3://")


def s3_options(settings: Settings) -> dict[str, str]:
    """By the names of Apache Arrow's object_store, on which obstore and LanceDB are built.

    That reads the AWS_* variables itself, for whatever is left out here. These hold secrets.
    """
    variables = os.environ.get("AWS_ENDPOINT_URL") or os.environ.get("AWS_ENDPOINT")
    secret_key = secret(settings.s3_secret_key, settings.s3_secret_key_file)
    options = {
        "aws_region": settings.s3_region,
        "aws_access_key_id": settings.s3_access_key,
        "aws_secret_access_key": secret_key and secret_key.strip(),
    }
    if endpoint := settings.s3_endpoint or variables:
        if not (match := _ENDPOINT.fullmatch(endpoint)):
            raise UserError("s3_endpoint is not like https://host:port, with no keys in it")
        options["aws_endpoint"] = match[1].lower() + endpoint[match.end(1) :].rstrip("/")
        options["allow_http"] = "true" if match[1].lower() == "http" else None
    names = "aws_access_key_id", "aws_secret_access_key"
    if len({bool(options[name] or os.environ.get(name.upper())) for name in names}) > 1:
        raise UserError("s3_access_key and s3_secret_key must be given together")
    return {name: value for name, value in options.items() if value}
