"""Keeping a name in a CSV file from being run as a formula by a spreadsheet."""

import re

# A spreadsheet that splits on semicolons or tabs starts a cell there, and heeds no quotes after the first column.
_CELL_START = r"(?:^|(?<=[;\t\r\n]))"
_FORMULA = r"""(?=['"]*[=+\-@\t\r])"""
_UNGUARDED, _GUARDED = re.compile(_CELL_START + _FORMULA), re.compile(f"{_CELL_START}'{_FORMULA}")


def guard(text: str) -> str:
    return _UNGUARDED.sub("'", text)


def unguard(cell: str) -> str:
    return _GUARDED.sub("", cell) if "'" in cell else cell
