"""Run the named benchmark modules, or all of them, and print Markdown tables.

A module's ``run_measurements`` runs on one core. Its ``run_timings``, if defined, is the subset in
which qlab or a peer can use several cores, and runs again on all cores.
"""

import argparse
import importlib
import os
import pkgutil
import subprocess
import sys
import tempfile

import benchmarks
from benchmarks.measure import limit_cores


def main() -> None:
    """Print each table from a separate process, with an empty cache."""
    modules = pkgutil.iter_modules(benchmarks.__path__)
    available_names = [
        module.name for module in modules if module.name not in ("__main__", "corpora", "measure")
    ]
    parser = argparse.ArgumentParser("python -m benchmarks", description=__doc__)
    parser.add_argument("names", nargs="*", help=", ".join(available_names))
    parser.add_argument("--timings", action="store_true", help="leave out the other measurements")
    parser.add_argument("--cores", type=int, help="use this number of cores only")
    arguments = parser.parse_args()
    if unknown_names := set(arguments.names) - set(available_names):
        sys.exit(
            f"Unknown benchmark {unknown_names.pop()!r}. Choose from {', '.join(available_names)}."
        )
    if arguments.cores and len(arguments.names) == 1:
        limit_cores(arguments.cores)
        with tempfile.TemporaryDirectory() as cache_directory:
            os.environ["QLAB_CACHE"] = cache_directory
            _print_table(
                arguments.names[0], arguments.cores, arguments.timings or arguments.cores > 1
            )
        return
    # One module's imports and memory must not affect the measurements of the next.
    for name in arguments.names or available_names:
        for core_count in (
            [arguments.cores] if arguments.cores else sorted({1, os.cpu_count() or 1})
        ):
            options = [f"--cores={core_count}", *["--timings"] * arguments.timings]
            subprocess.run([sys.executable, "-m", "benchmarks", name, *options], check=True)


def _print_table(name: str, core_count: int, only_timings: bool) -> None:
    module = importlib.import_module(f"benchmarks.{name}")
    if generate_rows := getattr(
        module, "run_timings" if only_timings else "run_measurements", None
    ):
        print(
            f"\n## {name}, on {core_count} core(s)\n\n| Case | Measured | Target |\n|---|---|---|"
        )
        for row in generate_rows():
            print(f"| {' | '.join(row)} |", flush=True)


if __name__ == "__main__":
    main()
