"""A table as its source has it, before any column is given a meaning."""

import re
from dataclasses import dataclass, field
from typing import Literal

import numpy as np
import pandas as pd

from quantsel.errors import ConfigError, DataError, unknown

DateOrder = Literal["dmy", "mdy", "ymd"]
DecimalMark = Literal[".", ","]
Offsets = tuple[float, float]  # the least and the most hours by which a clock is ahead of UTC


class NoPricesError(DataError):
    """A file with nothing like a price in it, such as a folder's README or list of tickers."""


def require_choice(option: str, value: object, *choices: object) -> None:
    if value is not None and value not in choices:
        raise ConfigError(unknown(option, value, choices))


@dataclass(frozen=True)
class Dialect:
    """What the caller has settled about a file. Whatever is None is read from the file itself."""

    date_order: DateOrder | None = None
    date_format: str | None = None
    decimal: DecimalMark | None = None
    separator: str | None = None
    encoding: str = "utf-8-sig"
    sheet: str | int | None = None
    timezone: str | None = None

    def __post_init__(self) -> None:
        require_choice("date_order", self.date_order, "dmy", "mdy", "ymd")
        require_choice("decimal", self.decimal, ".", ",")
        if self.separator is not None and len(self.separator.encode()) != 1:
            raise ConfigError(f"separator must be one ASCII character, not {self.separator!r}")
        try:
            "".encode(self.encoding)
        except LookupError:
            raise ConfigError(f"unknown encoding {self.encoding!r}; try 'cp1252'") from None
        try:
            pd.to_datetime([""], format=self.date_format, errors="coerce")
        except (ValueError, re.error) as error:
            raise ConfigError(f"date_format: {error}") from None
        try:
            pd.Timestamp(0, tz=self.timezone)
        except (KeyError, ValueError, OSError):
            raise ConfigError(f"unknown timezone {self.timezone!r}; try 'Europe/Paris'") from None


@dataclass
class Sheet:
    """Cells with columns numbered from 0 and rows indexed by their line in the source."""

    name: str
    body: pd.DataFrame
    header: dict[int, list[str]]  # the lines above the body, by number
    dialect: Dialect
    separator: str = ","
    row_word: str = "line"
    utc: bool = False  # whether its stamps were instants, now given in UTC
    notes: list[str] = field(default_factory=list)
    names: list[str] = field(default_factory=list)
    utc_offsets: Offsets | None = None  # of the clock on which its stamps are now given
    trades: bool = False  # whether its rows are trades, not bars
    present: set[str] = field(default_factory=set)  # the names that `fields` could choose
    # The columns that were left out, each with the adjustment that it may yet turn out to carry.
    unused: dict[str, str | None] = field(default_factory=dict)
    kept: list[str] = field(default_factory=list)  # columns that an earlier load kept as fields

    def place(self, line: object) -> str:
        return f"{self.name}, {self.row_word} {line}"

    def label(self, position: int) -> str:
        """The column's name, or its position where it has none."""
        return repr(self.names[position]) if self.names and self.names[position] else str(position)

    def refuse(self, cells: pd.Series, bad: np.ndarray | pd.Series, problem: str) -> None:
        """Raise an error that names the first cell marked as bad, if there is one."""
        if bad.any():
            row = int(np.argmax(bad))
            raise DataError(
                f"{self.place(cells.index[row])}, column {self.label(cells.name)}: "
                f"{str(cells.iloc[row])[:60]!r} {problem}"
            )
