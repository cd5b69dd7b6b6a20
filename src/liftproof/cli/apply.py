from pathlib import Path
from typing import Annotated

from cyclopts import Parameter

from liftproof.cli.output import FILE_DEFAULTS, FileOptions, show
from liftproof.cli.studies import Folder, Json, stored_study
from liftproof.progress import note
from liftproof.wording import number, text_table


def run(
    folder: Folder,
    data: Annotated[Path, Parameter(help="The rows to decide on.")],
    /,
    *,
    out: Annotated[Path, Parameter(help="A CSV or Parquet file: the input plus `action`.")],
    holdout: Annotated[float, Parameter(help="Keep this share untreated, at random.")] = 0.0,
    json: Json = False,
    reading: FileOptions = FILE_DEFAULTS,
) -> None:
    """Give each row of a table its action."""
    rollout = stored_study(folder).apply(reading.file(data), out, holdout=holdout)
    for message in rollout.notes:
        note(message)
    text = text_table(("action", "rows"), [(arm, f"{n:,}") for arm, n in rollout.counts.items()])
    show(text + (f"\nKnown spend: {number(rollout.spend)}" if rollout.spend else ""), rollout, json)
