import pytest

from tests.inputs.small_data import Opener


@pytest.fixture
def points(tmp_path):
    return Opener(tmp_path)


@pytest.fixture
def small_blocks(monkeypatch):
    """Makes tiny inputs span many blocks, batches and chunks, of sizes that do not line up."""
    monkeypatch.setattr("disco_dist.inputs.matrices.matrix._VALUES_PER_BLOCK", 21)
    monkeypatch.setattr("disco_dist.inputs.tables.table.MOST_ROWS_PER_BATCH", 9)
    monkeypatch.setattr("disco_dist.inputs.formats.text_table._BLOCK_CHARACTERS", 64)
    monkeypatch.setattr("disco_dist.inputs.formats.text_table._BLOCK_CHARACTERS_PER_COLUMN", 1)
    monkeypatch.setattr("disco_dist.inputs.formats.arrow_files._BLOCK_CHARACTERS", 64)


@pytest.fixture
def csv_file(tmp_path):
    def write(text, name="data.csv"):
        path = tmp_path / name
        path.write_bytes(text.encode() if isinstance(text, str) else text)
        return path

    return write
