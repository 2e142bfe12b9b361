"""Builds dist/gradguard-VERSION-TARGET.vsix: the client, the server and its libraries for each supported CPython."""

from __future__ import annotations

import argparse
import filecmp
import json
import platform
import re
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Iterable
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
PYTHONS = ("3.15", "3.14", "3.13", "3.12", "3.11", "3.10")
# VS Code's name for a platform, and uv's.
TARGETS = {
    "linux-x64": "x86_64-manylinux_2_28",
    "linux-arm64": "aarch64-manylinux_2_28",
    "darwin-x64": "x86_64-apple-darwin",
    "darwin-arm64": "aarch64-apple-darwin",
    "win32-x64": "x86_64-pc-windows-msvc",
    "win32-arm64": "aarch64-pc-windows-msvc",
}
NO_LIBCST_WHEEL = {("darwin-x64", "3.15")}
NOT_PACKAGES = {"bin", ".lock", "__pycache__"}
# jedi's stubs for other people's packages are four fifths of all files.
UNUSED_FOLDERS = shutil.ignore_patterns("tests", "stubs", "django-stubs")


def this_platform() -> str:
    return f"{sys.platform}-{'arm64' if platform.machine().lower() in ('arm64', 'aarch64') else 'x64'}"


def run(*command: str | Path, cwd: Path = ROOT) -> None:
    subprocess.run(command, cwd=cwd, check=True)


def node_tool(name: str) -> str:
    return shutil.which(name, path=ROOT / "node_modules" / ".bin") or sys.exit(f"{name} is missing: run `npm ci`")


def conflicts(new: Path, old: Path) -> bool:
    if new.is_dir():
        return any(conflicts(child, old / child.name) for child in new.iterdir())
    return old.exists() and not filecmp.cmp(new, old, shallow=False)


def bundle_libraries(libraries: Path, target: str) -> None:
    """A package goes to `shared`, where each Python's native modules lie side by side, unless its release differs."""
    for python in PYTHONS:
        if (target, python) in NO_LIBCST_WHEEL:
            continue
        with tempfile.TemporaryDirectory() as folder:
            # uv, because pip evaluates markers for the running Python, not for the one it installs for.
            wanted = ["--python-version", python, "--python-platform", TARGETS[target], "--only-binary", ":all:"]
            uv = [sys.executable, "-m", "uv", "pip", "install", "--quiet", "--link-mode", "hardlink"]
            run(*uv, "--target", folder, *wanted, "-r", "pyproject.toml", "--excludes", "client/unbundled.txt")
            names = {entry.name for entry in Path(folder).iterdir()}
            for name in sorted(names - NOT_PACKAGES):
                package = Path(folder, name)
                home = libraries / (python if conflicts(package, libraries / "shared" / name) else "shared")
                home.mkdir(parents=True, exist_ok=True)
                if package.is_dir():
                    shutil.copytree(package, home / name, ignore=UNUSED_FOLDERS, dirs_exist_ok=True)
                else:
                    shutil.copy(package, home)
    server = ROOT / "server" / "gradguard"
    shutil.copytree(server, libraries / "shared" / "gradguard", ignore=shutil.ignore_patterns("__pycache__"))


def notices(bundled_files: Iterable[str]) -> str:
    """The licence of each JavaScript package in the bundle. The Python packages bring theirs along."""
    matches = (re.match(r".*node_modules/(?:@[^/]+/)?[^/]+", name) for name in bundled_files)
    sections = ["extension.js holds the packages below. Those in libraries/ have their licences in *.dist-info."]
    for package in sorted({ROOT / match[0] for match in matches if match}):
        manifest = json.loads((package / "package.json").read_bytes())
        files = sorted(path for path in package.iterdir() if re.match(r"licen[cs]e|thirdparty", path.name, re.I))
        texts = [path.read_text("utf-8").strip() for path in files] or sys.exit(f"{package} has no licence file")
        sections.append("\n\n".join([f"{'=' * 80}\n{manifest['name']} {manifest['version']}", *texts]))
    return "\n\n".join(sections) + "\n"


def bundle_client(stage: Path) -> None:
    options = ["--bundle", "--minify", "--platform=node", "--external:vscode", "--log-level=warning"]
    inputs = stage / "inputs.json"
    options += [f"--outfile={stage / 'extension.js'}", f"--metafile={inputs}"]
    run(node_tool("esbuild"), "client/src/extension.ts", *options)
    (stage / "ThirdPartyNotices.txt").write_text(notices(json.loads(inputs.read_bytes())["inputs"]), "utf-8")
    inputs.unlink()
    (stage / "client").mkdir()
    for name in ("package.json", "LICENSE", "client/icon.png"):
        shutil.copy(ROOT / name, stage / name)
    for name in ("README.md", "launch.py"):
        shutil.copy(ROOT / "client" / name, stage)
    (stage / ".vscodeignore").touch()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--target", choices=TARGETS, default=this_platform())
    parser.add_argument("--for-tests", type=Path, metavar="FILE", help="write FILE, which is never released")
    args = parser.parse_args()
    version = json.loads((ROOT / "package.json").read_text("utf-8"))["version"]
    vsix = (args.for_tests or ROOT / "dist" / f"gradguard-{version}-{args.target}.vsix").resolve()
    vsix.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory() as folder:
        stage = Path(folder)
        bundle_client(stage)
        bundle_libraries(stage / "libraries", args.target)
        options = ["--no-dependencies", "--allow-missing-repository", "--target", args.target]
        if args.for_tests:  # vsce's search for secrets takes most of the build's time
            options += ["--allow-package-all-secrets", "--allow-package-env-file"]
        run(node_tool("vsce"), "package", *options, "--out", vsix, cwd=stage)


if __name__ == "__main__":
    main()
