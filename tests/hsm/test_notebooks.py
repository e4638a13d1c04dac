import pandas as pd
import pytest

from qlab import hsm


def test_your_tables_compares_each_group_and_keeps_labels_as_text(qlab, tmp_path):
    poll = hsm.load("clinton-gore").to_frame()
    poll = poll.replace({"yes": "=1+1", "no": "$5_{<script>"})
    waves = pd.concat([poll.assign(wave="a"), poll.assign(wave="b", count=2 * poll["count"])])
    waves.to_csv(tmp_path / "my poll.csv", sep=";", index=False)
    arguments = ["-p", "data=my poll.csv", "-p", "by=wave", "-p", "compatible=-"]
    result = qlab("run", "your_tables", *arguments, cwd=tmp_path)
    assert result.returncode == 0, result.stderr
    (run_directory,) = (tmp_path / "reports" / "runs").glob("*/")
    models = pd.read_csv(run_directory / "tables" / "models.csv")
    assert {"model", "g2", "df", "aic", "bic"} <= set(models)
    joint = models.query("model == 'joint distribution'")
    assert joint["g2"].tolist() == pytest.approx([10.16, 20.33], abs=0.01)
    assert "'=1+1" in set(pd.read_csv(run_directory / "tables" / "fitted.csv")["Gore"])
    assert "in 2. The rest" in (run_directory / "run.json").read_text()
    assert "<script" not in (run_directory / "report.html").read_text()


def test_your_tables_gives_no_verdict_for_a_single_table(qlab, tmp_path):
    (tmp_path / "a.csv").write_text("A,count\nx,3\ny,0\n")
    result = qlab("run", "9", "-p", "data=a.csv", cwd=tmp_path)
    assert result.returncode == 0, result.stderr
    assert "cannot tell" in next(tmp_path.rglob("run.json")).read_text()


def test_your_tables_prints_one_error_line_for_a_negative_count(qlab, tmp_path):
    (tmp_path / "a.csv").write_text("A,count\nx,3\ny,-4\n")
    result = qlab("run", "9", "-p", "data=a.csv", cwd=tmp_path)
    message = "Error: a.csv, line 3, column 'count': -4 is negative.\n"
    assert (result.returncode, result.stdout, result.stderr) == (2, "", message)
