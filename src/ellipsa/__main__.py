"""`python -m ellipsa` is the `ellipsa` command."""

from ellipsa.cli import main

raise SystemExit(main())
