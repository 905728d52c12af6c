"""``python -m midge``, for where the ``midge`` command is not on the path."""

import sys

from midge.cli import main

if __name__ == "__main__":
    sys.exit(main())
