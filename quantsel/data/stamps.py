"""Read time stamps: text, epochs and spreadsheet serials, with their clocks and offsets."""

import re
from contextlib import suppress

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from pandas.api.types import is_numeric_dtype

from quantsel.data.days import read_days
from quantsel.data.numbers import NumberReader, text_of
from quantsel.data.sheet import Sheet

_SECOND = 10**9
_DAY = 86_400 * _SECOND
_HOURS_EAST = {
    "Z": 0, "UTC": 0, "GMT": 0, "BST": 1, "CET": 1, "CEST": 2, "EET": 2, "EEST": 3, "MSK": 3,
    "HKT": 8, "SGT": 8, "JST": 9, "KST": 9, "AEST": 10, "AEDT": 11,
    "EDT": -4, "EST": -5, "CDT": -5, "MDT": -6, "MST": -7, "PDT": -7, "PST": -8,
}  # fmt: skip
_OFFSET = re.compile(r"(?:GMT|UTC)? ?([-+])(\d\d?):?(\d\d)?(?: ?[(\[].*)?")
_CLOCK = (
    r"(?P<clock>\d\d?:\d\d(?::\d\d(?:[.,]\d+)?)?|\d{6})\s*(?P<half>[AaPp]\.?[Mm]\b\.?)?\s*"
    r"(?P<zone>[-+A-Za-z].*)?"
)
_ODD_CLOCKS = {
    r"^(\d{4}[-.]\d\d[-.]\d\d)D": r"\1 ",  # 2024-01-31D09:30:00, as kdb+ and BitMEX write
    r"^(\d{8} \d\d)(\d\d)$": r"\1:\2",  # 20240131 0930
    r"( \d\d?)[- ]?([AP]M)$": r"\1:00 \2",  # 2024-01-31 09-AM
    r"( \d\d:\d\d:\d\d(?: [A-Z]{3,4})?)( \d{4})$": r"\2\1",  # Wed Jan 31 09:30:00 2024
}
_STAMP = rf"^(?P<day>.{{6,}}?)(?:(?:[\sT,;_]+|-){_CLOCK})?$"


def read_stamps(sheet: Sheet, position: int, clock: int | None = None) -> pd.Series:
    """A column, with the time of day in another if given, as naive datetime64[ns]."""
    cells = sheet.body[position]
    if isinstance(cells.dtype, pd.PeriodDtype):
        cells = cells.dt.to_timestamp()
    if isinstance(cells.dtype, pd.DatetimeTZDtype):
        local = _nanoseconds(sheet, cells.dt.tz_localize(None))
        east = local - _nanoseconds(sheet, cells.dt.tz_convert(None))
    elif cells.dtype.kind == "M":
        local, east = _nanoseconds(sheet, cells), None
    else:
        local, east = _read_written(sheet, cells)
    if clock is not None:
        of_day, zones = _read_clock_column(sheet, sheet.body[clock])
        local = local - local % _DAY + of_day
        east = _offsets(sheet, zones, local) if zones is not None else east
    if east is not None:
        local = _settle_zone(sheet, local, east)
    return pd.Series(local.view("datetime64[ns]"), index=cells.index, copy=False)


def _nanoseconds(sheet: Sheet, stamps: pd.Series) -> np.ndarray:
    if stamps.dtype != "datetime64[ns]":
        stamps = stamps.astype("datetime64[us]") if stamps.dt.unit != "ns" else stamps
        sheet.refuse(stamps, ~stamps.between("1678", "2262"), "is outside the years 1678-2261")
    return stamps.to_numpy("datetime64[ns]").view("int64")


