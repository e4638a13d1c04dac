import pytest

from qlab import QlabError
from qlab._utils.files import compute_checksum, decode_text, read_bytes


def read_text(path, encoding=None):
    return decode_text(read_bytes(path), path.name, encoding)[0]


@pytest.mark.parametrize(
    ("text", "encoding"),
    [
        ("A,B\n✓,✗\n✓,✓\n", "utf-8"),
        ("x,y\n½,°C\n", "utf-8"),
        ("order,A\nDeru 👩‍🔬 ✅,yes\n是,否\n", "utf-8"),
        ("plain,text\n1,2\n", "ascii"),
        ("", "ascii"),
        ("a,b\n1,é\n", "utf-16"),
        ("a,b\n1,é\n", "utf-8-sig"),
        ("text\nTrès bon produit, je suis déçu à cause de ça\n", "cp1252"),
        ("site,v\nSão Paulo,1\nZürich,3\nMálaga,4", "cp1252"),
        ("text\nIt’s “great” – really\n", "cp1252"),
        ("город;население\nМосква и область;1\n", "cp1251"),
        ("κείμενο\nΗ θάλασσα είναι ήρεμη σήμερα και τα παιδιά παίζουν στην παραλία\n", "cp1253"),
    ],
)
def test_decode_text_detects_common_encodings(tmp_path, text, encoding):
    (tmp_path / "a").write_bytes(text.encode(encoding))
    assert read_text(tmp_path / "a") == text


def test_decode_text_uses_an_explicit_encoding(tmp_path):
    (tmp_path / "a").write_bytes("Łódź".encode("cp1250"))
    assert read_text(tmp_path / "a", "cp1250") == "Łódź"
    with pytest.raises(QlabError, match="cannot be read as utf-8"):
        read_text(tmp_path / "a", "utf-8")


def test_compute_checksum_ignores_system_metadata_files(tmp_path):
    (tmp_path / "a.csv").write_text("1")
    original_checksum = compute_checksum(tmp_path)
    for name in (".DS_Store", "._a.csv", "Thumbs.db"):
        (tmp_path / name).write_text("x")
    assert compute_checksum(tmp_path) == original_checksum
    (tmp_path / ".settings").write_text("x")
    assert compute_checksum(tmp_path) != original_checksum
