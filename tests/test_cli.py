import subprocess
import sys

import pytest

from qlab._runner import lab, notebook_registry


def test_list_prints_one_line_per_notebook(qlab, tmp_path):
    lines = qlab("list", cwd=tmp_path).stdout.splitlines()
    assert len(lines) == len(notebook_registry.list_built_in()) > 0


def test_params_prints_defaults(qlab, tmp_path):
    assert "matrices = 100" in qlab("params", "1", cwd=tmp_path).stdout


@pytest.mark.parametrize("reference", ["7", "07", "your_matrix", "07_your_matrix.ipynb"])
def test_find_notebook_accepts_number_name_or_file_name(reference):
    assert notebook_registry.find_notebook(reference).name == "07_your_matrix.ipynb"


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("run", "Name the notebooks"),
        ("run your_matrx", "Did you mean 'your_matrix'?"),
        ("run 1 -p matrics=3", "Did you mean 'matrices'?"),
        ("run 1 -p matrices=many", "takes an integer"),
        ("run 1 -p matrices", "NAME=VALUE"),
        ("run 1 --profile huge", "'quick', 'paper'"),
        ("run 7 -p data=absent.csv", "absent.csv does not exist"),
        ("run absent.ipynb", "does not exist"),
        ("params broken.ipynb", "is not a notebook"),
        ("run 1 --out broken.ipynb", "No run directory"),
    ],
)
def test_invalid_usage_prints_one_line_and_runs_nothing(qlab, tmp_path, arguments, message):
    (tmp_path / "broken.ipynb").write_text("{")
    result = qlab(*arguments.split(), cwd=tmp_path)
    assert result.returncode == 2
    assert message in result.stderr
    assert len(result.stderr.splitlines()) == 1
    assert not (tmp_path / "reports").exists()


def test_init_does_not_overwrite_existing_files(tmp_path, qlab):
    (tmp_path / "01_quantum_svd.ipynb").write_text("mine")
    assert qlab("init", ".", cwd=tmp_path).returncode == 0
    assert len(list(tmp_path.iterdir())) == len(notebook_registry.list_built_in())
    assert (tmp_path / "01_quantum_svd.ipynb").read_text() == "mine"


def test_importing_cli_does_not_import_slow_packages():
    code = "import sys, qlab.cli; print({'numpy', 'IPython', 'nbformat'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "set()\n"


def test_lab_user_directory_is_separate_and_ignored_by_git():
    assert lab.get_user_directory() != notebook_registry.get_directory()
    assert (
        lab.get_user_directory().name
        in (notebook_registry.get_directory().parent / ".gitignore").read_text()
    )
