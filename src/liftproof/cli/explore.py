from pathlib import Path
from typing import Annotated

from cyclopts import Parameter

from liftproof.cli.output import FILE_DEFAULTS, FileOptions, show
from liftproof.cli.question import QuestionOptions
from liftproof.cli.studies import Json
from liftproof.progress import note


def run(
    data: Annotated[Path, Parameter(help="The experiment's table.")],
    /,
    *,
    question: QuestionOptions,
    out: Annotated[Path | None, Parameter(help="A folder for the plan.")] = None,
    json: Json = False,
    reading: FileOptions = FILE_DEFAULTS,
) -> None:
    """Make a plan from training rows only. Repeat freely, then certify once."""
    from liftproof.study.api import explore

    plan = explore(reading.file(data), out=out, **question.keywords())
    show(repr(plan), plan, json)
    if out is not None:
        note(f"Saved in {out}. Test it with: liftproof certify {out} {data}")
