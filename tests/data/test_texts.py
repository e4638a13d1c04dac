import json

import numpy as np
import pandas as pd
import pytest

from qlab import QlabError
from qlab.data import read_documents
from qlab.data._texts import as_texts

TEXTS = ["The café, by the sea", 'A "quiet" beach\u2028at dawn', "NA"]


@pytest.mark.parametrize(
    ("name", "contents"),
    [
        ("a.csv", pd.DataFrame({"n": [1, 2, 3], "Review Text": TEXTS}).to_csv(index=False)),
        ("a.csv", pd.DataFrame({"n": [1, 2, 3], "said": TEXTS}).to_csv(index=False, sep=";")),
        ("a.jsonl", "\n".join(json.dumps({"body": text}, ensure_ascii=False) for text in TEXTS)),
        ("a.json", json.dumps(TEXTS, indent=2)),
        ("a.TXT", "\r\n\r\n".join(TEXTS)),
        ("a.txt", "label\ttext\n" + "\n".join(f"1\t{text}" for text in TEXTS)),
    ],
)
def test_read_documents_gives_the_same_texts_for_every_format(tmp_path, name, contents):
    (tmp_path / name).write_bytes(contents.encode())
    documents = read_documents(tmp_path / name)
    assert (documents.texts, list(documents.ids)) == (TEXTS, [1, 2, 3])


def test_read_documents_keeps_empty_files_and_notes_skipped_files(tmp_path):
    (tmp_path / "sub").mkdir()
    for name, text in {"a.txt": "one", "b.MD": "", "sub/c.md": "two\nlines", "d.pdf": "x"}.items():
        (tmp_path / name).write_text(text)
    documents = read_documents(tmp_path)
    assert documents.texts == ["one", "", "two\nlines"]
    assert list(documents.ids) == ["a.txt", "b.MD", "sub/c.md"]
    assert "'d.pdf'" in documents.notes[0]


def test_read_documents_keeps_a_record_without_text(tmp_path):
    (tmp_path / "a.jsonl").write_text('{"id": 12345678901234567891, "text": "x"}\n{"id": "007"}')
    documents = read_documents(tmp_path / "a.jsonl")
    assert (documents.texts, list(documents.ids)) == (["x", ""], ["12345678901234567891", "007"])


@pytest.mark.parametrize(
    ("name", "contents", "message"),
    [
        ("a.csv", "q,a\nwhy is it so,it just is so", "Set text_column to one of 'q', 'a'"),
        ("a.csv", "this row is already one of the texts\nand so is this one", "Set header"),
        ("a.jsonl", '{"text": "x"}\n\n{"text": }', "line 3: invalid JSON"),
        ("a.txt", "\n \n", "is empty"),
    ],
)
def test_read_documents_rejects_ambiguous_or_invalid_files(tmp_path, name, contents, message):
    (tmp_path / name).write_text(contents)
    with pytest.raises(QlabError, match=message):
        read_documents(tmp_path / name)


def test_as_texts_converts_missing_values_to_empty_strings():
    for texts in (
        ["a", None],
        pd.Series(["a", np.nan]),
        pd.DataFrame(["a", None]),
        iter(["a", ""]),
    ):
        assert as_texts(texts) == ["a", ""]


def test_as_texts_rejects_non_text_input():
    for invalid_input in ("a string", ["a", 3], [["a"]], pd.DataFrame({"a": ["x"], "b": ["y"]})):
        with pytest.raises(QlabError):
            as_texts(invalid_input)
