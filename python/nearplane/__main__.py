"""`python -m nearplane` is the `nearplane` command."""

import sys

from nearplane.cli import main

if __name__ == "__main__":
    sys.exit(main())
