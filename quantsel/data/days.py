"""Read calendar dates, deciding the order of day, month and year from the whole column."""

import datetime as dt
import re
from functools import cache, lru_cache

import numpy as np
import pandas as pd

from quantsel.data.cells import MONTHS
from quantsel.data.names import fold
from quantsel.data.sheet import Sheet

_LANGUAGES = "en de fr es it pt nl pl tr ru uk sv da nb fi id ms ro hu el"
_MONTHS = {name: number for number, name in enumerate(MONTHS.split("|"), 1)}
_FILLERS = {"st", "nd", "rd", "th", "de", "of", "m", "г", "年", "月", "日", "년", "월", "일"}  # noqa: RUF001
_TOKEN = re.compile(r"\d+|[^\W\d_]+")
_FIRST_YEAR, _LAST_YEAR = 1678, 2261  # what nanosecond stamps can hold
_ORDERS: tuple[str, ...] = ("dmy", "mdy", "ymd")


@cache
def _calendar_words() -> tuple[dict[str, int], set[str]]:
    """Month numbers by name, and the words that may stand in a date without changing it."""
    from dateparser.languages.loader import default_loader

    months, fillers = {"sept": 9, "mrz": 3}, {fold(word) for word in _FILLERS}
    for language in _LANGUAGES.split():
        for meaning, words in default_loader.get_locale(language).info.items():
            if meaning[:3] in _MONTHS:
                months = dict.fromkeys(map(fold, words), _MONTHS[meaning[:3]]) | months
            elif meaning.endswith("day") and meaning != "day":
                fillers.update(map(fold, words))
    return months, fillers


@lru_cache(1000)
def _month(word: str) -> int | None:
    """A month's number, 0 for a weekday or another filler, None for any other word."""
    if (word := fold(word)) in _MONTHS:
        return _MONTHS[word]
    months, fillers = _calendar_words()
    return months.get(word, 0 if word in fillers else None)


def _readings(text: str) -> dict[str, tuple[str, str, str]]:
    """The (year, month, day) that a date's text would mean under each order it could have."""
    if quarter := re.fullmatch(r"(\d{4})[- ]?Q([1-4])", text):
        return {"ymd": (quarter[1], str(3 * int(quarter[2]) - 2), "1")}
    tokens = _TOKEN.findall(text)
    parts = [token for token in tokens if token.isdecimal()]
    if len(parts) < len(tokens):
        months = [_month(token) for token in tokens if not token.isdecimal()]
        if None in months:
            return {}
        if named := [str(month) for month in months if month]:
            # The last name is the month: "mar" before it is Tuesday in Spanish.
            if len(parts) == 1:
                return dict.fromkeys(_ORDERS, (parts[0], named[-1], "1"))
            if len(parts) != 2:
                return {}
            year_first = (parts[0], named[-1], parts[1])
            if len(parts[0]) == 4:
                return dict.fromkeys(_ORDERS, year_first)
            return dict.fromkeys(("dmy", "mdy"), year_first[::-1]) | {"ymd": year_first}
    if len(parts) == 1 and len(digits := parts[0]) in (6, 8):
        year = len(digits) - 4
        return {
            "dmy": (digits[4:], digits[2:4], digits[:2]),
            "mdy": (digits[4:], digits[:2], digits[2:4]),
            "ymd": (digits[:year], digits[year:-2], digits[-2:]),
        }
    if len(parts) == 2 and 4 in map(len, parts):
        parts = [*sorted(parts, key=len, reverse=True), "1"]
    if len(parts) != 3:
        return {}
    a, b, c = parts
    return (
        {"ymd": (a, b, c)}
        if len(a) == 4
        else {"dmy": (c, b, a), "mdy": (c, a, b), "ymd": (a, b, c)}
    )


