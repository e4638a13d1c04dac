"""The script that cleans up after a run whose command was killed or whose terminal closed.

It blocks on a pipe that only the command holds open, in a separate session.
"""

import shutil
import sys
from pathlib import Path

from qlab._runner.processes import kill_process_tree
lazy from qlab._runner import execution, index

if __name__ == "__main__":
    kernel_pid, connection_directory, run_directory = sys.argv[1:]
    sys.stdin.read()
    kill_process_tree(int(kernel_pid))
    shutil.rmtree(connection_directory, ignore_errors=True)
    execution.finalize_orphaned_run(Path(run_directory))
    index.write_index(Path(run_directory).parent)
