import shutil
import subprocess
import sys
import zipfile
from pathlib import Path

from hatchling.builders.wheel import WheelBuilder

from qlab._runner import notebook_registry

ROOT = Path(__file__).parent.parent


def test_wheel_contains_notebooks_and_no_checkpoints(tmp_path):
    for name in ("qlab", "notebooks"):
        shutil.copytree(ROOT / name, tmp_path / name, ignore=shutil.ignore_patterns("__pycache__"))
    for name in ("pyproject.toml", "README.md"):
        shutil.copy(ROOT / name, tmp_path)
    (tmp_path / "notebooks" / ".ipynb_checkpoints").mkdir(exist_ok=True)
    (tmp_path / "notebooks" / ".ipynb_checkpoints" / "old.ipynb").write_text("{}")
    (wheel,) = WheelBuilder(str(tmp_path)).build(directory=str(tmp_path), versions=["standard"])
    names = zipfile.ZipFile(wheel).namelist()
    expected = [f"qlab/notebooks/{path.name}" for path in notebook_registry.list_built_in()]
    assert sorted(name for name in names if name.endswith(".ipynb")) == expected
    files = (path for path in (tmp_path / "qlab").rglob("*") if path.is_file())
    assert {path.relative_to(tmp_path).as_posix() for path in files} <= set(names)


def test_kernels_run_without_a_writable_cache_directory(tmp_path):
    shutil.copytree(ROOT / "qlab", tmp_path / "qlab", ignore=shutil.ignore_patterns("__pycache__"))
    # A file named __pycache__ blocks the cache even for root, which ignores permissions.
    for package in (tmp_path / "qlab").rglob("__init__.py"):
        package.with_name("__pycache__").touch()
    variables = {"HOME": str(tmp_path / "qlab" / "cli.py"), "TMPDIR": str(tmp_path)}
    code = "import numba; from qlab.qgcn._kernels import operations as k; "
    code += "print(k.__file__, k.allocate_aligned(1, 8).size)"
    output = subprocess.check_output([sys.executable, "-c", code], cwd=tmp_path, env=variables)
    assert output.decode() == f"{tmp_path}/qlab/qgcn/_kernels/operations.py 8\n"
    assert [path.name for path in tmp_path.iterdir()] == ["qlab"]
