"""The command line and environment of ``qlab lab``, and the Jupyter server extension it loads."""

import os
import re
import sys
import sysconfig
from pathlib import Path
from typing import Any

from qlab._runner import notebook_contents, notebook_registry
from qlab._utils.files import MAX_FILE_BYTES


def get_user_directory() -> Path:
    """Return the directory of the user's copies, which is never that of the built-in notebooks."""
    built_in_directory = notebook_registry.get_directory()
    is_installed = built_in_directory.parent == Path(__file__).resolve().parent.parent
    return (
        Path.cwd() / "notebooks" if is_installed else built_in_directory.with_name("my-notebooks")
    )


def build_command(options: list[str]) -> list[str]:
    """Return the command that starts JupyterLab, on loopback unless ``options`` set an address."""
    defaults = {
        "--ServerApp.kernel_spec_manager_class": "qlab._runner.kernel.CurrentPythonSpecManager",
        "--ServerApp.jpserver_extensions": f"{__name__}=True",
    }
    if os.name == "posix":
        # The default is a login shell, which would reset PATH.
        defaults["--ServerApp.terminado_settings"] = repr(
            {"shell_command": [os.environ.get("SHELL") or "sh"]}
        )
    if not any(re.match(r"--(ServerApp\.)?ip\b", option) for option in options):
        defaults["--ip"] = "127.0.0.1"
    user_names = {option.partition("=")[0] for option in options}
    arguments = [f"{name}={value}" for name, value in defaults.items() if name not in user_names]
    return [sys.executable, "-m", "jupyterlab", *arguments, *options]


def build_environment() -> dict[str, str]:
    """Return the environment in which cells and terminals find ``qlab`` and this Python."""
    return os.environ | {
        "PATH": os.pathsep.join([sysconfig.get_path("scripts"), *os.get_exec_path()])
    }


def _load_jupyter_server_extension(server: Any) -> None:
    server.contents_manager.register_pre_save_hook(_save_static_outputs)
    # Jupyter sets this for terminals only. Widgets need it to link to files.
    os.environ["JUPYTER_SERVER_ROOT"] = str(server.root_dir)
    # A widget's upload is a single message, and the default limit is 10 MB.
    server.web_app.settings["websocket_max_message_size"] = MAX_FILE_BYTES


def _save_static_outputs(model: dict[str, Any], **_: Any) -> None:
    """Save each widget as a static image, because its state is lost when the notebook closes."""
    if model.get("type") == "notebook" and "cells" in model.get("content", ()):
        notebook_contents.make_outputs_static(model["content"])
