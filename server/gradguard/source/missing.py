"""How a reason says that a package is not installed. What comes of an unknown value passes that ending on."""

from __future__ import annotations

_START, _END = "the package `", "`, which is not installed"


def not_installed(package: str) -> str:
    return _START + package + _END


def missing_package(reason: str) -> str:
    """Empty if that is not the cause."""
    return reason.removesuffix(_END).rpartition(_START)[2] if reason.endswith(_END) else ""


def unknown_call_of(label: str, package: str) -> str:
    """`package` is the missing one that the callee comes from, or empty."""
    if package:
        return f"a call of {f'`{label}`' if label else 'something'}, from {not_installed(package)}"
    return f"a call of `{label}`, which is not known" if label else "a call of something unknown"
