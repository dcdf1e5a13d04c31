"""`python -m optimizer` is the `optimize-description` program."""

from optimizer.cli.app import main

main()