def _read_written(sheet: Sheet, cells: pd.Series) -> tuple[np.ndarray, np.ndarray | None]:
    """Nanoseconds on the writer's clock, and its offsets east of UTC if it gave any."""
    numeric = is_numeric_dtype(cells)
    if pattern := sheet.dialect.date_format:
        texts = text_of(cells).str.removesuffix(".0") if numeric else text_of(cells)
        zoned = "%z" in pattern.lower()
        stamps = pd.to_datetime(texts, format=pattern, errors="coerce", utc=zoned)
        sheet.refuse(texts, stamps.isna(), f"does not match the date_format {pattern!r}")
        if not zoned:
            return _nanoseconds(sheet, stamps), None
        bare = re.sub("%[zZ]", "", pattern).strip()
        local = _nanoseconds(sheet, pd.to_datetime(texts, format=bare, exact=False))
        return local, local - _nanoseconds(sheet, stamps.dt.tz_convert(None))
    if numeric:
        return _from_numbers(sheet, cells)
    texts = text_of(cells)
    if iso := re.fullmatch(r"(\d{4}-\d\d-\d\d[ T][\d:.]{8,})(Z|[-+][\d:]+)?", texts.iloc[0]):
        zones = texts.str.slice(iso.end(1))
        if all(re.fullmatch(r"(Z|[-+][\d:]+)?", zone) for zone in zones.unique()):
            with suppress(pa.ArrowInvalid):  # the general path below names the line
                stamps = pc.cast(pa.array(texts.str.slice(0, iso.end(1))), pa.timestamp("ns"))
                local = np.asarray(stamps).view("int64")
                return local, _offsets(sheet, zones, local)
    if texts.str.fullmatch(r"-?[0-9]{1,18}|1[0-9]{18}").all():
        return _from_numbers(sheet, texts.astype("int64[pyarrow]").astype("int64"))
    if texts.str.fullmatch(r"-?\d+([.,]\d+)?([eE]\+?\d+)?").all():
        return _from_numbers(sheet, NumberReader(sheet).read(cells.name))
    for odd, usual in _ODD_CLOCKS.items():
        if re.search(odd, texts.iloc[0]):
            texts = texts.str.replace(odd, usual, regex=True)
    parts = _extract(texts, _STAMP)
    sheet.refuse(texts, parts["day"].isna(), "is not a date")
    local = read_days(sheet, parts["day"].rename(cells.name)).astype("datetime64[ns]").view("int64")
    local = local + _time_of_day(sheet, texts, parts)
    return local, _offsets(sheet, parts["zone"].rename(cells.name), local)


def _extract(texts: pd.Series, pattern: str) -> pd.DataFrame:
    """`str.extract`, but in compiled code, with empty text for a group that took no part."""
    found = pc.extract_regex(pa.chunked_array(pa.array(texts)), pattern)
    groups = {field.name: pc.struct_field(found, field.name) for field in found.type}
    return pa.table(groups).to_pandas().set_axis(texts.index)


