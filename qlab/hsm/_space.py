"""Steps 1 and 2: from compatibility relations to tensor factors, frames and dimensions."""

import itertools
import math
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np

from qlab._utils.errors import QlabError, check_choice, check_integer, format_items
from qlab.hsm._tables import Levels, get_shape

Frame = tuple[str, ...]
Factor = tuple[Frame, ...]
Pattern = tuple[Factor, ...]
Pairs = set[frozenset[str]]
Spread = Mapping[str | Frame, Sequence[int]]

MAX_DIMENSION, MAX_FACTOR_DIMENSION = 1024, 64


@dataclass(frozen=True)
class Space:
    """The Hilbert space of a model.

    Attributes
    ----------
    levels : mapping of str to tuple of str
        The possible answers to each variable.
    factors : tuple
        The tensor factors. Each holds frames, which are tuples of mutually compatible variables.
    dimensions : tuple of int
        The dimension of each factor.
    spread : mapping of tuple to tuple of int
        The dimension of each outcome's subspace, for frames that are not divided evenly.
    """

    levels: Levels
    factors: Pattern
    dimensions: tuple[int, ...]
    spread: Mapping[Frame, tuple[int, ...]] = field(default_factory=dict)

    @property
    def dimension(self) -> int:
        """The dimension of the whole space."""
        return math.prod(self.dimensions)

    @property
    def is_classical(self) -> bool:
        """Whether all variables are compatible, which makes the model a joint distribution."""
        return all(len(factor) == 1 for factor in self.factors)

    @property
    def is_within_limits(self) -> bool:
        """Whether the space is small enough to fit."""
        return self.dimension <= MAX_DIMENSION and max(self.dimensions) <= MAX_FACTOR_DIMENSION

    def get_factor_index(self, variable: str) -> int:
        """Return the index of the factor that contains ``variable``."""
        return next(
            index
            for index, factor in enumerate(self.factors)
            if variable in itertools.chain(*factor)
        )

    def get_axis_levels(self, frame: Frame, dimension: int) -> np.ndarray:
        """Return the (n_variables, dimension) level index assigned to each axis of ``frame``."""
        frame_shape = get_shape(self.levels, frame)
        outcomes = np.arange(math.prod(frame_shape))
        even_spread = dimension // len(outcomes) + (outcomes < dimension % len(outcomes))
        return np.array(
            np.unravel_index(np.repeat(outcomes, self.spread.get(frame, even_spread)), frame_shape)
        )

    def __str__(self) -> str:
        if self.is_classical:
            return "all variables compatible"
        factor_labels = [
            " | ".join(", ".join(frame) for frame in factor) for factor in self.factors
        ]
        return " ⊗ ".join(f"({label})" if "|" in label else label for label in factor_labels)


def get_pairs_within(groups: Iterable[Iterable[str]]) -> Pairs:
    """Return the pairs of variables that share a group."""
    return {frozenset(pair) for group in groups for pair in itertools.combinations(group, 2)}


def build_pattern(
    levels: Levels,
    compatible: Iterable[Sequence[str]] | None,
    incompatible: Iterable[Sequence[str]] | None,
) -> Pattern:
    """Build the pattern in which only the listed groups are compatible, or only they are not."""
    if compatible is not None and incompatible is not None:
        raise QlabError("Set compatible or incompatible, not both: each determines the other.")
    groups = list(compatible or incompatible or [])
    for group in groups:
        if isinstance(group, str) or not np.iterable(group):
            raise QlabError(
                "compatible and incompatible must hold groups of variables, as [['A', 'B']]; got"
                f" the group {group!r}."
            )
        for variable in group:
            check_choice("variable", variable, levels)
    listed_pairs = get_pairs_within(groups)
    requested_pairs = (
        listed_pairs if compatible is None else get_pairs_within([levels]) - listed_pairs
    )
    pattern = build_covering_pattern(levels, requested_pairs)
    if extra_pairs := get_incompatible_pairs(pattern) - requested_pairs:
        first, second = min(sorted(pair) for pair in extra_pairs)
        factor = next(frames for frames in pattern if first in itertools.chain(*frames))
        raise QlabError(
            f"This compatibility pattern cannot be built. {format_items(itertools.chain(*factor))}"
            " are linked by incompatibilities, so they must form frames, with compatibility within"
            f" each and incompatibility between them; {first!r} and {second!r} are compatible but"
            " cannot share a frame. Change compatible or incompatible."
        )
    return pattern


def build_covering_pattern(variables: Iterable[str], required_pairs: Pairs) -> Pattern:
    """Return a pattern that makes ``required_pairs`` incompatible, and other pairs only if needed.

    A factor is a connected component of the incompatibility graph.
    """
    names = list(variables)
    component = {name: {name} for name in names}
    for pair in required_pairs:
        merged = set().union(*(component[name] for name in pair))
        component |= dict.fromkeys(merged, merged)
    factors: dict[frozenset[str], list[list[str]]] = {}
    for name in names:
        frames = factors.setdefault(frozenset(component[name]), [])
        for frame in frames:
            if not any({name, other} in required_pairs for other in frame):
                frame.append(name)
                break
        else:
            frames.append([name])
    return tuple(tuple(map(tuple, frames)) for frames in factors.values())


