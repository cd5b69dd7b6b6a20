import shlex
from pathlib import Path
from typing import Annotated

from cyclopts import Parameter

from liftproof.cli.output import FILE_DEFAULTS, FileOptions
from liftproof.cli.studies import Folder, Json, WhatIf, show_study

Renamed = Annotated[str | None, Parameter(help="This column's name in a new experiment.")]


def run(
    folder: Folder,
    data: Annotated[Path, Parameter(help="The explored table, or a new experiment.")],
    /,
    *,
    treatment: Renamed = None,
    outcome: Renamed = None,
    id: Renamed = None,
    cluster: Renamed = None,
    propensity: Renamed = None,
    strata: Renamed = None,
    what_if: WhatIf = False,
    json: Json = False,
    reading: FileOptions = FILE_DEFAULTS,
) -> None:
    """Test an explored plan, or confirm a stored rule on a new experiment."""
    from liftproof.study.api import certify_folder

    design = {"id": id, "cluster": cluster, "propensity": propensity, "strata": strata}
    columns = {"treatment": treatment, "outcome": outcome, **design}
    command = shlex.join(["liftproof", "certify", folder.name, data.name])
    show_study(certify_folder(folder, reading.file(data), what_if, command, columns), folder, json)
