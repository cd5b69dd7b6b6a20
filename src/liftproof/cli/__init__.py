"""The `liftproof` command. Each module named in COMMANDS has one function, `run`."""

import gc
import os
import sys
import warnings
from collections.abc import Sequence
from importlib import import_module

from liftproof import __version__
from liftproof.errors import InputError
from liftproof.progress import note
from liftproof.wording import printable

COMMANDS: tuple[str, ...] = (
    "demo",
    "analyze",
    "explore",
    "certify",
    "apply",
    "sql",
    "size",
    "evaluate",
    "tree",
    "calibrate",
    "recourse",
    "verify",
)


def program() -> int:
    """`main` in a process of its own, where tidying up after imports is a third of a short run."""
    gc.set_threshold(200_000)
    status = main()
    gc.freeze()
    return status


def main(arguments: Sequence[str] | None = None) -> int:
    """Run one command. The status is 0 when done, 1 when a check failed and 2 for bad input."""
    from cyclopts import App, CycloptsError, Parameter

    app = App(
        name="liftproof",
        help="Who should get the treatment, does it pay, and how sure are we?",
        version=__version__,
        help_format="plaintext",
        default_parameter=Parameter(negative=()),
        result_action="return_value",
        suppress_keyboard_interrupt=False,
    )
    for position, name in enumerate(COMMANDS):
        app.command(import_module(f"liftproof.cli.{name}").run, name=name, sort_key=position)
    try:
        with warnings.catch_warnings():
            warnings.showwarning = lambda message, *_, **__: note(f"Warning: {message}")
            return app(arguments, exit_on_error=False, print_error=False) or 0
    except (InputError, CycloptsError) as error:
        print("Error:", "\n".join(map(printable, str(error).splitlines())), file=sys.stderr)
        return 2
    except KeyboardInterrupt:
        print("Stopped.", file=sys.stderr)
        return 130
    except BrokenPipeError:
        # Python flushes standard output again at exit, which would print a traceback.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 0
