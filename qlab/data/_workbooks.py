"""Parsing of workbooks: sheet selection, merged and error cells, and size limits."""

import re
import zipfile
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
from python_calamine import CalamineWorkbook, CellError, SheetVisibleEnum

from qlab._utils.errors import QlabError, check_choice, check_limit, format_items
from qlab._utils.files import check_unpacked_size
from qlab.data._delimited import build_table_from_rows
from qlab.data._table import ERROR_CELL, MAX_CELLS, ReadOptions, Table, format_cell

ODS_NAMESPACE = "{urn:oasis:names:tc:opendocument:xmlns:table:1.0}"
# A zero-based row and column.
type Position = tuple[int, int]
# Copies of shorter shared strings cannot expand a workbook enough to be worth counting.
MAX_UNCHECKED_STRING_BYTES = 1000


def read_workbook(file: Path, options: ReadOptions) -> Table:
    """Read the sheet that ``options`` names, or else the only visible sheet with a table."""
    if zipfile.is_zipfile(file):
        _check_expanded_size(file)
    with CalamineWorkbook.from_path(file) as workbook:
        if (sheet_name := options.get("sheet")) is not None:
            check_choice("sheet", sheet_name, workbook.sheet_names)
        visible_names = [
            sheet.name
            for sheet in workbook.sheets_metadata
            if sheet.visible == SheetVisibleEnum.Visible
        ]
        names = (visible_names or workbook.sheet_names) if sheet_name is None else [sheet_name]
        is_ods = file.suffix.lower() == ".ods"
        sheets = {
            name: workbook.get_sheet_by_name(name, load_merged_cells=not is_ods) for name in names
        }
    multirow_names = [name for name in names if sheets[name].height > 1]
    # If a wider sheet exists, a single-column sheet is a cover page or notes.
    candidates = (
        [name for name in multirow_names if sheets[name].width > 1] or multirow_names or names[:1]
    )
    if len(candidates) > 1:
        raise QlabError(
            f"{file.name} has tables on sheets {format_items(candidates)}. Set"
            f" {options.get('prefix', '')}sheet."
        )
    sheet = sheets[candidates[0]]
    row_offset, column_offset = sheet.start or (0, 0)
    rows = (
        [ERROR_CELL if isinstance(cell, CellError) else format_cell(cell) for cell in row]
        for row in sheet.to_python(preserve_errors=True)
    )
    table = build_table_from_rows(
        file.name, f"sheet {candidates[0]!r}", enumerate(rows, row_offset + 1)
    )
    # A merged cell is repeated down its rows, but not across columns, where it is a title.
    height, width = table.codes.shape
    ranges = _read_ods_merged_ranges(file, candidates[0]) if is_ods else sheet.merged_cell_ranges
    for (first_row, column), (last_row, _) in ranges:
        if 0 <= first_row - row_offset < height and 0 <= column - column_offset < width:
            cells = table.codes[
                first_row - row_offset : last_row - row_offset + 1, column - column_offset
            ]
            cells[:] = cells[0]
    notes = (
        (f"Read the sheet {candidates[0]!r}.",)
        if len(workbook.sheet_names) > 1 and not sheet_name
        else ()
    )
    return replace(table, notes=notes)


def _read_ods_merged_ranges(file: Path, sheet_name: str) -> Iterator[tuple[Position, Position]]:
    """Yield the first and last cell of each vertical merge, which calamine does not report."""
    with zipfile.ZipFile(file) as archive:
        content = archive.read("content.xml")
    if b"number-rows-spanned" not in content:
        return
    tables = ElementTree.fromstring(content).iter(f"{ODS_NAMESPACE}table")
    sheet = next(table for table in tables if table.get(f"{ODS_NAMESPACE}name") == sheet_name)
    row_index = 0
    for row in sheet.iter(f"{ODS_NAMESPACE}table-row"):
        column_index = 0
        for cell in row:
            if (span := int(cell.get(f"{ODS_NAMESPACE}number-rows-spanned", 1))) > 1:
                yield (row_index, column_index), (row_index + span - 1, column_index)
            column_index += int(cell.get(f"{ODS_NAMESPACE}number-columns-repeated", 1))
        row_index += int(row.get(f"{ODS_NAMESPACE}number-rows-repeated", 1))


def _check_expanded_size(file: Path) -> None:
    """Raise `LimitError` if calamine would expand a zipped workbook beyond the size limits."""
    with zipfile.ZipFile(file) as archive:
        check_unpacked_size(file, sum(member.file_size for member in archive.infolist()))
        xml_files = {
            name: archive.read(name) for name in archive.namelist() if name.endswith(".xml")
        }
    shared_strings = b"".join(
        xml for name, xml in xml_files.items() if "sharedstrings" in name.lower()
    )
    lengths = np.array([*map(len, re.split(rb"<(?:\w+:)?si[ >]", shared_strings)[1:]), 0])
    for xml in (xml for name, xml in xml_files.items() if "worksheets/" in name):
        # calamine copies a shared string for each reference, and allocates the cells' bounding box.
        if lengths.max() > MAX_UNCHECKED_STRING_BYTES:
            references = np.array(re.findall(rb't="s"[^>]*>\s*<(?:\w+:)?v>(\d{1,9})', xml)).astype(
                int
            )
            check_unpacked_size(file, lengths[np.minimum(references, len(lengths) - 1)].sum())
        last_cell = re.match(
            rb'<c r="[A-Z]+(\d+)', xml[xml.rfind(b'<c r="', 0, xml.rfind(b"</c>")) :][:30]
        )
        column_names = set(re.findall(rb'<c r="([A-Z]{2,3})\d+"[^>]*(?<!/)>', xml))
        column_numbers = (
            sum((letter - ord("A") + 1) * 26**power for power, letter in enumerate(name[::-1]))
            for name in column_names
        )
        cell_count = max(column_numbers, default=1) * int(last_cell[1] if last_cell else 1)
        check_limit(file.name, cell_count, "cells", MAX_CELLS)
        check_unpacked_size(file, 8 * cell_count)
