"""The costs and trading rules that a backtest runs under."""

from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any, Literal, Self, TypeAlias

import pandas as pd
from pydantic import Field

from quantsel.errors import ConfigError, DataError
from quantsel.options import Options

CalendarPeriod = Literal["daily", "weekly", "monthly", "quarterly", "yearly"]
Varying: TypeAlias = str | Path | dict[Any, float] | pd.Series | pd.DataFrame
_NUMBER_FIRST = Field(union_mode="left_to_right")  # YAML hands 1e-4 over as text

# The range of each option that may vary by time and symbol.
RATES = {
    "fees": (-0.01, 0.1),
    "slippage": (0.0, 0.1),
    "spread": (0.0, 0.5),
    "cash_rate": (-0.1, 1.0),
    "margin_rate": (-0.1, 1.0),
    "borrow_fee": (-1.0, 10.0),
    "funding_rate": (-50.0, 50.0),
    "funding_payments": (-0.1, 0.1),
}
SMALLEST_FUNDING_RATE = 0.002
# The options that say when to trade, as against what it costs. A search may vary these.
TRADING_RULES = (
    *("band", "rebalance", "min_hold", "max_hold"),
    *("stop_loss", "trailing_stop", "take_profit", "cooldown"),
)


def refuse_payment_as_rate(typical: float) -> None:
    """What exchanges call a funding rate is one payment, about a thousandth of the yearly rate."""
    if 0 < typical < SMALLEST_FUNDING_RATE:
        raise ConfigError(
            f"funding_rate is yearly, but {typical:g} looks like one payment; give a series of "
            "those as funding_payments, or multiply by the payments in a year"
        )


def _within(name: str) -> Any:
    return Field(ge=RATES[name][0], le=RATES[name][1])


