"""What the commands share: lists in one option, and the two forms of output."""

from typing import Any

from liftproof import stored
from liftproof.wording import printable


def names(option: str | None) -> list[str]:
    """The items of a comma-separated option."""
    return [name.strip() for name in (option or "").split(",") if name.strip()]


def show(text: str, document: Any, json: bool) -> None:
    if json:
        print(stored.dumps(document), end="")
    else:
        print("\n".join(map(printable, text.splitlines())))
