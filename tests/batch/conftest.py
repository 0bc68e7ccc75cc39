import pytest

pytest.importorskip("polars")

from nearplane.batch._tables import frames, npy, text
from nearplane.cli import main


@pytest.fixture(autouse=True)
def _in_own_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def small_blocks(monkeypatch):
    """A few rows to a block, so that small files cross many boundaries."""
    monkeypatch.setattr(text, "CHUNK_BYTES", 300)
    monkeypatch.setattr(frames, "BLOCK_CELLS", 200)
    monkeypatch.setattr(npy, "BLOCK_CELLS", 100)


@pytest.fixture(params=["one block", "many blocks"])
def any_blocks(request):
    if request.param == "many blocks":
        request.getfixturevalue("small_blocks")


@pytest.fixture
def command(capsys):
    """Runs the command line in this process, and returns its status, output and messages."""

    def run(line, *more):
        try:
            status = main([*line.split(), *more])
        except SystemExit as stop:
            status = stop.code
        return status, *capsys.readouterr()

    return run
