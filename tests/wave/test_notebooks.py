import json

import pandas as pd
import pytest

from qlab import wave


@pytest.fixture(autouse=True)
def _cached_model():
    wave.WaveClassifier().fit()


def test_your_texts_predicts_every_row_and_escapes_user_text(qlab, tmp_path):
    texts = [
        "=Superb, I love it",
        "",
        "<script>x</script> awful $5_{ junk",
        "Das ist sehr schlecht",
    ]
    table = pd.DataFrame({"Review": texts, "Rating": [5, 4, 1, None]})
    table.to_csv(tmp_path / "my reviews.csv", sep=";", index=False)
    (tmp_path / "new.txt").write_text("It broke at once.\nA joy to use.\n")
    options = ["-p", "data=my reviews.csv", "-p", "apply_to=new.txt", "-p", "stars_column=Rating"]
    result = qlab("run", "your_texts", *options, cwd=tmp_path)
    assert result.returncode == 0, result.stderr
    run_directory = next(tmp_path.rglob("run.json")).parent
    predictions = pd.read_csv(run_directory / "tables" / "predictions.csv", keep_default_na=False)
    assert predictions["prediction"].tolist() == ["positive", "", "negative", ""]
    assert predictions["Review"].tolist() == ["'" + texts[0], *texts[1:]]
    html = (run_directory / "report.html").read_text()
    assert "<script" not in html
    assert "the accuracy is 66.7" in html
    applied = pd.read_csv(run_directory / "tables" / "applied.csv")
    assert applied["prediction"].tolist() == ["negative", "positive"]
    assert pd.read_csv(run_directory / "tables" / "abstention.csv").iloc[
        0, 1:
    ].tolist() == pytest.approx([200 / 3, 100])
    inputs = json.loads((run_directory / "run.json").read_text())["inputs"]
    assert any(name.startswith("intfloat/e5-small-v2@ffb93f3") for name in inputs)


def test_your_texts_rejects_an_unsupported_language(qlab, tmp_path):
    (tmp_path / "a.txt").write_text("Das ist sehr schlecht\nIch bin sehr zufrieden\nSuper\n")
    result = qlab("run", "10", "-p", "data=a.txt", cwd=tmp_path)
    assert result.returncode == 2
    assert "set language to 'any'" in result.stderr


def test_wave_sentiment_skips_claims_without_the_public_reviews(qlab, tmp_path):
    result = qlab("run", "wave_sentiment", cwd=tmp_path, QLAB_DATA=str(tmp_path / "none"))
    assert result.returncode == 0, result.stderr
    assert "synthetic" in result.stderr
    assert set(pd.read_csv(next(tmp_path.rglob("claims.csv")))["verdict"]) == {"not run"}


def test_cosine_optimization_reproduces_the_published_deviations(qlab, tmp_path):
    options = ["-p", "largest_loop=100", "-p", "largest_linear=1000"]
    result = qlab("run", "5", *options, cwd=tmp_path, QLAB_DATA=str(tmp_path / "none"))
    assert result.returncode == 0, result.stderr
    claims = pd.read_csv(next(tmp_path.rglob("claims.csv")))
    verdicts = claims.loc[claims["claim"].str.contains("deviation"), "verdict"]
    assert verdicts.tolist() == ["reproduced"] * 7