def _day_number(parts: tuple[str, str, str] | None, next_year: int) -> float:
    """Days since 1970, or NaN where there is no such date."""
    if parts is None or len(parts[0]) not in (2, 4) or len(parts[1]) > 2 or len(parts[2]) > 2:
        return np.nan
    year, month, day = map(int, parts)
    if len(parts[0]) == 2:
        year = next_year - (next_year - year) % 100
    try:
        number = dt.date(year, month, day).toordinal() - 719163
    except ValueError:
        return np.nan
    return number if _FIRST_YEAR <= year <= _LAST_YEAR else np.nan


def read_days(sheet: Sheet, texts: pd.Series) -> np.ndarray:
    """Dates as datetime64[D]. Each distinct text is read once, so intraday files are quick."""
    codes, distinct = pd.factorize(texts)
    readings = [_readings(text) for text in distinct.tolist()]
    next_year = dt.date.today().year + 1
    days = {
        order: np.array([_day_number(reading.get(order), next_year) for reading in readings])
        for order in _ORDERS
    }
    unread = {order: int(np.isnan(numbers).sum()) for order, numbers in days.items()}
    wanted: str | None = sheet.dialect.date_order
    # A leading four-digit year leaves no doubt, so one setting can serve a folder of mixed files.
    if wanted and unread[wanted] and not unread["ymd"] and re.match(r"\d{4}", distinct[0]):
        wanted = None
    best: str = wanted or min(_ORDERS, key=unread.__getitem__)
    hint = "set date_format" if unread[best] == len(distinct) else f"the others are {best}"
    sheet.refuse(texts, np.isnan(days[best])[codes], f"is not a date; {hint}")
    if not wanted:
        possible = {best: days[best]} | {
            order: numbers
            for order, numbers in days.items()
            if not unread[order] and (numbers != days[best]).any()
        }
        if len(possible) > 1:
            best = _choose_order(sheet, texts, codes, possible)
    if re.fullmatch(r"\D*\d\d\D*", distinct[0]) and not _run_like_months(days[best]):
        problem = "could hold a year or a day; if a year, set date_format, as in '%b %y'"
        sheet.refuse(texts, codes == 0, problem)
    if not re.search(r"\d{4}", distinct[0]):  # 12/31/28 and then 01/02/29 are not 99 years apart
        leaps = np.abs(np.diff(days[best], prepend=days[best][0])) > 95 * 365
        sheet.refuse(texts, leaps[codes], "could be in either century; write years in four digits")
    return days[best].astype("int64").astype("datetime64[D]")[codes]


def _run_like_months(days: np.ndarray) -> bool:
    """Whether Dec 22 and Jan 23 follow each other, which shows that the numbers are years."""
    steps = np.diff(days) * np.sign(days[-1] - days[0])
    years = days.astype("int64").astype("datetime64[D]").astype("datetime64[Y]")
    return bool(years[0] != years[-1] and ((steps > 0) & (steps < 93)).all())


def _choose_order(
    sheet: Sheet, texts: pd.Series, codes: np.ndarray, possible: dict[str, np.ndarray]
) -> str:
    """Of several valid readings, take the only one that runs like a calendar, or refuse."""

    def in_order(days: np.ndarray) -> bool:
        return bool((np.diff(days) >= 0).all() or (np.diff(days) <= 0).all())

    def evenly_spaced(days: np.ndarray) -> bool:
        steps = np.diff(np.unique(days))
        return len(steps) < 12 or bool(steps.max() <= 15 * np.median(steps))

    first = texts.iloc[0]
    left = list(possible)
    if re.search(r"[^\W\d]{3}", first) and "dmy" in left:
        return "dmy"  # 05-Sep-25
    for test in (in_order, evenly_spaced):
        if len(codes) > 12:
            left = [order for order in left if test(possible[order])] or left
    if "dmy" in left and re.fullmatch(r"\d\d?\. ?\d\d?\. ?\d{4}", first):
        left = ["dmy"]  # no country writes the month first with points
    if len(left) > 1:
        differs = (possible[left[0]] != possible[left[1]])[codes]
        sheet.refuse(
            texts, differs, f"is ambiguous; set date_order to {' or '.join(map(repr, left))}"
        )
    sheet.notes.append(f"{sheet.name}: read dates like {first!r} as {left[0]}; see date_order")
    return left[0]
