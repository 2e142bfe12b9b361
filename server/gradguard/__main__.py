import os
import sys

if __name__ == "__main__":
    # `python -m` puts the current folder first, where a checked project's `json.py` would be imported and run.
    if sys.path[0] == os.getcwd():
        sys.path[0] = os.path.dirname(os.path.dirname(__file__))

    from gradguard.cli import main

    sys.exit(main())
