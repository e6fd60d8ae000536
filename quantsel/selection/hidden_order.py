"""Signs that a table without times is not one series in order, nor independent rows.

Such rows would leak their labels from one fold to another, and confirm noise. The times cannot be
put back from the table alone, so it is refused.
"""

import numpy as np
from scipy import fft

from quantsel.errors import DataError
from quantsel.selection.sampling import even_sample
from quantsel.selection.table import Table
from quantsel.selection.target import Target

CLEAR = 4.0  # standard errors
FEWEST_ROWS, MOST_ROWS, QUERIES = 200, 1 << 16, 500
NEIGHBOUR_COLUMNS, STACK_COLUMNS = 48, 16
# A real effect fades slowly from a row's nearest neighbour to its fortieth; an overlap vanishes.
NEIGHBOURS, FADED = 40, 1 / 3
RIDGE = 0.1  # keeps whitening from blowing up the rounding of near-copies
LONGEST_SEASON = 50  # bars; anything that repeats sooner is the calendar, not another symbol

REMEDY = "index X or y by time, or by (time, symbol), or pass groups="


def refuse_hidden_order(table: Table, target: Target) -> None:
    usable = np.flatnonzero((table.faults == "")[: table.n_features])
    if len(table.rows) < FEWEST_ROWS or not len(usable):
        return

    def scores(most: int) -> np.ndarray:
        columns = usable[even_sample(len(usable), most)]
        codes = table.codes[columns, :MOST_ROWS]
        return np.take_along_axis(table.normal_scores[columns], codes, axis=1)

    y = target.outputs[:, :MOST_ROWS]
    wide, labels = scores(NEIGHBOUR_COLUMNS), _repeats(y).sum(axis=0) / np.sqrt(len(y))
    stacked = _repeats_itself(scores(STACK_COLUMNS), labels) or _parts_agree(wide, y)
    if stacked and not _has_season(labels):
        raise DataError(
            "X looks like several symbols stacked end to end: parts of it that lie far apart move "
            f"together, and so do their labels. To screen it, {REMEDY} with each row's date; "
            "if it really is one series, pass ordered=True"
        )
    in_order = (y[:, 1:] * y[:, :-1]).mean(axis=1).sum() > max(0.1, CLEAR / np.sqrt(y.shape[1]))
    if not in_order and _has_twins(wide, y):
        raise DataError(
            "X looks like a time series that was shuffled, as train_test_split does: its rows have "
            f"near-twins that share their labels. Keep the rows in order, or {REMEDY}; "
            "if they really are independent, pass ordered=False"
        )


