"""Starts the bundled server. Run it with `python -I -S`, so that only the bundle and the standard library are imported.

With `--probe` it describes the interpreter instead. That part also runs on Pythons too old for the server.
"""

import json
import sys
from importlib.machinery import EXTENSION_SUFFIXES
from pathlib import Path

LIBRARIES = Path(__file__).resolve().parent / "libraries"
OLDEST = (3, 10)
VERSION = ".".join(map(str, sys.version_info[:2]))

if sys.argv[1:] == ["--probe"]:
    parser = LIBRARIES / "shared" / "libcst" / ("native" + EXTENSION_SUFFIXES[0])
    runs = sys.version_info >= OLDEST
    print(json.dumps({"path": sys.executable, "version": VERSION, "runs": runs, "fixes": runs and parser.exists()}))
else:
    sys.path += [str(LIBRARIES / VERSION), str(LIBRARIES / "shared")]
    from gradguard.lsp.server import serve

    sys.exit(serve())
