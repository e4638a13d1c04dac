"""Adaptation to a user's texts, with or without labels: a linear model on the wave weights."""

from dataclasses import dataclass, field
from functools import cached_property

import numpy as np
from scipy.optimize import minimize
from scipy.special import log_softmax, softmax

from qlab._utils.progress import track_progress
from qlab.wave._vectors import compute_inner_products, normalize_rows

# With fewer texts, self-training sometimes lost much accuracy.
MIN_TEXTS, MIN_TEXTS_PER_CLASS = 100, 10
ITERATION_COUNT, FOLD_COUNT = 8, 5
# Lower bounds of the scales that divide the inputs, for nearly identical texts: the RMS norm of x,
# one class's standard deviation of z / scale, and the scale of z, relative and absolute.
MIN_DIRECTION_SCALE, MIN_CLASS_STD, MIN_RELATIVE_SCALE, MIN_SCALE = 0.05, 0.1, 0.3, 1e-6
# Classes count as balanced if the total variation distance of their predicted proportions from
# uniform is at most min(log(C) / divisor, maximum). Misclassification alone makes balanced classes
# look imbalanced, increasingly with C.
IMBALANCE_DIVISOR, MAX_IMBALANCE = 10, 0.3
# The mixture's logits: the coefficient of z, and the inverse variance of each isotropic Gaussian.
MIXTURE_SCORE_SCALE, MIXTURE_PRECISION = 2, 35
# Pseudo-counts. The first shrinks a small class's mean towards the centre; the second keeps the
# log prior of an empty class finite.
MEAN_PSEUDO_COUNT, PRIOR_PSEUDO_COUNT = 5, 0.5
# The logits of balanced classes: the coefficients of standardised z, and of whitened x.
BALANCED_SCORE_SCALE, BALANCED_DIRECTION_SCALE = 1.5, 20
# Added to each eigenvalue of x's covariance, in units of 1/d, so that whitening is only partial.
WHITENING_RIDGE = 15
# The logistic regression's prior: the mean factor of the initial logits, and the bias's deviation.
PRIOR_LOGIT_SCALE, BIAS_PRIOR_STD = 3, 0.5
# Removes a class without labels from the softmax, whose gradient could only lower its logit.
ABSENT_CLASS_PENALTY = 1000


@dataclass
class Adaptation:
    """A linear model of the class weights, fitted to a sample of n texts.

    The logits are z·s + xW + b, for a text's `_compute_scores` z and its direction x.

    Attributes
    ----------
    weights : ndarray of shape (n, C)
        The sample's weights by equation 12.
    directions : ndarray of shape (n, d)
        The texts' unit vectors.
    labels, text_hashes : ndarray of shape (n,)
        Each text's class index, or −1 if it is unlabelled, and its hash.
    is_sentiment : bool
        Whether the anchors are the built-in ones, which only labels improve.
    coefficients : ndarray of shape (C + d + 1, C)
        The coefficients of z, x and 1.
    """

    weights: np.ndarray
    directions: np.ndarray
    labels: np.ndarray
    text_hashes: np.ndarray
    is_sentiment: bool
    coefficients: np.ndarray = field(init=False)

    def __post_init__(self) -> None:
        self.coefficients = self._fit_coefficients(self.labels)

    def adapt_weights(self, weights: np.ndarray, directions: np.ndarray) -> np.ndarray:
        """Return the adapted (n, C) weights of any texts. Each row is independent of the others."""
        inputs = np.c_[_compute_scores(weights), directions, np.ones(len(weights))]
        return softmax(compute_inner_products(inputs, self.coefficients.T.copy()), axis=1)

    @cached_property
    def held_out_weights(self) -> np.ndarray:
        """The sample's (n, C) weights by cross-validation. Duplicate texts share a fold."""
        inputs = np.c_[_compute_scores(self.weights), self.directions, np.ones(len(self.labels))]
        weights, folds = np.empty_like(self.weights), self.text_hashes % FOLD_COUNT
        with track_progress(FOLD_COUNT, "Cross-validating") as advance:
            for fold in range(FOLD_COUNT):
                coefficients = self._fit_coefficients(np.where(folds == fold, -1, self.labels))
                weights[folds == fold] = softmax(inputs[folds == fold] @ coefficients, axis=1)
                advance(1)
        return weights

    def _fit_coefficients(self, labels: np.ndarray) -> np.ndarray:
        """Self-train and regress on standardised inputs; return coefficients of the raw inputs."""
        (text_count, class_count), center = self.weights.shape, self.directions.mean(axis=0)
        z, x = _compute_scores(self.weights), self.directions - center
        z_scale, x_scale = (
            _compute_scale(z),
            max(float(np.sqrt(np.sum(x**2) / text_count)), MIN_DIRECTION_SCALE),
        )
        inputs = np.c_[z / z_scale, x / x_scale, np.ones(text_count)].astype(np.float32)
        coefficients = np.eye(inputs.shape[1], class_count, dtype=np.float32)
        if can_self_train(labels, class_count):
            coefficients = _self_train_mixture(inputs, labels, class_count)
            class_sizes = np.bincount((inputs @ coefficients).argmax(axis=1), minlength=class_count)
            imbalance = np.abs(class_sizes / text_count - 1 / class_count).sum() / 2
            if (
                imbalance <= min(np.log(class_count) / IMBALANCE_DIVISOR, MAX_IMBALANCE)
                and not self.is_sentiment
            ):
                coefficients = _self_train_balanced(inputs, class_count)
        coefficients = coefficients - coefficients.mean(axis=1, keepdims=True)
        coefficients /= _compute_scale(inputs @ coefficients)
        coefficients = _fit_logistic(inputs[labels >= 0], labels[labels >= 0], coefficients)
        W = coefficients[class_count:-1] / x_scale
        return np.vstack([coefficients[:class_count] / z_scale, W, coefficients[-1] - center @ W])


