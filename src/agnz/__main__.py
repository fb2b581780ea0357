"""`python -m agnz`."""

from agnz.cli.app import main

raise SystemExit(main())
