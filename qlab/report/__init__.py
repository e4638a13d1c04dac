"""What a notebook calls to report: answers, findings, notices, figures, tables and claims.

Figures and tables are shown, and saved: under ``qlab run`` in the run directory, and in
JupyterLab in a directory beside the notebook.
"""

from qlab.report._display import account, answer, figure, finding, headline, notice, offer, text
from qlab.report._sections import section
from qlab.report._storage import manuscript
from qlab.report._tables import table
from qlab.report.scorecard import claims, no_answer

__all__ = [
    "account",
    "answer",
    "claims",
    "figure",
    "finding",
    "headline",
    "manuscript",
    "no_answer",
    "notice",
    "offer",
    "section",
    "table",
    "text",
]
