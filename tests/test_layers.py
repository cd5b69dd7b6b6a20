"""A package imports only from those before it."""

import ast
from pathlib import Path

import liftproof

ORDER = [
    "table", "trees", "calibration", "claims", "effects", "curves", "recourse", "study",
    "report", "cli",
]  # fmt: skip
SOURCE = Path(liftproof.__file__).parent


def imports(node, lazy=False):
    if isinstance(node, ast.ImportFrom):
        yield from ((f"{node.module}.{alias.name}", lazy) for alias in node.names)
    elif isinstance(node, ast.Import):
        yield from ((alias.name, lazy) for alias in node.names)
    for child in ast.iter_child_nodes(node):
        yield from imports(child, lazy or isinstance(node, ast.FunctionDef))


def test_imports_point_one_way():
    wrong = []
    for rank, package in enumerate(ORDER):
        for path in (SOURCE / package).rglob("*.py"):
            for name, lazy in imports(ast.parse(path.read_text(encoding="utf-8"))):
                root, target = [*name.split("."), ""][:2]
                displays = lazy and target == "report"
                if root == "liftproof" and target in ORDER[rank + 1 :] and not displays:
                    wrong.append(f"{path.relative_to(SOURCE)} imports {name}")
    assert wrong == []
