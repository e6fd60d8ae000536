"""Lay out what trading and holding cost, bar by bar."""

from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from quantsel.errors import DataError
from quantsel.panel import LONE_SYMBOL, Panel, row_name
from quantsel.trading.calendar import YEAR_DAYS
from quantsel.trading.market import STUCK_DAYS, Market
from quantsel.trading.terms import RATES, Terms, refuse_payment_as_rate

MARGIN_PREMIUM = 0.015  # over the cash rate, unless a margin rate is given
LIQUIDITY_BARS = 20  # volume and volatility are averaged over this many earlier bars


class Costs(NamedTuple):
    """Time x symbol tables, in which a lone row or column stands for all.

    The first three are paid on an order's value, `impact` for each square root of a share. The
    others are paid on what was held since the bar before.
    """

    fees: np.ndarray
    slippage: np.ndarray
    impact: np.ndarray
    borrow_fee: np.ndarray
    funding: np.ndarray
    cash_rate: np.ndarray
    margin_rate: np.ndarray

    @classmethod
    def of(cls, market: Market, terms: Terms) -> "Costs":
        """Yearly rates accrue by calendar time, so no bar's charge depends on later bars."""
        terms, years = terms.loaded(), market.quotes.days[:, None] / YEAR_DAYS

        def rate(name: str) -> np.ndarray:
            return _rate(market, name, getattr(terms, name))

        def accrued(rates: np.ndarray) -> np.ndarray:
            return years * np.concatenate([rates[:1], rates[:-1]])  # as quoted on the bar before

        cash_rate = rate("cash_rate")
        margin_rate = (
            cash_rate + MARGIN_PREMIUM if terms.margin_rate is None else rate("margin_rate")
        )
        tables = (
            rate("fees"),
            rate("slippage") + rate("spread") / 2,
            terms.impact * illiquidity(market) if terms.impact else np.zeros((1, 1)),
            accrued(rate("borrow_fee")),
            accrued(rate("funding_rate")) + _payments(market, terms.funding_payments),
            accrued(cash_rate),
            accrued(margin_rate),
        )
        return cls._make(np.array(table, float, order="C") for table in tables)


def illiquidity(market: Market) -> np.ndarray:
    """The square-root law's slippage for one share: volatility over the root of volume.

    Both are from earlier bars. A symbol that has not yet shown them has none.
    """
    if not has_volume(market.history):
        raise DataError("impact needs prices with a volume column")
    times, start = market.history.times, market.history.times.get_loc(market.panel.times[0])
    panel = market.history.between(
        times[max(start - 2 * LIQUIDITY_BARS, 0)], market.panel.times[-1]
    )
    close, volume = panel.table(panel["close"]), panel.table(panel["volume"])
    # A symbol's first bar has no close before it, so its own open stands in.
    moves = np.log(close / close.ffill().shift().fillna(panel.table(panel.fill_price)))
    variance, usual = (
        table.rolling(LIQUIDITY_BARS, min_periods=1).mean().ffill().shift()
        for table in (moves**2, volume.where(volume > 0))
    )
    return (
        np.sqrt((variance / usual).clip(lower=0)).fillna(0.0).to_numpy()[-len(market.panel.times) :]
    )


def has_volume(panel: Panel) -> bool:
    return "volume" in panel and bool((panel["volume"] > 0).any())


