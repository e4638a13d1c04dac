import math
from functools import partial
from itertools import combinations

import numpy as np
import pandas as pd
import pytest

from qlab import style, wave
from qlab.studies import cosines, geometry, optimization
from qlab.studies import wave as paper
from qlab.wave import WaveClassifier

make_word_classifier = partial(WaveClassifier, vectors="static", unit="word")


def test_fit_exponent_uses_the_smallest_or_largest_sizes():
    units = 2.0 ** np.arange(20)
    times = pd.DataFrame({"algorithm": "a", "units": units, "seconds": 1 + (units / 1000) ** 2})
    actual = [
        optimization.fit_exponent(times, "a", use_largest).value for use_largest in (False, True)
    ]
    np.testing.assert_allclose(actual, [0, 2], atol=1e-3)


def test_compute_interference_map_preserves_the_distances_of_three_words():
    density_map = geometry.compute_interference_map(
        make_word_classifier(const=4), "warm summer morning"
    )
    distances = 1 / geometry.compute_similarities(density_map.words.index.tolist()).to_numpy()
    coordinates = density_map.words[["x", "y"]].to_numpy()
    actual = np.linalg.norm(coordinates[:, None] - coordinates, axis=2)
    np.testing.assert_allclose(actual + np.eye(3), distances, rtol=1e-4)
    np.testing.assert_allclose(
        density_map.words["wavenumber"], 4 / distances.mean(axis=1), rtol=1e-4
    )
    assert (density_map.density <= 3 * density_map.classical).all()


def test_compute_loop_densities_matches_the_classifier_with_the_exact_cosine():
    classifier, texts = (
        wave.WaveClassifier(vectors="static", const=3),
        [*wave.load("example")["text"]],
    )
    actual = optimization.compute_loop_densities(classifier, texts, math.cos)
    np.testing.assert_allclose(
        actual / actual.sum(1, keepdims=True), classifier.weights(texts), 1e-4
    )


def test_wave_sentiment_accepts_user_reviews_and_anchors(notebook, tmp_path):
    reviews = wave.load("example")
    reviews[["text", "label"]].to_csv(tmp_path / "mine.csv", index=False)
    anchors = {"negative": ["awful", "broken"], "positive": ["lovely"]}
    run = notebook("4", data=str(tmp_path / "mine.csv"), **anchors)
    classifier = wave.WaveClassifier(anchors, vectors="static", unit="phrase", negation=False)
    expected = 100 * classifier.score(reviews["text"], reviews["label"])
    table = run.paper.make_paper_table(run.predictions_by_unit).set_index("metric")
    assert table.at["accuracy (%)", "phrase"] == pytest.approx(expected, abs=0.05)
    context = run.context.set_index("the paper's recipe on")["on these"]
    assert context["phrases, wave"] == pytest.approx(expected)
    assert not any("accuracy" in claim.claim for claim in run.claims)
    assert sum(claim.verdict == "not run" for claim in run.claims) == 3


@pytest.mark.parametrize(
    "text",
    [
        "",
        "love",
        "good great fine nice not good",
        "red blue green pink grey black white cat dog cow hen owl fox bee ant",
    ],
)
def test_interference_map_plot_has_no_overlapping_labels(text):
    figure = paper.plot_interference_map(
        geometry.compute_interference_map(make_word_classifier(), text)
    )
    style.render_figure(figure, "png")
    boxes = [label.get_window_extent() for label in figure.axes[1].texts]
    assert not any(first.overlaps(second) for first, second in combinations(boxes, 2))
    assert figure.axes[2].get_title().startswith("class: ")


@pytest.mark.parametrize("name", ["phone_sentences", "clothing_reviews", "russian_reviews"])
def test_balance_classes_returns_equal_classes_with_unchanged_rows(name):
    reviews = paper.balance_classes(wave.load(name))
    assert reviews["label"].value_counts().to_dict() == dict.fromkeys(
        ["negative", "positive"], len(reviews) / 2
    )
    pd.testing.assert_frame_equal(reviews, wave.load(name).loc[reviews.index])


def test_compute_deviations_matches_table_6_and_the_analytic_worst_cases():
    deviations = optimization.compute_deviations(
        {
            **{f"Taylor {order}": cosines.make_taylor_cosine(order) for order in (6, 4, 2)},
            "Table 100": cosines.make_table_cosine(100),
            "Table 1,000": cosines.make_table_cosine(1000),
            "Table 10,000": cosines.make_table_cosine(10_000),
            "Linear": cosines.compute_linear_cosine,
        }
    ).set_index("method")
    np.testing.assert_allclose(
        deviations["reproduced"], deviations["published"], rtol=0, atol=1e-15
    )
    assert deviations.at["Table 100", "worst_case"] == pytest.approx(math.sin(math.tau / 100))
    assert deviations.at["Taylor 2", "worst_case"] == pytest.approx(
        2 - np.pi**2 / 2 + np.pi**4 / 24
    )
