"""Display of an `Analysis`, one section at a time."""

from qlab._utils.errors import check_choice
from qlab.evidence._outputs import FigureOutput, Metrics, Sentence, TableOutput
from qlab.report import _display, _tables
lazy from qlab.evidence._analysis import Analysis


def section(analysis: Analysis, name: str) -> None:
    """Show and save the sentences, figures and tables of one section of an analysis.

    Parameters
    ----------
    analysis : Analysis
        The result of an ``analyze_*`` function.
    name : str
        A key of ``analysis.sections``.
    """
    check_choice("section", name, analysis.sections)
    for output in analysis.sections[name]:
        match output:
            case Sentence(text, role):
                _display.show_text(text, role)
            case TableOutput(table_name, table, caption, row_count, preview):
                _tables.table(table, table_name, caption, rows=row_count, preview=preview)
            case FigureOutput(figure_name, plot, caption, is_headline, controls=None):
                _display.figure(plot(), figure_name, caption, headline=is_headline)
            case Metrics(values, better):
                _display.headline(better, **values)
