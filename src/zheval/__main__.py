"""`python -m zheval`."""

from zheval.cli.program import main

main()
