"""The check for optional dependencies."""

from importlib.util import find_spec


def require_extra(extra: str, *modules: str) -> None:
    """Raise a one-line ImportError that names `extra`, unless all of `modules` are installed."""
    for module in modules:
        if find_spec(module) is None:
            raise ImportError(
                f"This needs {module}, from the '{extra}' extra. In nearplane's source folder, "
                f"run: pip install '.[{extra}]'",
                name=module,
            )
