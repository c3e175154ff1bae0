"""`python -m zheval`."""

from zheval.cli import main

main()
