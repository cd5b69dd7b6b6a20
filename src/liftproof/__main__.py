from liftproof.cli import program

raise SystemExit(program())
