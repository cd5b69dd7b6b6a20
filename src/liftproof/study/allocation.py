"""How alpha is divided, before any evaluation outcome is read. No level passes between parts."""

from dataclasses import dataclass

from liftproof.study.question import Question
from liftproof.study.source import Design

# The family's sums cost a pass per pair of columns. Past this, learned rules do as well.
MOST_FAMILY_ROWS = 2_000_000
ONE_SHOT_SHARES = (0.2, 0.62, 0.05, 0.08, 0.03, 0.02)


@dataclass(frozen=True)
class Allocation:
    """Error rates that add up to alpha. A gain is over treating nobody; rivals are other arms."""

    tree: float
    family_gain: float
    family_rivals: float
    learned_gain: float
    learned_rivals: float
    ceiling: float

    @classmethod
    def of(cls, question: Question, design: Design, reuse_training: bool) -> "Allocation":
        # The family has every rule of up to two conditions, which steering may have ruled out.
        confined = question.steered or question.max_depth in (0, 1)
        if question.method == "tree":
            shares = (1.0, 0.0, 0.0, 0.0, 0.0, 0.0)
        elif confined or design.mixed_clusters or design.thinned or design.rows > MOST_FAMILY_ROWS:
            shares = (0.2, 0.0, 0.0, 0.55, 0.22, 0.03)
        elif reuse_training:
            shares = ONE_SHOT_SHARES
        else:
            shares = (0.2, 0.35, 0.05, 0.27, 0.1, 0.03)
        return cls(*(question.alpha * share for share in shares))