def can_self_train(labels: np.ndarray, class_count: int) -> bool:
    """Return whether there are enough texts. Labelled ones count only if they cover all classes."""
    present_labels, min_count = labels[labels >= 0], MIN_TEXTS_PER_CLASS * class_count
    labeled_count = len(present_labels) * (len(set(present_labels)) == class_count)
    return labeled_count >= min_count or labeled_count + int(np.sum(labels < 0)) >= max(
        min_count, MIN_TEXTS
    )


def _compute_scores(weights: np.ndarray) -> np.ndarray:
    """Return z, the (n, C) amplitudes √w minus each text's mean."""
    return np.sqrt(weights) - np.sqrt(weights).mean(axis=1, keepdims=True)


def _compute_scale(scores: np.ndarray) -> float:
    """Return the mean standard deviation of (n, C) scores between texts, bounded from below."""
    return float(max(scores.std(axis=0).mean(), MIN_RELATIVE_SCALE * scores.std(), MIN_SCALE))


def _self_train_mixture(inputs: np.ndarray, labels: np.ndarray, class_count: int) -> np.ndarray:
    """Add a Gaussian mixture's logits to the scores, by EM. Classes may be imbalanced or empty."""
    x, is_labeled = inputs[:, class_count:-1], labels >= 0
    one_hot = np.eye(class_count, dtype=np.float32)
    responsibilities = one_hot[inputs[:, :class_count].argmax(axis=1)]
    for _ in range(ITERATION_COUNT):
        responsibilities[is_labeled] = one_hot[labels[is_labeled]]
        class_sizes = responsibilities.sum(axis=0)
        means = x.T @ responsibilities / (class_sizes + MEAN_PSEUDO_COUNT)
        bias = (
            np.log(class_sizes + PRIOR_PSEUDO_COUNT)
            - MIXTURE_PRECISION * np.sum(means**2, axis=0) / 2
        )
        coefficients = np.vstack([MIXTURE_SCORE_SCALE * one_hot, MIXTURE_PRECISION * means, bias])
        responsibilities = softmax(inputs @ coefficients, axis=1)
    return coefficients


def _self_train_balanced(inputs: np.ndarray, class_count: int) -> np.ndarray:
    """Self-train classes of equal size, which also removes each anchor's bias over all texts."""
    z, x = inputs[:, :class_count], inputs[:, class_count:-1]
    scales = BALANCED_SCORE_SCALE / np.maximum(z.std(axis=0), MIN_CLASS_STD)
    # Partial whitening prevents the leading principal components from dominating the logits.
    variances, eigenvectors = np.linalg.eigh(x.T @ x / len(x))
    whitening = eigenvectors / np.sqrt(variances + WHITENING_RIDGE / x.shape[1])
    whitening /= np.sqrt(np.sum(variances * np.sum(whitening**2, axis=0)))
    coefficients = np.vstack(
        [np.diag(scales), np.zeros((x.shape[1], class_count)), -scales * z.mean(axis=0)]
    )
    coefficients = coefficients.astype(np.float32)
    for _ in range(ITERATION_COUNT):
        responsibilities = softmax(inputs @ coefficients, axis=1)
        responsibilities /= responsibilities.sum(axis=0)
        responsibilities /= responsibilities.sum(axis=1, keepdims=True)
        coefficients[class_count:-1] = (
            BALANCED_DIRECTION_SCALE
            * whitening
            @ normalize_rows(responsibilities.T @ x @ whitening).T
        )
    return coefficients


def _fit_logistic(inputs: np.ndarray, labels: np.ndarray, initial: np.ndarray) -> np.ndarray:
    """Fit a logistic regression whose Gaussian prior is centred on a multiple of ``initial``."""
    class_count, logits = initial.shape[1], inputs @ initial
    # The coefficients of z are fixed, and the prior of those of x widens with class_count.
    prior_stds = np.repeat(
        [0, np.log2(class_count), BIAS_PRIOR_STD], [class_count, len(initial) - class_count - 1, 1]
    )
    features, one_hot = (
        inputs * prior_stds.astype(np.float32),
        np.arange(class_count) == labels[:, None],
    )
    penalties = ABSENT_CLASS_PENALTY * (~one_hot.any(axis=0)).astype(np.float32)

    def compute_loss_and_gradient(parameters: np.ndarray) -> tuple[float, np.ndarray]:
        scale, offsets = (
            PRIOR_LOGIT_SCALE + float(parameters[0]),
            parameters[1:].reshape(initial.shape).astype(np.float32),
        )
        log_weights = log_softmax(scale * logits + features @ offsets - penalties, axis=1)
        errors = np.exp(log_weights) - one_hot
        gradient = np.r_[np.sum(errors * logits), (features.T @ errors).ravel()]
        return parameters @ parameters / 2 - log_weights[one_hot].sum(
            dtype=float
        ), parameters + gradient

    options = {"maxiter": 40, "ftol": 1e-5}
    solution = minimize(
        compute_loss_and_gradient,
        np.zeros(1 + initial.size),
        method="L-BFGS-B",
        jac=True,
        options=options,
    ).x
    return (PRIOR_LOGIT_SCALE + solution[0]) * initial + prior_stds[:, None] * solution[1:].reshape(
        initial.shape
    )