def get_incompatible_pairs(pattern: Iterable[Iterable[Frame]]) -> Pairs:
    """Return the pairs of variables that are in different frames of one factor."""
    return {
        frozenset(pair)
        for factor in pattern
        for frames in itertools.combinations(factor, 2)
        for pair in itertools.product(*frames)
    }


def generate_neighbors(variables: Sequence[str], pattern: Pattern) -> Iterator[Pattern]:
    """Yield the patterns in which one variable has moved to another frame, existing or new."""
    for name in variables:
        retained_pairs = {pair for pair in get_incompatible_pairs(pattern) if name not in pair}
        yield build_covering_pattern(variables, retained_pairs)
        for factor in build_covering_pattern(
            [other for other in variables if other != name], retained_pairs
        ):
            for target_frame in (*factor, ()):
                other_variables = set(itertools.chain(*factor)) - set(target_frame)
                yield build_covering_pattern(
                    variables,
                    retained_pairs | {frozenset((name, other)) for other in other_variables},
                )


def build_minimal_space(levels: Levels, pattern: Pattern) -> Space:
    """Return the space in which each factor's dimension is its largest frame's outcome count."""
    dimensions = (
        max(math.prod(get_shape(levels, frame)) for frame in factor) for factor in pattern
    )
    return Space(levels, pattern, tuple(dimensions))


def build_space(
    levels: Levels,
    pattern: Pattern,
    dimension: int | Sequence[int] | None = None,
    spread: Spread | None = None,
) -> Space:
    """Build a space. ``dimension`` is the total, one for each factor, or None for the minimum."""
    minimal_space = build_minimal_space(levels, pattern)
    if dimension is None:
        dimensions = minimal_space.dimensions
    elif isinstance(dimension, Sequence) and not isinstance(dimension, str):
        if len(dimension) != len(pattern):
            raise QlabError(
                f"dimension={dimension!r} must have one entry for each of the {len(pattern)}"
                f" factor(s) of {minimal_space}."
            )
        reason = f"the minimum for that factor of {minimal_space}"
        pairs = zip(dimension, minimal_space.dimensions, strict=True)
        dimensions = tuple(
            check_integer("dimension", factor_dimension, minimum, reason=reason)
            for factor_dimension, minimum in pairs
        )
    else:
        reason = f"the minimum for {minimal_space}"
        dimensions = _split_dimension(
            minimal_space,
            check_integer("dimension", dimension, minimal_space.dimension, reason=reason),
        )
    space = Space(
        levels, pattern, dimensions, _check_spread(minimal_space, dimensions, spread or {})
    )
    if not space.is_within_limits:
        raise QlabError(
            f"{space} with dimension {' × '.join(map(str, dimensions))} is above the limit of"
            f" {MAX_FACTOR_DIMENSION} for a factor and {MAX_DIMENSION:,} in total. Set dimension"
            " lower, or use fewer variables or levels."
        )
    return space


def _split_dimension(minimal_space: Space, total_dimension: int) -> tuple[int, ...]:
    """Split a total dimension over the factors, as evenly as their minima allow."""
    check_integer("dimension", total_dimension, 2, MAX_DIMENSION, "the limit")
    splits: list[tuple[int, ...]] = [()]
    for index, minimum in enumerate(minimal_space.dimensions):
        # A factor with one frame gains nothing from more dimensions.
        is_growable = len(minimal_space.factors[index]) > 1 or (
            minimal_space.is_classical and index == 0
        )
        candidates = range(minimum, total_dimension + 1) if is_growable else [minimum]
        splits = [
            (*split, dimension)
            for split in splits
            for dimension in candidates
            if total_dimension % (math.prod(split) * dimension) == 0
        ]
    if not (exact_splits := [split for split in splits if math.prod(split) == total_dimension]):
        raise QlabError(
            f"dimension={total_dimension} cannot be split over the factors of {minimal_space},"
            f" which need at least {' × '.join(map(str, minimal_space.dimensions))}."
            " Set dimension to a list with one entry for each factor."
        )
    return min(exact_splits, key=lambda split: max(np.divide(split, minimal_space.dimensions)))


def _check_spread(
    minimal_space: Space, dimensions: tuple[int, ...], spread: Spread
) -> dict[Frame, tuple[int, ...]]:
    frame_dimensions = {
        frame: dimension
        for factor, dimension in zip(minimal_space.factors, dimensions, strict=True)
        for frame in factor
    }
    validated_spread = {}
    for key, outcome_dimensions in spread.items():
        frame = (key,) if isinstance(key, str) else tuple(key)
        check_choice("frame", frame, frame_dimensions)
        validated_spread[frame] = tuple(
            check_integer("Each spread", value, 1) for value in outcome_dimensions
        )
        outcome_count = math.prod(get_shape(minimal_space.levels, frame))
        if (
            len(outcome_dimensions) != outcome_count
            or sum(outcome_dimensions) != frame_dimensions[frame]
        ):
            raise QlabError(
                f"spread[{key!r}]={outcome_dimensions!r} must have {outcome_count} entries,"
                " one for each outcome, that sum to its factor's dimension,"
                f" {frame_dimensions[frame]}."
            )
    return validated_spread
