"""Libraries that tests and benchmarks compare qlab with, run in an environment of their own.

gensim and ONNX Runtime have no build for Python 3.15, and transformers conflicts with tokenizers
1.0. ``make test-peers`` and ``make benchmarks`` create the environment.
"""

import json
import subprocess
import tempfile
from pathlib import Path
from typing import Any

PYTHON = Path(__file__).parent.with_name(".venv-peers") / "bin" / "python"


def call_peer(function_name: str, **arguments: Any) -> Any:
    """Call a function of tasks.py in a subprocess. Its arguments and result are JSON values."""
    with tempfile.NamedTemporaryFile() as result_file:
        command = [
            PYTHON,
            "-I",
            Path(__file__).with_name("tasks.py"),
            function_name,
            result_file.name,
        ]
        subprocess.run(command, input=json.dumps(arguments), text=True, check=True)
        return json.load(result_file)
