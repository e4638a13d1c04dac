import numpy as np
import pandas as pd
import pytest

from qlab import qsvd


def test_your_matrix_exports_the_fit_with_escaped_row_labels(qlab, tmp_path):
    labels = ["=1+1", "<script>x</script>", "$5_{", *(f"r{n}" for n in range(22))]
    counts = np.random.default_rng(0).poisson(5, (25, 6))
    table = pd.DataFrame(counts, pd.Index(labels, name="error"), ["$a_{", *"bcdef"])
    table.to_csv(tmp_path / "my table.csv", sep=";")
    result = qlab("run", "your_matrix", "-p", "data=my table.csv", cwd=tmp_path)
    assert result.returncode == 0, result.stderr
    (run_directory,) = (tmp_path / "reports" / "runs").glob("*/")
    fitted = pd.read_csv(run_directory / "tables" / "reconstruction.csv", index_col=0)
    assert list(fitted.index) == ["'=1+1", *labels[1:]]
    distance = np.linalg.norm(fitted.to_numpy() - counts / counts.sum(axis=1, keepdims=True))
    assert distance == pytest.approx(qsvd.QuantumSVD(3).fit(counts).error_)
    assert "<script" not in (run_directory / "report.html").read_text()


def test_your_matrix_prints_one_error_for_a_negative_cell(qlab, tmp_path):
    (tmp_path / "a.csv").write_text("site,a,b\nx,1,2\ny,3,-4\n")
    result = qlab("run", "7", "-p", "data=a.csv", cwd=tmp_path)
    message = (
        "Error: a.csv, row 'y', column 'b': -4 is negative; expected a count or a probability.\n"
    )
    assert (result.returncode, result.stdout, result.stderr) == (2, "", message)


def test_your_matrix_reports_an_exact_fit_for_a_2_by_2_matrix(qlab, tmp_path):
    (tmp_path / "a.csv").write_text("1,2\n5,3\n")
    result = qlab("run", "7", "-p", "data=a.csv", cwd=tmp_path)
    assert result.returncode == 0, result.stderr
    assert "exact fit" in next(tmp_path.rglob("run.json")).read_text()


def test_quantum_svd_notebook_accepts_a_custom_distribution_and_baseline(notebook):
    inserted_cells = {
        "def draw_matrices": (
            "distribution = lambda rng, size: rng.dirichlet([0.2] * size[2], size[:2])"
        ),
        "def compute_distances": (
            "baselines['rank 1'] = lambda stack, K: stack.compute_svd_distances(1)"
        ),
    }
    run = notebook("1", before=inserted_cells, ranks=[2], matrices=10, digit_ranks=[2])
    expected = qsvd.improvement_grid([2], 10, distribution="dirichlet")
    np.testing.assert_allclose(run.grid[["R1", "R2", "gap"]], expected[["R1", "R2", "gap"]])
    assert "On the random matrices, the complex model beats rank 1 at K = 2." in run.findings
    assert "real amplitudes, 2K − 1" in run.grid
    assert [claim.verdict for claim in run.phase_claims.values()] == [
        "inconclusive",
        *["not run"] * 2,
    ]
    assert run.phase_claims[2].measured.high < 0
    assert "draws no conclusion" in run.answer
    (heat_map, loss_markers) = run.paper.plot_improvement_maps(run.grid, "R2").axes[0].collections
    assert heat_map.norm.vmin <= heat_map.get_array().min() < 0 < len(loss_markers.get_offsets())
