"""Widgets that are interactive in JupyterLab, and static images in a report or saved notebook."""

from qlab.widgets._explorer import explore
from qlab.widgets._form import settings
from qlab.widgets._panel import panels, sweep_panel

__all__ = ["explore", "panels", "settings", "sweep_panel"]
