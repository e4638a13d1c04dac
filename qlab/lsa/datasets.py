"""Test collections: documents, queries, and which documents are relevant to each."""

import re
import tarfile
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from qlab import data
from qlab._utils.errors import check_choice

__all__ = ["ARCHIVES", "load", "load_example"]

# The display name, and the archive members that hold the documents, queries and judgments.
ARCHIVES = {
    "med": ("MED", "MED.ALL", "MED.QRY", "MED.REL"),
    "cranfield": ("Cranfield", "cran.all.1400", "cran.qry", "cranqrel"),
    "cisi": ("CISI", "CISI.ALL", "CISI.QRY", "CISI.REL"),
}


@dataclass(frozen=True, repr=False)
class Collection:
    """A retrieval test collection.

    Attributes
    ----------
    name : str
        The display name.
    documents : list of str
        The texts to search.
    queries : list of str
        The queries that have relevance judgments.
    relevant : list of ndarray
        For each query, the indices of its relevant ``documents``.
    """

    name: str
    documents: list[str]
    queries: list[str]
    relevant: list[np.ndarray]

    def __repr__(self) -> str:
        return f"{self.name}: {len(self.documents):,} documents, {len(self.queries):,} queries"


def load(name: str) -> Collection:
    """Load a test collection, downloading it on first use.

    Parameters
    ----------
    name : {"med", "cranfield", "cisi", "nine_titles"}
        The collection. "nine_titles" is the built-in example of Deerwester et al. (1990).

    Returns
    -------
    Collection
        The documents of "med", "cranfield" and "cisi" are titles and abstracts.
    """
    name = re.sub("[ -]", "_", str(name).lower())
    check_choice("collection", name, [*ARCHIVES, "nine_titles"])
    if name == "nine_titles":
        # The example of Deerwester et al. 1990, Table 2.
        titles = load_example("nine_titles")
        return Collection("nine titles", titles, ["human computer interaction"], [np.arange(5)])

    title, *members = ARCHIVES[name]
    (path,) = data.fetch(name).values()
    with tarfile.open(path) as archive:
        streams = (archive.extractfile(member) for member in members)
        documents, queries, judgments = (
            stream.read().decode("latin-1") for stream in streams if stream
        )
    relevant: dict[int, set[int]] = {}
    for fields in map(str.split, filter(str.strip, judgments.splitlines())):
        # MED has the document in the third field. Cranfield has a grade there, −1 for irrelevant.
        if fields[2] != "-1":
            document = int(fields[2 if name == "med" else 1]) - 1
            relevant.setdefault(int(fields[0]) - 1, set()).add(document)
    # Judgments number the queries by position; Cranfield's query ids have gaps.
    all_queries, judged_indices = _parse_records(queries), sorted(relevant)
    relevant_indices = [np.array(sorted(relevant[query])) for query in judged_indices]
    return Collection(
        title,
        _parse_records(documents),
        [all_queries[query] for query in judged_indices],
        relevant_indices,
    )


def load_example(name: str = "example") -> list[str]:
    """Load a built-in corpus.

    Parameters
    ----------
    name : {"example", "nine_titles"}, default="example"
        The default is 40 synthetic sentences on four themes.

    Returns
    -------
    list of str
        The documents.
    """
    return Path(__file__).with_name(f"{name}.txt").read_text().splitlines()


def _parse_records(text: str) -> list[str]:
    """Return the title and text of each record in the SMART format."""
    records = []
    for record in re.split(r"(?m)^\.I +\d+\s*$", text)[1:]:
        _, *fields = re.split(r"(?m)^\.([A-Z])[ \r]*$", record)
        bodies = [body for tag, body in zip(fields[::2], fields[1::2], strict=True) if tag in "TW"]
        records.append(" ".join(" ".join(bodies).split()))
    return records
