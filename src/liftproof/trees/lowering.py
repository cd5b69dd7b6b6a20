"""A tree with derived columns, restated as thresholds and sets on its plain ones."""

from dataclasses import replace

from liftproof.errors import InputError
from liftproof.trees.derived import Chain, Within
from liftproof.trees.flat import Branch, FlatTree, Leaf
from liftproof.trees.rules import Split

MAX_NODES = 200_000
Sized = tuple[Leaf | Branch, int]  # A subtree, and its nodes once shared parts are copied out.


def on_plain_columns(tree: FlatTree) -> FlatTree:
    """The same predictions. Ranges and chains unfold, and a formula is refused by name."""
    done: dict[int, Sized] = {}
    for node in reversed(range(tree.n_nodes)):
        if tree.is_leaf(node):
            done[node] = Leaf(tree.value[node]), 1
        else:
            sides = done.pop(int(tree.left[node])), done.pop(int(tree.right[node]))
            done[node] = _unfolded(tree.split(node), *sides)
    root, size = done[0]
    if size > MAX_NODES:
        raise InputError(
            f"The tree's ranges unfold into over {MAX_NODES:,} nodes. Fit a shallower tree."
        )
    return FlatTree.build(tree.features, root, tree.incomplete, tree.binary)


def _unfolded(split: Split, left: Sized, right: Sized) -> Sized:
    column = split.derived
    if column is None:
        return Branch(split, left[0], right[0]), left[1] + right[1] + 1
    if isinstance(column, Within):
        upper = replace(split, threshold=column.high, derived=None)
        return _unfolded(Split(column.name, column.low), right, _unfolded(upper, left, right))
    if isinstance(column, Chain):
        for step, goes_left in reversed(column.steps):
            left = _unfolded(step, *((left, right) if goes_left else (right, left)))
        return left
    raise InputError(
        f"The tree splits on the derived column {column.name!r}, and only rules on single columns "
        "are supported here. Refit it without formulas, or add that column to the table."
    )
