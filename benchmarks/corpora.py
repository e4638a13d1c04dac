"""The news stories that the text benchmarks share."""

import sys

import pandas as pd

from qlab import lsa
from qlab.data import _registry


def load_news() -> list[str]:
    """Return Reuters-21578 from samples/reuters.jsonl.gz next to the data directory.

    qlab does not distribute it. If it is absent, the test collections are used instead.
    """
    path = _registry.get_data_directory().parent / "samples" / "reuters.jsonl.gz"
    if path.exists():
        return pd.read_json(path, lines=True)["text"].tolist()
    print(f"{path} is absent, so scientific abstracts are used instead of news.", file=sys.stderr)
    return [text for name in ("med", "cranfield", "cisi") for text in lsa.load(name).documents]


def load_labeled_news() -> pd.DataFrame | None:
    """Return the ``text`` and ``label`` of samples/ag-news-2000.csv, or None if it is absent."""
    path = _registry.get_data_directory().parent / "samples" / "ag-news-2000.csv"
    if not path.exists():
        print(f"{path} is absent, so the labelled news benchmark is skipped.", file=sys.stderr)
        return None
    table = pd.read_csv(path, names=["label", "title", "body"])
    return table.assign(text=table["title"] + " " + table["body"])[["text", "label"]]
