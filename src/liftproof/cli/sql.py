import sys
from typing import Annotated

from cyclopts import Parameter

from liftproof.cli.output import show
from liftproof.cli.studies import Folder, Json, stored_study


def run(
    folder: Folder,
    /,
    *,
    dialect: Annotated[
        str, Parameter(help="duckdb, postgres, spark, bigquery or snowflake.")
    ] = "duckdb",
    json: Json = False,
) -> None:
    """Print a study's rule as a SQL expression."""
    sql = stored_study(folder).policy.to_sql(dialect)
    if json or sys.stdout.isatty():
        show(sql, {"dialect": dialect, "sql": sql}, json)
    else:
        print(sql)  # Into a file or a pipe, labels must stay exactly as they are.