def _has_twins(scores: np.ndarray, y: np.ndarray) -> bool:
    """Whether nearest neighbours are closer than chance, and alone in sharing a row's label."""
    total = scores.shape[1]
    count = min(NEIGHBOURS, total // 20, total // (2 * len(y)))  # fewer than a class holds
    if count < 4:
        return False
    white, queries = _whitened(scores), even_sample(total, QUERIES)
    nearest = _neighbours(white, queries, count)[0]
    likeness = (y[:, queries, None] * y[:, nearest]).sum(axis=0)
    first, last = likeness[:, 0], likeness[:, count // 2 :].mean(axis=1)
    if last.mean() > FADED * first.mean() or not _clearly_positive(first - last):
        return False
    queries, apart = (
        even_sample(total, 4 * QUERIES),
        np.random.default_rng(0).permuted(white, axis=1),
    )
    return _clearly_positive(_neighbours(apart, queries, 1)[1] - _neighbours(white, queries, 1)[1])


def _whitened(scores: np.ndarray, like: np.ndarray | None = None) -> np.ndarray:
    """Undo the correlations of `like`, leaving columns that have none as they are."""
    like = scores if like is None else like
    sizes, directions = np.linalg.eigh(like @ like.T / like.shape[1])
    return (directions / np.sqrt(sizes + RIDGE * sizes.mean() + 1e-12)) @ directions.T @ scores


def _neighbours(points: np.ndarray, queries: np.ndarray, count: int) -> tuple[np.ndarray, ...]:
    """Each query's nearest other points (given as columns), and the log distance to the first."""
    squares = (points**2).sum(axis=0)
    nearest, distance = [], []
    for part in np.array_split(queries, 1 + points.shape[1] // 4096):
        gaps = squares - 2 * points[:, part].T @ points + squares[part, None]
        gaps[np.arange(len(part)), part] = np.inf
        close = np.argpartition(gaps, count - 1, axis=1)[:, :count]
        gaps = np.take_along_axis(gaps, close, axis=1)
        nearest.append(np.take_along_axis(close, gaps.argsort(axis=1), axis=1))
        distance.append(np.log(gaps.min(axis=1).clip(1e-3)))
    return np.concatenate(nearest), np.concatenate(distance)


def _parts_agree(scores: np.ndarray, y: np.ndarray) -> bool:
    """Whether slow features start afresh at seams, between parts whose labels move together.

    This finds a stack whose symbols each miss some bars, and so repeat at no exact lag.
    """
    white = _whitened(scores, like=np.diff(scores))
    steps = (np.diff(white) ** 2).sum(axis=0)
    unrelated = ((white - np.roll(white, len(steps) // 3, axis=1)) ** 2).sum(axis=0)
    seams = np.flatnonzero(steps > np.quantile(unrelated, 0.1)) + 1
    if not 0 < len(seams) < len(steps) / LONGEST_SEASON:
        return False
    parts = [part for part in np.split(y[0], seams) if len(part) >= LONGEST_SEASON]
    length, rng = max(map(len, parts)), np.random.default_rng(0)
    for direction in (1, -1):  # symbols may start together, or end together
        lined_up = [np.pad((p - p.mean())[::direction], (0, length - len(p))) for p in parts]
        turned = ([np.roll(p, rng.integers(length)) for p in lined_up] for _ in range(20))
        by_chance = np.log([(np.sum(trial, axis=0) ** 2).sum() + 1e-9 for trial in turned])
        together = np.log((np.sum(lined_up, axis=0) ** 2).sum() + 1e-9)
        if together - by_chance.mean() > (CLEAR + 1) * by_chance.std() + 0.1:
            return True
    return False


def _repeats_itself(scores: np.ndarray, labels: np.ndarray) -> bool:
    """Whether the features' changes recur at some long lags, and the labels' do too."""
    features = _repeats(scores)
    features = features[~_has_season(features)]
    if not len(features):
        return False
    pooled = features.mean(axis=0)
    pooled /= _noise(pooled)
    peaks = (pooled > CLEAR + 1) & (np.arange(len(pooled)) >= LONGEST_SEASON)
    agree = labels[peaks] @ pooled[peaks] > CLEAR * np.linalg.norm(pooled[peaks])
    return bool(agree and not _has_season(pooled))


def _repeats(series: np.ndarray) -> np.ndarray:
    """The autocorrelation of each series' changes at every lag, in standard errors."""
    changes = np.sign(np.diff(series))
    changes -= changes.mean(axis=1, keepdims=True)
    size, lags = fft.next_fast_len(2 * changes.shape[1], real=True), changes.shape[1] * 9 // 10
    sums = fft.irfft(np.abs(fft.rfft(changes, size)) ** 2, size)[:, :lags]
    sums /= np.sqrt(changes.shape[1] - np.arange(lags))
    return sums / _noise(sums)


def _noise(values: np.ndarray) -> np.ndarray:
    """A standard deviation that a few peaks do not move."""
    return 1.4826 * np.median(np.abs(values), axis=-1, keepdims=True) + 1e-12


def _has_season(z: np.ndarray) -> np.ndarray:
    """Whether an autocorrelation that has died down comes back at a short lag."""
    lowest = np.minimum.accumulate(z[..., 1:LONGEST_SEASON], axis=-1).clip(0)
    return (z[..., 1:LONGEST_SEASON] - lowest > CLEAR + 1).any(axis=-1)


def _clearly_positive(values: np.ndarray) -> bool:
    return bool(values.mean() * np.sqrt(len(values)) > CLEAR * values.std())
