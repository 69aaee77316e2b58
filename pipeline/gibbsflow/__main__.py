"""`python -m gibbsflow`."""

import sys

from gibbsflow._cli import main

if __name__ == "__main__":
    sys.exit(main())
