"""Self-contained HTML pages, and the same content for notebooks."""

from collections.abc import Mapping
from functools import cache
from typing import TYPE_CHECKING, Any

from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup

from liftproof import __version__
from liftproof.charts import Chart
from liftproof.report.drawing import Drawing
from liftproof.wording import number, printable

if TYPE_CHECKING:
    from liftproof.curves.evaluation import Evaluation
    from liftproof.study.results import Study


def study_page(study: "Study", whole: bool = True) -> str:
    from liftproof.report.study_view import StudyView

    view = StudyView(study)
    return _render("study.html", whole, title=view.title(), view=view, study=study)


def evaluation_page(evaluation: "Evaluation", whole: bool = True) -> str:
    title = f"Scores compared on {evaluation.outcome}"
    drawings = list(map(Drawing.of, evaluation.charts()))
    return _render("evaluation.html", whole, title=title, result=evaluation, drawings=drawings)


def tree_page(*, title: str, svg: str, text: str, sql: str, facts: Mapping[str, str]) -> str:
    """`svg` is trusted markup, as `to_svg` writes it. All else is text."""
    return _render("tree.html", True, title=title, svg=Markup(svg), text=text, sql=sql, facts=facts)


def chart_fragment(chart: Chart, caption: str) -> str:
    return _render(
        "chart.html", False, title=chart.title, drawing=Drawing.of(chart), caption=caption
    )


def _render(name: str, whole: bool, **content: Any) -> str:
    return _templates().get_template(name).render(whole=whole, version=__version__, **content)


@cache
def _templates() -> Environment:
    environment = Environment(
        loader=PackageLoader("liftproof.report"),
        autoescape=True,
        undefined=StrictUndefined,
        finalize=_as_text,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters["number"] = number
    return environment


def _as_text(value: Any) -> Any:
    """Escaping stops markup. This stops characters that would hide or reorder the text."""
    if isinstance(value, str) and not isinstance(value, Markup):
        return "\n".join(map(printable, value.split("\n")))
    return value
