"""Label encoding, and the split of the labelled nodes into training, validation and test sets."""

from typing import Any

import numpy as np
import pandas as pd

from qlab._utils.errors import QlabError, format_items
from qlab.data._levels import check_class_labels

SPLIT_NAMES = ("train", "validation", "test")
HELD_OUT_FRACTION = 0.2
MAX_CLASSES = 1000
UNKNOWN = -1
Splits = dict[str, np.ndarray]


def as_indices(user_splits: dict[str, Any], ids: pd.Index) -> Splits:
    """Validate the splits that are not None (indices or masks), and return their indices."""
    splits = {}
    for name, nodes in user_splits.items():
        if nodes is None:
            continue
        array = np.asarray(nodes)
        if array.dtype == bool and array.shape == ids.shape:
            array = np.flatnonzero(array)
        if array.ndim != 1 or (array.size and array.dtype.kind not in "iu"):
            raise QlabError(
                f"{name} must be a list of node indices or a boolean mask of length {len(ids):,};"
                f" got shape {array.shape} and dtype {array.dtype}."
            )
        if len(out_of_range := array[(array < 0) | (array >= len(ids))]):
            raise QlabError(
                f"{name} has indices outside 0 to {len(ids) - 1:,}: "
                f"{format_items(out_of_range.tolist(), 5)}."
            )
        splits[name] = array.astype(np.int64)
    occurrences = np.bincount(
        np.concatenate([np.zeros(0, int), *splits.values()]), minlength=len(ids)
    )
    if occurrences.max() > 1:
        names = [name for name, nodes in splits.items() if (occurrences[nodes] > 1).any()]
        raise QlabError(
            f"The splits overlap: the node(s) {format_items(ids[occurrences > 1], 5)} are listed"
            f" more than once in {' and '.join(names)}."
        )
    return splits


def encode_labels(labels: np.ndarray, splits: Splits) -> tuple[np.ndarray, np.ndarray, list[str]]:
    """Return each node's class index or `UNKNOWN`, the sorted classes, and notes.

    None, NaN and "" are unknown. So is the number −1, as in scikit-learn, unless a training node
    has it or there is only one other class.
    """
    column = pd.Series(labels)
    try:
        codes, classes = pd.factorize(column.mask(column.isin([""])), sort=True)
    except TypeError as error:
        raise QlabError(f"labels must hold one number or string per node; got {error}.") from None
    check_class_labels(classes, np.sum(codes >= 0))
    notes = []
    is_minus_one = column.isin([-1]).to_numpy()
    if is_minus_one.any() and len(classes) > 2 and not is_minus_one[splits.get("train", [])].any():
        minus_one_code = codes[is_minus_one.argmax()]
        codes = np.where(is_minus_one, UNKNOWN, codes - (codes > minus_one_code))
        classes = classes.delete(minus_one_code)
        notes.append(f"The label −1 of {is_minus_one.sum():,} node(s) was read as unknown.")
    if not 2 <= len(classes) <= MAX_CLASSES:
        examples = f": {format_items(classes, 5)}" if len(classes) else ""
        raise QlabError(
            f"Classification needs from 2 to {MAX_CLASSES:,} classes, but the labels have "
            f"{len(classes):,}{examples}."
        )
    return codes.astype(np.int64), classes.to_numpy(), notes


def complete_splits(
    splits: Splits, codes: np.ndarray, classes: np.ndarray, ids: pd.Index, seed: int
) -> tuple[Splits, list[str]]:
    """Return all three splits, with the missing ones drawn by stratified sampling, and notes.

    Test nodes are drawn only if ``splits`` has no training nodes either.
    """
    splits, notes, is_labeled = dict(splits), [], codes != UNKNOWN
    for name, nodes in splits.items():
        if len(unlabeled := nodes[~is_labeled[nodes]]):
            if name != "test":
                raise QlabError(
                    f"The {name} node(s) {format_items(ids[unlabeled], 5)} have no label."
                )
            notes.append(
                f"{len(unlabeled):,} test node(s) have no label: predicted, but not scored."
            )
            splits[name] = nodes[is_labeled[nodes]]
    is_unassigned = is_labeled.copy()
    for nodes in splits.values():
        is_unassigned[nodes] = False
    if "train" in splits:
        splits.setdefault("test", np.zeros(0, np.int64))
        if is_unassigned.any():
            notes.append(
                f"{is_unassigned.sum():,} labelled node(s) are in no split; their labels are"
                " unused."
            )
    if missing := [name for name in SPLIT_NAMES[1:] if name not in splits]:
        pool = splits.get("train", np.flatnonzero(is_unassigned))
        splits |= _split_stratified(pool, codes[pool], missing, np.random.default_rng(seed))
        size_text = " and ".join(f"{len(splits[name]):,} {name}" for name in missing)
        notes.append(
            f"{size_text} nodes were drawn at random, a fifth of each class for each part, leaving "
            f"{len(splits['train']):,} to train on."
        )
    splits.setdefault("train", np.flatnonzero(is_unassigned))
    return splits, notes + check_trainable(splits, codes, classes)


def check_trainable(splits: Splits, codes: np.ndarray, classes: np.ndarray) -> list[str]:
    """Require two training classes and a validation node; return notes on the smallest classes."""
    class_sizes = np.bincount(codes[splits["train"]], minlength=len(classes))
    untrained, singletons = (
        format_items(classes[class_sizes == class_size].tolist(), 5) for class_size in (0, 1)
    )
    if np.count_nonzero(class_sizes) < 2:
        raise QlabError(
            f"The class(es) {untrained} have no training node; train must cover at least"
            " two classes."
        )
    if not len(splits["validation"]):
        raise QlabError("There are no validation nodes. Label at least two nodes of some class.")
    notes = {
        f"The class(es) {untrained} have no training node, and cannot be learnt.": untrained,
        f"The class(es) {singletons} have only one training node.": singletons,
    }
    return [note for note, names in notes.items() if names]


def _split_stratified(
    pool: np.ndarray, codes: np.ndarray, held_out_names: list[str], rng: np.random.Generator
) -> Splits:
    """Assign `HELD_OUT_FRACTION` of each class to each held-out split, leaving a training node."""
    order = rng.permutation(len(pool))
    by_class = pd.Series(codes[order]).groupby(codes[order])
    rank_in_class, class_size = (
        by_class.cumcount().to_numpy(),
        by_class.transform("size").to_numpy(),
    )
    held_out_size = np.maximum(np.round(HELD_OUT_FRACTION * class_size), 1)
    split_indices = np.where(
        rank_in_class == class_size - 1,
        len(held_out_names),
        np.minimum(rank_in_class // held_out_size, len(held_out_names)),
    )
    return {
        name: np.sort(pool[order[split_indices == index]])
        for index, name in enumerate([*held_out_names, "train"])
    }