class Terms(Options):
    """Costs and trading rules. With no band or schedule, orders go out when a target changes.

    Fees, slippage, spread and the rates may each be a number, a number for each symbol, a series,
    a file that holds one, or the name of a field of the prices.
    """

    fees: Annotated[Annotated[float, _within("fees")] | Varying, _NUMBER_FIRST] = 0.0005
    """Commission as a share of each order's value: 0.0005 is 5 basis points a side. A rebate is
    negative."""
    slippage: Annotated[Annotated[float, _within("slippage")] | Varying, _NUMBER_FIRST] = 0.0
    """How much worse than the quoted price each order fills, as a share of it."""
    spread: Annotated[Annotated[float, _within("spread")] | Varying, _NUMBER_FIRST] = 0.0
    """The gap between bid and ask, as a share of the price. Each order pays half."""
    impact: Annotated[float, Field(ge=0, le=100)] = 0.0
    """Further slippage of this many times a bar's volatility times the square root of the order's
    share of a bar's volume. About 1 is usual."""
    band: Annotated[float, Field(ge=0, le=1)] = 0.0
    """Leave a position alone while its weight closes within this distance of the target, and
    restore it when it drifts further. Entries, exits and reversals always trade."""
    rebalance: Annotated[int, Field(ge=1, le=10**9)] | CalendarPeriod | Literal["never"] | None = (
        None
    )
    """Trade only every so many bars, or on the first bar of each day, week, month, quarter or
    year. With "never", a symbol trades only when its own target changes."""
    min_hold: Annotated[int, Field(ge=0, le=10**9)] = 0
    """Bars for which a new position is left as it is, unless a stop closes it."""
    max_hold: Annotated[int, Field(ge=1, le=10**9)] | None = None
    """Close a position at the open after it has been held for this many bars."""
    stop_loss: Annotated[float, Field(gt=0, lt=1)] | None = None
    """Close a position that has lost this share of its average fill price."""
    trailing_stop: Annotated[float, Field(gt=0, lt=1)] | None = None
    """Close a position that has given back this share of the best price since it was opened."""
    take_profit: Annotated[float, Field(gt=0)] | None = None
    """Close a position that has gained this share of its average fill price."""
    cooldown: Annotated[int, Field(ge=0, le=10**9)] = 20
    """Bars for which a symbol stays flat after a stop or `max_hold`, unless its target first goes
    to zero or changes side. Entry signals and rules wait for a new entry instead."""
    cash: Annotated[float, Field(ge=1, le=1e15)] = 100_000.0
    """Starting cash, shared by all symbols."""
    max_leverage: Annotated[float, Field(ge=1, le=1000)] = 1.0
    """The most that absolute weights may add up to: 2 for a 100/100 long-short book."""
    cash_rate: Annotated[Annotated[float, _within("cash_rate")] | Varying, _NUMBER_FIRST] = 0.0
    """Yearly interest on cash, the proceeds of shorts included. Ratios are in excess of it."""
    margin_rate: Annotated[
        Annotated[float, _within("margin_rate")] | Varying | None, _NUMBER_FIRST
    ] = None
    """Yearly interest on borrowed cash. By default 1.5 points above `cash_rate`."""
    borrow_fee: Annotated[Annotated[float, _within("borrow_fee")] | Varying, _NUMBER_FIRST] = 0.005
    """Yearly fee on the value of shorts."""
    funding_rate: Annotated[Annotated[float, _within("funding_rate")] | Varying, _NUMBER_FIRST] = (
        0.0
    )
    """Yearly funding of perpetual futures, which longs pay and shorts receive."""
    funding_payments: str | Path | pd.Series | pd.DataFrame | None = None
    """Funding as exchanges publish it: the share of a position's value that longs pay at each
    time stamp."""

    def model_post_init(self, context: Any) -> None:
        if isinstance(self.funding_rate, float):
            refuse_payment_as_rate(abs(self.funding_rate))

    def files(self) -> dict[str, str]:
        """The options that name a file, which a suffix such as .csv tells from a field."""
        return {name: text for name, text in self._texts().items() if Path(text).suffix}

    def fields(self) -> list[str]:
        """The fields of the prices that options name."""
        return sorted({text for text in self._texts().values() if not Path(text).suffix})

    def loaded(self) -> Self:
        """The same terms, with each file's contents in place of its path."""
        tables = {name: _read(name, path) for name, path in self.files().items()}
        return self.model_copy(update=tables)

    def _texts(self) -> dict[str, str]:
        return {k: str(v) for k, v in self if k in RATES and isinstance(v, str | Path)}


# The terms of a backtest, or those that apply from each of several times. Costs are the first's.
TermsByTime: TypeAlias = Terms | Mapping[pd.Timestamp, Terms]
DEFAULT_TERMS = Terms()


def _read(name: str, path: str) -> pd.Series | pd.DataFrame:
    """One column of numbers by time, by symbol or by both, or a column for each symbol."""
    from quantsel.data import read_table

    table = read_table(path)
    numbers, text = table.select_dtypes("number"), table.select_dtypes(exclude="number")
    if not isinstance(table.index.get_level_values(0), pd.DatetimeIndex):
        if text.shape[1] != 1:
            raise DataError(f"{name}: {path} needs a column of dates or one of symbols")
        numbers = numbers.set_axis(text.iloc[:, 0].astype(str))
    # Exchanges put prices and intervals beside the rate, or its forecast beside what was paid.
    # A name in capitals is a ticker.
    for pattern in ("(?i)reali[sz]ed.?rate", "(?i)rate|fee|spread"):
        if (named := numbers.filter(regex=pattern)).shape[1] == 1 and not named.columns[
            0
        ].isupper():
            numbers = named
    if numbers.shape[1] == 1:
        return numbers.iloc[:, 0]
    if numbers.empty or not isinstance(numbers.index, pd.DatetimeIndex):
        raise DataError(f"{name}: {path} needs one column of numbers, but has {list(numbers)}")
    return numbers
