"""Set up liftproof in .venv and run it. Needs nothing but Python 3.11 or later.

python run.py demo       any liftproof command
python run.py test       lint, types and tests; further arguments go to pytest
"""

import hashlib
import os
import subprocess
import sys
import venv
from pathlib import Path

ROOT = Path(__file__).resolve().parent
HOME = ROOT / ".venv"
PYTHON = HOME / ("Scripts/python.exe" if os.name == "nt" else "bin/python")


def install(extras: str) -> None:
    """Install the project once for each version of its requirements."""
    requirements = (ROOT / "pyproject.toml").read_bytes() + extras.encode()
    done = HOME / f"installed-{hashlib.sha256(requirements).hexdigest()[:12]}"
    if done.exists():
        return
    print(f"Installing into {HOME}. This happens once.", file=sys.stderr)
    if not PYTHON.exists():
        venv.create(HOME, with_pip=True, symlinks=os.name != "nt")
    target = f".[{extras}]" if extras else "."
    if subprocess.call(
        [PYTHON, "-m", "pip", "install", "-qe", target], cwd=ROOT, stdout=sys.stderr
    ):
        sys.exit("The installation failed; pip's message is above.")
    done.touch()


def main(arguments: list[str]) -> int:
    if sys.version_info < (3, 11):  # noqa: UP036
        sys.exit("liftproof needs Python 3.11 or later.")
    if arguments[:1] != ["test"]:
        install("")
        return subprocess.call([PYTHON, "-m", "liftproof", *arguments])
    install("test,spark" if os.environ.get("LIFTPROOF_REQUIRE_TOOLS") else "test")
    # Two workers fill two cores, and more threads inside them would only wait on each other.
    threads = dict.fromkeys(("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS"), "1")
    steps = [
        ["ruff", "check"],
        ["ruff", "format", "--check"],
        ["mypy"],
        ["pytest", "-q", "-n", "2", "--dist", "loadfile", *arguments[1:]],
    ]
    for step in steps:
        if status := subprocess.call([PYTHON, "-m", *step], cwd=ROOT, env=os.environ | threads):
            return status
    return 0


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
