from fastpalm.cli import main

raise SystemExit(main())
