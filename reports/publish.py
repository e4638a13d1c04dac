"""Write the committed scorecard and figures from runs, or check new runs against them.

python reports/publish.py paper RUNS    figures/ and the scorecard, from paper-profile runs
python reports/publish.py quick RUNS    reports/quick.csv, from default runs
python reports/publish.py check RUNS    fail if default runs differ from reports/quick.csv
"""

import json
import re
import shutil
import sys
from itertools import chain, pairwise
from pathlib import Path

import numpy as np
import pandas as pd

from qlab import claims
from qlab._runner import notebook_registry
from qlab._utils import run_metadata
from qlab._utils.formatting import format_number
from qlab.report import scorecard

ROOT = Path(__file__).resolve().parent.parent
# A value's tolerance is the largest of: a fraction of its magnitude, a fraction of its interval's
# width, and a minimum. This allows for another processor's rounding, which training amplifies.
RELATIVE_TOLERANCE, INTERVAL_TOLERANCE, MIN_TOLERANCE = 0.03, 0.25, 1e-6
# A difference of two accuracies is near zero, but varies as much as either.
MIN_TOLERANCE_IN_POINTS = 0.6
FORBIDDEN_WARNING_PATTERN = re.compile(r"SweepWarning: .{0,200}")
TIMING_CLAIM_PATTERN = re.compile(r"\b(time|exponent) of\b")


def find_latest_runs(
    output_directory: Path, user_values: dict[str, str]
) -> dict[Path, run_metadata.RunMetadata]:
    """Return each built-in notebook's newest finished run with exactly ``user_values`` set."""
    latest_runs = {
        run.notebook: (directory, run)
        for directory, run in run_metadata.scan_runs(output_directory).items()
        if run.built_in
        and run.status == "done"
        and {name: run.parameters[name] for name in run.given} == user_values
    }
    return dict(latest_runs[name] for name in sorted(latest_runs))


def publish_paper_runs(output_directory: Path, root: Path = ROOT) -> None:
    """Copy the headline figures, and write every claim beside its measurement."""
    runs = find_latest_runs(output_directory, {"profile": "paper"})
    claims_by_run = {directory: scorecard.read_claims(directory) for directory in runs}
    all_claims = list(chain.from_iterable(claims_by_run.values()))
    if any(claim.reduced or not claim.measured for claim in all_claims):
        sys.exit("A claim was not run at full size, so nothing is published.")
    lines = [
        "# Scorecard",
        "`make publish` writes this page and `figures/` from the paper profile, on the real data.",
        f"**{claims.format_verdict_counts(all_claims)}**",
        claims.format_rules(all_claims),
    ]
    shutil.rmtree(root / "figures", ignore_errors=True)
    (root / "figures").mkdir()
    for directory, run in runs.items():
        lines += [f"## {run.title}", f"**{run.findings[0]}**"]
        lines.append("\n".join(f"- {finding}" for finding in run.findings[1:]))
        lines.append(f"`qlab run {run.notebook[3:]} --profile paper`")
        for name in run.figures:
            target = f"figures/{run.notebook[:2]}_{name}.png"
            shutil.copyfile(directory / "figures" / f"{name}.png", root / target)
            lines.append(f"![{name.replace('_', ' ')}](../{target})")
            lines += _find_captions(directory, name)
        if claims_by_run[directory]:
            lines.append(_format_markdown_table(claims.to_display_frame(claims_by_run[directory])))
    (root / "reports" / "README.md").write_text("\n\n".join(lines) + "\n")
    entries = {
        run.notebook: {
            "title": run.title,
            "answer": run.findings[0],
            "claims": [
                _to_json_record(row)
                for row in claims.to_frame(claims_by_run[directory]).to_dict("records")
            ],
        }
        for directory, run in runs.items()
    }
    published_path = root / scorecard.PUBLISHED_PATH.relative_to(
        scorecard.PUBLISHED_PATH.parents[2]
    )
    published_path.write_text(json.dumps(entries, indent=1, ensure_ascii=False) + "\n")