def _from_numbers(sheet: Sheet, cells: pd.Series) -> tuple[np.ndarray, np.ndarray | None]:
    """Tell packed dates, serials and epochs apart by their size, which never overlaps in use."""
    values = cells.to_numpy("int64" if cells.dtype.kind in "iu" else "float64")
    sheet.refuse(cells, ~(np.abs(values) < 9e18), "is not a date")
    low, high, whole = values.min(), np.abs(values).max(), bool((values % 1 == 0).all())

    def packed_days(numbers: np.ndarray, digits: int) -> np.ndarray:
        texts = pd.Series(numbers.astype("int64"), cells.index, name=cells.name).astype("str")
        return read_days(sheet, texts.str.zfill(digits)).astype("datetime64[ns]").view("int64")

    for scale in (10**2, 10**4, 10**6, 10**9):  # 20240131 and 09, 0930, 093000 or 093000000
        days, clocks = np.divmod(values, scale)
        if whole and low >= 19e6 * scale and high < 21e6 * scale and _is_month(days // 100):
            hhmmss, nanos = np.divmod(clocks.astype("int64") * (10**15 // scale), _SECOND)
            return packed_days(days, 8) + _unpack_clock(sheet, cells, hhmmss) + nanos, None
    if whole and low >= 1800 and high <= 2100:
        return packed_days(values * 10**4 + 101, 8), None
    if whole and low >= 180001 and high <= 210012 and _is_month(values):
        return packed_days(values * 100 + 1, 8), None
    if low >= 3000 and high < 80_000 and not (whole and sheet.dialect.date_order):
        return np.round((values - 25569) * 86_400.0).astype("int64") * _SECOND, None
    if high < 4e7 or 19e6 <= np.median(values) < 21e6:  # a stray value makes no epochs of dates
        sheet.refuse(cells, (values % 1 != 0) | (values < 101), "is not a date; set date_format")
        return packed_days(values, 8 if high >= 10**6 else 6), None
    # Exchanges have changed unit in mid-history, so each value finds its own where all are recent.
    limits, units = [1e10, 1e13, 1e16], np.array([10**9, 10**6, 10**3, 1])
    unit = units[np.searchsorted(limits, np.abs(values))]
    if (values * unit.astype(float)).min() < 6e17:
        unit = units[np.searchsorted(limits, high)]
    sheet.refuse(cells, ~(np.abs(values * np.float64(unit)) < 4.2e18), "is not a date")
    fraction = np.round(values % 1 * unit, -3).astype("int64")
    epoch = (values // 1).astype("int64") * unit + fraction
    return epoch, np.zeros_like(epoch)


def _is_month(numbers: np.ndarray) -> bool:
    return bool(((numbers % 100 >= 1) & (numbers % 100 <= 12)).all())


def _unpack_clock(sheet: Sheet, cells: pd.Series, hhmmss: np.ndarray) -> np.ndarray:
    hhmmss = hhmmss.astype("int64")
    hours, minutes, seconds = hhmmss // 10**4, hhmmss // 100 % 100, hhmmss % 100
    bad = (hhmmss < 0) | (hhmmss > 240000) | (minutes > 59) | (seconds > 59)
    sheet.refuse(cells, bad, "has no valid time of day")
    return (hours * 3600 + minutes * 60 + seconds) * _SECOND


def _time_of_day(sheet: Sheet, texts: pd.Series, parts: pd.DataFrame) -> np.ndarray:
    codes, clocks = pd.factorize(parts["clock"].replace("", "0:00"))
    fields = _extract(pd.Series(clocks), r"^(?P<h>\d\d?):?(?P<m>\d\d):?(?P<s>\d*)[.,]?(?P<f>\d*)")
    fields["f"] = fields["f"].str.ljust(9, "0").str.slice(0, 9)
    hours, minutes, seconds, nanos = fields.replace("", "0").astype("int64").to_numpy()[codes].T
    half = parts["half"].str.slice(0, 1).str.lower()
    if (halved := (half != "").to_numpy()).any():
        sheet.refuse(texts, halved & (half == "a") & (hours > 12), "has no valid time of day")
        hours = np.where(halved, hours % 12 + 12 * (half == "p").to_numpy(), hours)
    return _unpack_clock(sheet, texts, hours * 10**4 + minutes * 100 + seconds) + nanos


def _read_clock_column(sheet: Sheet, cells: pd.Series) -> tuple[np.ndarray, pd.Series | None]:
    if cells.dtype.kind == "m":
        return cells.to_numpy("timedelta64[ns]").view("int64"), None
    texts = text_of(cells)
    if texts.str.fullmatch(r"\d+(\.\d+)?").all():
        values = texts.astype(float).to_numpy()
        if (values % 1).any():  # a spreadsheet's fraction of a day
            return np.round(values % 1 * 86_400).astype("int64") * _SECOND, None
        scale = 10**4 if values.max() <= 24 else 100 if values.max() <= 2400 else 1
        return _unpack_clock(sheet, cells, values * scale), None
    parts = _extract(texts, f"^{_CLOCK}$")
    sheet.refuse(cells, parts["clock"].isna(), "is not a time of day")
    zones = parts["zone"].rename(cells.name)
    return _time_of_day(sheet, texts, parts), zones if (zones != "").any() else None


def _offsets(sheet: Sheet, zones: pd.Series, local: np.ndarray) -> np.ndarray | None:
    """Nanoseconds east of UTC. GMT+0800 is east, whatever POSIX and dateutil make of it."""
    codes, distinct = pd.factorize(zones)
    if not any(distinct):
        return None
    east = np.zeros(len(zones), "int64")
    for code, zone in enumerate(distinct):
        rows = codes == code
        if offset := _OFFSET.fullmatch(zone):
            east[rows] = int(f"{offset[1]}1") * (int(offset[2]) * 60 + int(offset[3] or 0)) * 60e9
        elif zone.upper() in _HOURS_EAST:
            east[rows] = _HOURS_EAST[zone.upper()] * 3600 * _SECOND
        elif not zone:
            sheet.refuse(
                zones, rows & (local % _DAY != 0), "is no UTC offset, but other rows have one"
            )
        else:
            try:
                placed = pd.DatetimeIndex(local[rows]).tz_localize(zone, ambiguous="infer")
            except (KeyError, ValueError, OSError):
                problem = "is not a time zone that fits these stamps; spell it out in date_format"
                sheet.refuse(zones, rows, problem)
            east[rows] = local[rows] - placed.asi8
    return east


def _settle_zone(sheet: Sheet, local: np.ndarray, east: np.ndarray) -> np.ndarray:
    """Put stamps on one clock that never runs backwards, without moving a daily bar's date."""
    utc = local - east
    settled = local if not (local % _DAY).any() else _common_clock(sheet, local, utc)
    hours = (settled - utc) / (3600 * _SECOND)
    sheet.utc_offsets = float(hours.min()), float(hours.max())
    return settled


def _common_clock(sheet: Sheet, local: np.ndarray, utc: np.ndarray) -> np.ndarray:
    if zone := sheet.dialect.timezone:
        return pd.DatetimeIndex(utc, tz="UTC").tz_convert(zone).tz_localize(None).asi8
    if (local != utc).any():
        distinct = pd.unique(local)
        daily = len(pd.unique(distinct // _DAY)) == len(distinct)
        if daily and (utc // _DAY < local // _DAY).any():
            return local
        sheet.notes.append("times are converted to UTC")
    sheet.utc = True
    return utc
