import pandas as pd
import pytest

from qlab import QlabError, qsvd

ROW_NAMES = pd.Index(["a", "b", "c"])


@pytest.fixture
def metadata_path(tmp_path):
    path = tmp_path / "about.csv"
    path.write_text("site,sample,age\nGut,c,3\ngut,a,4\nskin,z,5\n")
    return path


def test_read_labels_aligns_labels_with_row_names(metadata_path):
    labels = qsvd.read_labels(metadata_path, "site", ROW_NAMES)
    assert labels.tolist() == ["Gut", "", "Gut"]
    assert "1 of 3 rows have no label in about.csv." in labels.attrs["notes"]


def test_read_labels_requires_a_column_if_several_are_possible(metadata_path):
    with pytest.raises(QlabError, match="Set labels to one of 'site', 'age'"):
        qsvd.read_labels(metadata_path, rows=ROW_NAMES)


def test_read_labels_rejects_a_table_without_the_row_names(metadata_path):
    with pytest.raises(QlabError, match="names the rows"):
        qsvd.read_labels(metadata_path, "site", pd.Index(["x"]))


def test_read_labels_rejects_duplicate_row_names(metadata_path):
    metadata_path.write_text("sample,site\na,gut\na,skin\n")
    with pytest.raises(QlabError, match="several rows for 'a'"):
        qsvd.read_labels(metadata_path, rows=ROW_NAMES)
