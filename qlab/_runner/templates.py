"""The HTML templates of the report and the index."""

from pathlib import Path

import jinja2

from qlab._utils.formatting import insert_nonbreaking_spaces
from qlab._utils.run_metadata import strip_directories, strip_paths

TEMPLATES = jinja2.Environment(
    loader=jinja2.FileSystemLoader(Path(__file__).with_name("html")),
    autoescape=True,
    trim_blocks=True,
    lstrip_blocks=True,
    undefined=jinja2.StrictUndefined,
)
TEMPLATES.filters |= {
    "nonbreaking": insert_nonbreaking_spaces,
    "strip_directories": strip_directories,
    "strip_paths": strip_paths,
}
