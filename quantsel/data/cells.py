"""Tell the header from the data by what the cells look like."""

import re
from collections import Counter
from typing import Literal

CellKind = Literal["blank", "date", "number", "word"]

_MISSING = (
    "", ".", "..", "-", "--", "\N{EN DASH}", "\N{EM DASH}", "NA", "N/A", "N.A.", "NaN", "-nan",
    "NaT", "<NA>", "Null", "None", "ND", "N/D", "\\N", "#N/A", "#N/A N/A", "#NV", "#DIV/0!",
    "#VALUE!", "#REF!", "#NUM!", "#NAME?", "#NULL!",
)  # fmt: skip
MISSING = frozenset(form for word in _MISSING for form in (word, word.lower(), word.upper()))

CLOCK = re.compile(r"\d{1,2}:\d\d(:\d\d([.,]\d+)?)? ?([ap]\.?m\.?)?\b.{0,20}", re.IGNORECASE)
_LETTER = re.compile(r"\d[a-df-zA-DF-Z]+$")
_TOP = 10
MONTHS = "jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec"
_WORD = r"[^\W\d]{3,12}\.?"
_DATE = re.compile(
    rf"""({_WORD},?\s)?(
        \d{{1,4}}\s?[-/年년]\s?\d\d?\s?[-/月월]\s?\d{{1,4}}       # 2024-01-31, 1/31/24
      | \d{{4}}\.\s?\d\d?\.\s?\d\d? | \d\d?\.\s?\d\d?\.\s?\d\d(\d\d)?(?!\d)  # not 1.234.567
      | \d{{1,4}}(st|nd|rd|th|\.)?[-/\s]?(de\s)?{_WORD}[-/,\s]*(de\s)?\d{{2,4}}  # 31 Jan 2024
      | {_WORD}[-/\s]\d\d?(st|nd|rd|th)?[-/,\s]+\d{{2,4}}       # Jan 31, 2024
      | [A-Za-z]{{3}}[-\s](19|20)\d\d$ | (19|20)\d\d([-/M]\d\d|-?Q[1-4])$
      | (?i:({MONTHS})(r?uary|ch|il|e|y|ust|t|(t?em|o)ber)?)[-\s]'?\d\d$  # Apr 22
      | \d\d?/(19|20)\d\d$
      | (19|20)\d{{6}}(?=[\sT;]+\d)                           # 20240131 093000
    )""",
    re.VERBOSE,
)
_NUMBER = re.compile(
    r"(?:[A-Z]{1,3}(?=[$\s]))?[^\w<\[]{0,4}\d[\d.,'\u2019\s]*([eE][-+]?\d+)?[^\d]{0,4}"
    r"|[-+]?(?i:inf|infinity)"
)


def kind_of(cell: str) -> CellKind:
    cell = cell.strip()
    if cell in MISSING:
        return "blank"
    if _DATE.match(cell):
        return "date"
    return "number" if _NUMBER.fullmatch(cell) or CLOCK.fullmatch(cell) else "word"


def usual_width(rows: list[list[str]]) -> tuple[int, int]:
    """The number of fields that most rows have (the larger on a tie), and how many have it."""
    widths = Counter(len(row) for row in rows if any(cell.strip() for cell in row))
    return max(widths.items(), key=lambda item: (item[1], item[0]), default=(0, 0))


def _counts_up(cells: list[str]) -> bool:
    """Whether a row is 0, 1, 2 ..., which is how pandas names the columns of a bare array."""
    try:
        return all(float(cell) == i for i, cell in enumerate(filter(None, cells)))
    except ValueError:
        return False


def first_data_row(rows: list[list[str]], width: int) -> int:
    """Where the data start among the first rows of a file; `len(rows)` if they never do."""
    kinds = [[kind_of(cell) for cell in row[:width]] for row in rows]
    full = [row for row in kinds if len(row) == width and set(row) != {"blank"}]
    counts = [Counter(column) for column in zip(*full[len(full) // 2 :], strict=True)]
    valued = [
        i for i, count in enumerate(counts) if count["date"] + count["number"] > count["word"]
    ]
    for i in valued:  # 1d and 3M are names above a column that has no such suffixes
        if not any(_LETTER.search("".join(row[i : i + 1])) for row in rows[len(rows) // 2 :]):
            for row, row_kinds in zip(rows[:_TOP], kinds, strict=False):
                if row_kinds[i : i + 1] == ["number"] and _LETTER.search(row[i]):
                    row_kinds[i] = "word"
    if not valued:  # all text, so the first full row can only be the header
        return kinds.index(full[0]) + 1 if full else len(rows)
    dated = [i for i in valued if 2 * counts[i]["date"] > counts[i].total()]

    top = next((i for i, row in enumerate(rows) if sum(map(bool, row)) >= len(valued) - 1), 0)

    def values_in(position: int) -> int:
        """How many values a data row holds, or -1 for a row that belongs to the header."""
        row = kinds[position] + ["blank"] * (width - len(kinds[position]))
        cells = [cell.strip() for cell in rows[position]]
        values = sum(row[i] in ("date", "number") for i in valued)
        words = sum(row[i] == "word" for i in valued)
        if not values and not words:
            return -1 if any(cells) and cells[0] not in MISSING else 0
        if dated:
            return values if row[dated[0]] == "date" else -1
        if position == top and _counts_up(cells):
            whole = all(cell.isdigit() for row in rows for cell in row)
            return values if whole and width < 3 else -1
        return values if values > words and row[valued[0]] != "word" else -1

    enough = min(2, len(valued))
    solid = (i for i, row in enumerate(rows) if len(row) >= width and values_in(i) >= enough)
    first = next(solid, len(rows))
    while 0 < first < len(rows) and values_in(first - 1) >= 0:
        first -= 1
    return first