def _rate(market: Market, name: str, given: Any) -> np.ndarray:
    """The latest value on each bar. Only a symbol that has been a member needs one."""
    panel = market.panel
    if isinstance(given, int | float):
        return np.full((1, 1), given)
    table = _by_time(market, name, given).ffill()
    if name == "funding_rate":
        refuse_payment_as_rate(table[table != 0].abs().median().max())
    values = table.reindex(_utc(panel.times), method="ffill").to_numpy(float)
    if name in ("cash_rate", "margin_rate") and values.shape[1] > 1:
        if (np.fmax.reduce(values, axis=1) > np.fmin.reduce(values, axis=1)).any():
            raise DataError(f"{name} is the whole account's, so it cannot differ between symbols")
        values = np.fmax.reduce(values, axis=1, keepdims=True)
    if (lacking := np.isnan(values) & panel.member).any():
        row, column = np.argwhere(lacking)[0]
        symbol = f" for {panel.symbols[column]}" if values.shape[1] > 1 else ""
        raise DataError(
            f"{name} has no value{symbol} on or before {row_name(panel.times[row])}; give one"
        )
    return np.nan_to_num(values)


def _payments(market: Market, given: Any) -> np.ndarray:
    """What fell due after each bar's predecessor and up to its own stamp."""
    if given is None:
        return np.zeros((1, 1))
    table = _by_time(market, "funding_payments", given).dropna(how="all")
    times, slack = _utc(market.panel.times), pd.Timedelta(days=STUCK_DAYS)
    if table.empty or table.index[0] > times[0] + slack or table.index[-1] < times[-1] - slack:
        period = f"{row_name(times[0])} to {row_name(times[-1])}"
        given = (
            "are empty"
            if table.empty
            else f"run from {row_name(table.index[0])} to {row_name(table.index[-1])}"
        )
        raise DataError(
            f"funding_payments {given}, but must cover {period}; update the file or series"
        )
    # Exchanges stamp a payment some milliseconds after the hour.
    sums = table.groupby(times.searchsorted(table.index.round("s"))).sum()
    return sums.reindex(range(len(times)), fill_value=0.0).to_numpy(float)


def _by_time(market: Market, name: str, given: Any) -> pd.DataFrame:
    """Any way of giving a rate, as a table by time with one column, or one for each symbol."""
    history = market.history
    if isinstance(given, str):
        given = history.table(history[given])
    table = pd.Series(given) if isinstance(given, dict) else given
    if table.index.has_duplicates:
        raise DataError(
            f"{name} is given twice for {row_name(table.index[table.index.duplicated()][0])}"
        )
    if table.ndim == 2 and table.shape[1] == 1:
        table = table.iloc[:, 0]
    if table.ndim == 1 and table.index.nlevels == 2:
        table = table.unstack()
    elif table.ndim == 1 and not isinstance(table.index, pd.DatetimeIndex):
        table = table.to_frame(history.times[0]).T
    elif table.ndim == 1 and table.name in history.symbols:  # one symbol's, not everyone's
        table = table.to_frame()
    if not isinstance(table.index, pd.DatetimeIndex):
        raise DataError(f"{name} must be one column by time, by symbol or by (time, symbol)")
    if table.ndim == 2 and (table.shape[1] > 1 or list(history.symbols) != [LONE_SYMBOL]):
        if history.symbols.inferred_type == "string":  # YAML reads the ticker 600519 as a number
            table = table.rename(columns=str)
        if not table.columns.isin(history.symbols).any():
            raise DataError(f"{name} is given for {list(table.columns[:3])}, which are not symbols")
        table = table.reindex(columns=history.symbols)
    try:
        table = pd.DataFrame(table).astype(float).set_axis(_utc(table.index)).sort_index()
    except (TypeError, ValueError) as error:
        raise DataError(f"{name} must be numbers: {error}") from None
    (low, high), values = RATES[name], table.to_numpy()
    if (wild := (values < low) | (values > high)).any():
        row, column = np.argwhere(wild)[0]
        raise DataError(
            f"{name} is {values[row, column]:g} on {row_name(table.index[row])}, outside {low:g} "
            f"to {high:g}; write 5% as 0.05"
        )
    return table


def _utc(times: pd.DatetimeIndex) -> pd.DatetimeIndex:
    """Stamps without a zone, as `load_prices` gives them."""
    return (times if times.tz is None else times.tz_convert(None)).as_unit("ns")
