import runpy
from pathlib import Path

import pandas as pd

PUBLISH = runpy.run_path(str(Path(__file__).parent.parent / "reports" / "publish.py"))


def test_describe_differences_lists_changed_new_and_missing_values():
    committed = pd.DataFrame(
        {"notebook": "n", "figure": ["same", "moved", "gone"], "value": 10.0, "tolerance": 0.2}
    )
    measured = committed.assign(figure=["same", "moved", "new"], value=[10.1, 10.3, 1], tolerance=9)
    assert PUBLISH["describe_differences"](committed, measured) == [
        "n: gone: 10 is now absent",
        "n: moved: 10 is now 10.3",
        "n: new: absent is now 1",
    ]
