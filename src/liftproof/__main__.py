from liftproof.cli import main

raise SystemExit(main())
