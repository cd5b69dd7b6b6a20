"""Terminal and HTML rendering. Computes nothing."""

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from liftproof.study.results import Study


def study_files(study: "Study") -> dict[str, str]:
    """The files that stand beside a stored study, by name."""
    return {"policy.sql": study.policy.to_sql() + "\n", "report.html": study.to_html()}
