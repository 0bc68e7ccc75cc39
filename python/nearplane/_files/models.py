"""Saving and loading models."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from nearplane._files.archive import ArchiveReader, write_archive
from nearplane._files.atomic import atomic_write
from nearplane._files.codec import Encoder, decode
from nearplane._state import FORMAT_VERSION, Persistent, check_format_version
from nearplane._version import __version__


def save(model: Any, path: str | os.PathLike[str]) -> None:
    """Write a nearplane model to a file that holds data only, and that later releases open.

    An existing file is replaced only once the new one is complete.

    Parameters
    ----------
    model : estimator or KDTree
    path : str or path-like
        By convention it ends in ".npl".

    Raises
    ------
    ValueError
        If the model is not one of nearplane's, or has a parameter that is code, such as a
        callable kernel, metric or scorer. Pickle can store those.
    """
    if not isinstance(model, Persistent):
        raise ValueError(
            f"save(model, path) takes a nearplane model, not a {type(model).__name__}. Use "
            "pickle for other objects."
        )
    check_model_path(path)
    encoder = Encoder()
    manifest = {
        "format_version": FORMAT_VERSION,
        "nearplane_version": __version__,
        "model": encoder.encode(model, type(model).__name__),
    }
    with atomic_write(path) as file:
        write_archive(file, manifest, encoder.arrays)


def check_model_path(path: str | os.PathLike[str]) -> None:
    if os.path.exists(path) and not os.path.isfile(path):
        raise ValueError(f"{os.fspath(path)} is a folder, a pipe or a device. Name a file.")


def load(path: str | os.PathLike[str]) -> Any:
    """Read a model written by `save`. Nothing in the file is run as code.

    Arrays of 1 MiB or more are mapped read-only, so processes share them. While the model is in
    use its file may be deleted or saved over, but not rewritten in place.

    Parameters
    ----------
    path : str or path-like

    Raises
    ------
    ValueError
        If the file is truncated, altered, not a model, or in a newer format.
    """
    with open(path, "rb") as file:
        with _blaming(path):
            archive = ArchiveReader(file)
            manifest = archive.manifest()
            version = manifest["format_version"]
        check_format_version(version)
        with _blaming(path):
            archive.verify()
            model = decode(manifest["model"], archive.array)
            if not isinstance(model, Persistent):
                raise ValueError("it holds no model")
    return model


@contextmanager
def _blaming(path: str | os.PathLike[str]) -> Iterator[None]:
    """Damage can surface as nearly any error, from zipfile, json, NumPy or SciPy."""
    try:
        yield
    except ImportError, MemoryError:
        raise
    except Exception as error:
        raise ValueError(
            f"{os.fspath(path)} is not a nearplane model file, or is damaged "
            f"({type(error).__name__}: {error})."
        ) from error
