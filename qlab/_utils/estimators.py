"""Naming and validation of user-supplied models, and their merging with the baselines."""

from collections.abc import Collection, Mapping
from typing import Any

from qlab._utils.errors import QlabError

# Models by name. None removes the built-in baseline of that name.
type Baselines = Mapping[str, Any] | None


def merge_baselines(defaults: Mapping[str, Any], baselines: Baselines) -> dict[str, Any]:
    """Return the ``defaults`` with the user's ``baselines`` added, replaced or removed."""
    if not isinstance(baselines, Mapping | None):
        raise QlabError(f"baselines must map names to models; got {type(baselines).__name__}.")
    merged = {**defaults, **(baselines or {})}
    return {name: model for name, model in merged.items() if model is not None}


def get_candidate_name(model: Any, reserved_names: Collection[str]) -> str:
    """Return the name of a function, or of the class of an estimator or of its last step."""
    model = model.steps[-1][1] if hasattr(model, "steps") else model
    name = getattr(model, "__name__", type(model).__name__).replace("<lambda>", "candidate")
    return f"{name} (candidate)" if name in reserved_names else name


def is_estimator(name: str, model: Any, *methods: str, allow_function: bool = True) -> bool:
    """Return True for a scikit-learn estimator with ``methods``, False for a function, or raise."""
    if allow_function and callable(model) and not hasattr(model, "fit"):
        return False
    has_methods = all(hasattr(model, method) for method in ("get_params", "fit", *methods))
    if not has_methods or isinstance(model, type):
        raise QlabError(
            f"The model {name!r} must be {'a function or ' * allow_function}an instance of a"
            f" scikit-learn estimator with {', '.join(['fit', *methods])}; got {model!r:.80}."
        )
    return True


def set_random_state(estimator: Any, seed: int) -> Any:
    """Set every ``random_state`` within an estimator, and return the estimator."""
    names = [name for name in estimator.get_params() if name.endswith("random_state")]
    return estimator.set_params(**dict.fromkeys(names, seed))
