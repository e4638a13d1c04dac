"""Claims with their verdicts: a notebook's own, the published ones, and those of earlier runs."""

import json
from collections.abc import Iterable
from functools import cache
from itertools import chain
from pathlib import Path
from typing import Any

import pandas as pd

from qlab._runner import notebook_contents, notebook_registry
from qlab._utils import run_metadata
from qlab._utils.files import PathLike, get_run_directory
from qlab.claims import (
    Claim,
    format_rules,
    format_verdict_counts,
    from_frame,
    to_display_frame,
    to_frame,
)
from qlab.data._export import write_csv
from qlab.report import _display, _storage, _tables

__all__ = ["PUBLISHED_PATH", "claims", "load_published", "no_answer", "show_scorecard"]

# `make publish` writes each paper notebook's answer and claims here, from the paper profile.
PUBLISHED_PATH = Path(__file__).with_name("published.json")


@cache
def load_published() -> dict[str, dict[str, Any]]:
    """Return the results of qlab's published full-size runs.

    Returns
    -------
    dict of str to dict
        For each notebook name, such as "06_qgcn", its ``title`` (str), ``answer`` (str) and
        ``claims`` (list of `qlab.claims.Claim`).
    """
    entries = json.loads(PUBLISHED_PATH.read_bytes())
    for entry in entries.values():
        table = pd.DataFrame(entry["claims"], columns=to_frame([]).columns)
        entry["claims"] = from_frame(
            table.astype(dict.fromkeys(["low", "high", "holds_from", "holds_to"], float))
        )
    return entries


def claims(claims: Iterable[Claim]) -> None:
    """Show claims with their verdicts and the decision rule, and save them in claims.csv.

    A claim that this run measured at reduced size, or not at all, is shown with its verdict in the
    published scorecard. All claims of a notebook go into one file, in which a cell that is executed
    again replaces its earlier claims.

    Parameters
    ----------
    claims : iterable of Claim
        The claims with their measurements.
    """
    claims, claims_by_cell = list(claims), _storage.session.claims_by_cell
    claims_by_cell[_storage.get_cell_id() if _storage.is_interactive() else object()] = claims
    all_claims = list(chain.from_iterable(claims_by_cell.values()))
    saved_paths = _storage.save_files(
        {"claims.csv": lambda path: write_csv(to_frame(all_claims), path)}
        | _tables.make_latex_writers(to_display_frame(all_claims), "all claims")
    )
    verdicts = {(claim.source, claim.claim): claim.verdict for claim in _list_published_claims()}
    published_verdicts = [
        verdicts.get((claim.source, claim.claim), "") if claim.reduced or not claim.measured else ""
        for claim in claims
    ]
    table = to_display_frame(claims)
    if any(published_verdicts):
        table.insert(2, "published full-size verdict", published_verdicts)
    _display.finding(format_verdict_counts(claims), lead=True)
    _tables.show_table(table, "claims")
    _display.show_caption(format_rules(claims), saved_paths)


def no_answer(notebook: str, reason: str) -> None:
    """Show as the answer that this run draws no conclusion, followed by the published answer.

    Parameters
    ----------
    notebook : str
        The number or name of a built-in notebook.
    reason : str
        The words that follow "This run", such as "lacks the citation graphs".
    """
    entry = load_published().get(notebook_registry.find_notebook(notebook).stem)
    suffix = f" qlab's published full-size run found: {entry['answer']}" if entry else ""
    _display.answer(f"This run {reason}, {notebook_contents.NO_CONCLUSION}{suffix}")


def find_latest_runs(output_directory: PathLike) -> dict[Path, run_metadata.RunMetadata]:
    """Return each notebook's newest finished run that has claims, sorted by notebook name."""
    latest_runs = {
        run.notebook: (directory, run)
        for directory, run in run_metadata.scan_runs(Path(output_directory)).items()
        if run.status == "done" and (directory / "claims.csv").is_file()
    }
    return dict(latest_runs[name] for name in sorted(latest_runs))


def read_claims(run_directory: Path) -> list[Claim]:
    """Return the claims in a run's claims.csv, or an empty list if it has none."""
    if not (run_directory / "claims.csv").exists():
        return []
    dtypes = dict.fromkeys(["source", "claim", "unit"], str)
    return from_frame(pd.read_csv(run_directory / "claims.csv", dtype=dtypes))


def show_scorecard(output_directory: PathLike | None = None) -> None:
    """Show the published scorecard and then your latest runs, and save both as tables.

    Parameters
    ----------
    output_directory : str, path-like or None, default=None
        The directory that contains your run directories. By default it is that of the current
        batch run, or else reports/runs in the working directory or its parent.
    """
    _display.answer(
        "qlab tests five quantum-like methods against their papers and classical baselines."
        " The answers here are those of its published full-size runs."
        f" {format_verdict_counts(_list_published_claims())}"
    )
    for entry in load_published().values():
        _display.finding(f"{entry['title']} {entry['answer']}")
        if entry["claims"]:
            _tables.show_table(to_display_frame(entry["claims"]), "claims")
    _display.text(format_rules(_list_published_claims()))
    _save_claims({name: entry["claims"] for name, entry in load_published().items()}, "published")

    if runs := find_latest_runs(output_directory or _find_output_directory()):
        _display.text("These are your own latest runs with claims.")
        claims_by_notebook = {run.notebook: read_claims(path) for path, run in runs.items()}
        summaries = [
            {
                "notebook": run.notebook,
                "started": run.started[:16].replace("T", " "),
                "parameters": run.format_parameters(run.given) or "defaults",
                "claims": format_verdict_counts(claims_by_notebook[run.notebook]),
                "notices": " ".join(run.notices),
            }
            for run in runs.values()
        ]
        _tables.table(pd.DataFrame(summaries), "runs", rows=0)
        for run, summary in zip(runs.values(), summaries, strict=True):
            _display.text(f"{run.notebook}: {summary['claims']} {' '.join(run.findings[:1])}")
            _display.notice(*(f"Your run of {run.notebook}: {notice}" for notice in run.notices))
        _save_claims(claims_by_notebook, "scorecard")


def _list_published_claims() -> list[Claim]:
    return [claim for entry in load_published().values() for claim in entry["claims"]]


def _find_output_directory() -> Path:
    """Return the output directory of this batch run, or else the nearest reports/runs."""
    if run_directory := get_run_directory():
        return run_directory.parent
    candidates = [root / "reports" / "runs" for root in (Path.cwd(), Path.cwd().parent)]
    return next(filter(Path.is_dir, candidates), candidates[0])


def _save_claims(claims_by_notebook: dict[str, list[Claim]], name: str) -> None:
    frames = {notebook: to_frame(rows) for notebook, rows in claims_by_notebook.items() if rows}
    _tables.table(pd.concat(frames, names=["notebook"]).droplevel(1), name, rows=0)
