"""The parts of the product that are installed only on request."""

from importlib.util import find_spec

from rerunwatch.daemon.errors import UserError


def require_extra(extra: str, module: str, what: str) -> None:
    """`module` is one that the extra brings. It is not imported."""
    if find_spec(module) is None:
        raise UserError(f"{what} needs the extra {extra!r}: pip install 'rerunwatch[{extra}]'")