def _to_json_record(row: dict[str, object]) -> dict[str, object]:
    return run_metadata.to_json_value(
        {name: value for name, value in row.items() if not pd.isna(value)}
    )


def collect_quick_values(output_directory: Path) -> pd.DataFrame:
    """Return the default runs' headline numbers and measured claims, other than timings."""
    rows = []
    for directory, run in find_latest_runs(output_directory, {}).items():
        rows += [
            (run.notebook, name, value, 0, "")
            for name, value in run.headline.items()
            if value != ""
        ]
        rows += [
            (
                run.notebook,
                claim.claim,
                claim.measured.value,
                claim.measured.high - claim.measured.low,
                claim.unit,
            )
            for claim in scorecard.read_claims(directory)
            if claim.measured and not TIMING_CLAIM_PATTERN.search(claim.claim)
        ]
    table = pd.DataFrame(rows, columns=["notebook", "figure", "value", "width", "unit"])
    min_tolerance = np.where(table.pop("unit") == "points", MIN_TOLERANCE_IN_POINTS, MIN_TOLERANCE)
    width = table.pop("width").replace(np.inf, 0)
    tolerance = np.maximum(RELATIVE_TOLERANCE * table["value"].abs(), INTERVAL_TOLERANCE * width)
    return table.assign(tolerance=tolerance.clip(lower=min_tolerance))


def describe_differences(committed: pd.DataFrame, measured: pd.DataFrame) -> list[str]:
    """Describe each value that is outside its tolerance, new or missing."""
    merged = committed.merge(measured, "outer", ["notebook", "figure"], suffixes=("", "_now"))
    has_changed = ~((merged["value"] - merged["value_now"]).abs() <= merged["tolerance"])
    return [
        f"{row.notebook}: {row.figure}: {format_number(row.value) or 'absent'} is now "
        f"{format_number(row.value_now) or 'absent'}"
        for row in merged[has_changed].itertuples()
    ]


def _find_captions(directory: Path, figure: str) -> list[str]:
    """Return the caption of ``figure`` in a list, if it has one. It may credit the data source."""
    cells = notebook_registry.read_notebook(directory / "notebook.ipynb")["cells"]
    outputs = [
        output for cell in cells for output in cell.get("outputs", ()) if "metadata" in output
    ]
    return [
        "".join(next_output["data"]["text/plain"])
        for output, next_output in pairwise(outputs)
        if output["metadata"].get("qlab", {}).get("figure") == figure
        and next_output["metadata"].get("qlab", {}).get("role") == "caption"
    ]


def _format_markdown_table(table: pd.DataFrame) -> str:
    rows = [table.columns, ["---"] * table.shape[1], *table.to_numpy()]
    return "\n".join(
        "| " + " | ".join(cell.replace("|", r"\|") for cell in row) + " |" for row in rows
    )


if __name__ == "__main__":
    snapshot_path = ROOT / "reports" / "quick.csv"
    match sys.argv[1:]:
        case ["paper", argument]:
            publish_paper_runs(Path(argument))
        case ["quick", argument]:
            collect_quick_values(Path(argument)).to_csv(
                snapshot_path, index=False, float_format="%.6g"
            )
        case ["check", argument]:
            for directory in find_latest_runs(Path(argument), {}):
                if warning := FORBIDDEN_WARNING_PATTERN.search(
                    (directory / "notebook.ipynb").read_text()
                ):
                    sys.exit(f"{directory.name} issued a {warning[0]}")
            if changes := describe_differences(
                pd.read_csv(snapshot_path), collect_quick_values(Path(argument))
            ):
                sys.exit("\n".join([*changes, "If that is intended, run: make snapshot"]))
            print("The quick profile agrees with reports/quick.csv.")
        case _:
            sys.exit(__doc__)
