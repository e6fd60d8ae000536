"""The tally for SHAP values that stay on a GPU: only their sums come back."""

from threading import Lock
from typing import Any

import numpy as np

from quantsel.selection.blocks import FAR, TRUE, Blocks
from quantsel.selection.engines.base import Explainer
from quantsel.selection.shadows import View
from quantsel.selection.tally import Reading, Tally
from quantsel.selection.target import Target


class DeviceTally(Tally):
    chunk_cells = 1 << 26

    def __init__(self, target: Target, blocks: Blocks, width: int, xp: Any) -> None:
        super().__init__(target, blocks, width)
        self.xp, self._labels, self._weights = (
            xp,
            xp.asarray(blocks.labels),
            xp.asarray(target.weights),
        )
        self._card = Lock()  # one chunk at a time bounds its memory; other threads grow trees

    def read_chunk(
        self,
        reading: Reading,
        explain: Explainer,
        chunk: View,
        cuts: np.ndarray,
        sampled: np.ndarray,
    ) -> None:
        first, stop = cuts[[reading.blocks, reading.blocks + 1]].clip(0, len(chunk.rows))
        inside, here = first < stop, (sampled >= 0) & (sampled < len(chunk.rows))
        with self._card:
            shap = self.xp.asarray(explain(chunk))
            parts = self._sum(shap, chunk.rows, first[inside], (stop - first)[inside])
            sample = shap[:, : len(chunk.columns)].take(self.xp.asarray(sampled[here]), axis=2)
            gains, squares, absolute, by_label, totals, sample = map(_to_host, (*parts, sample))
        reading.block_gains[inside] += gains
        reading.block_squares[inside] += squares
        reading.sample_shap[here] = sample.transpose(2, 0, 1)
        by_column = [absolute, squares.sum(axis=0), gains[:, TRUE].sum(axis=0), *by_label.T]
        reading.sums[:] += np.array(np.broadcast_arrays(*totals, *by_column))

    def _sum(self, shap: Any, rows: np.ndarray, first: np.ndarray, sizes: np.ndarray) -> list[Any]:
        """Blocks are padded to one length, so that each sum is one batch of matrix products."""
        xp = self.xp
        offsets = xp.arange(sizes.max())
        real = offsets < xp.asarray(sizes)[:, None]
        positions = (xp.asarray(first)[:, None] + offsets) * real
        table_rows = xp.asarray(rows)[positions]
        values = shap.take(positions, axis=2).transpose(
            0, 2, 1, 3
        )  # outputs, blocks, columns, rows
        labels = self._labels.take(table_rows, axis=1) * real[:, :, None]
        weights = self._weights[table_rows][:, :, None]
        label_squares = labels[..., TRUE, None] ** 2
        far_squares = (labels[..., FAR:] ** 2).sum(axis=3, keepdims=True)
        far_squares /= max(1, labels.shape[3] - FAR)
        squared, padded_weights = values * values, weights * real[:, :, None]
        return [
            (values @ labels).sum(axis=0).transpose(0, 2, 1),
            (squared @ padded_weights).sum(axis=(0, 3)),
            (xp.abs(values) @ padded_weights).sum(axis=(0, 1, 3)),
            (squared @ xp.concatenate([label_squares, far_squares], axis=3)).sum(axis=(0, 1)),
            xp.stack([padded_weights.sum(), (label_squares / weights).sum()]),
        ]


def _to_host(array: Any) -> np.ndarray:
    return array if isinstance(array, np.ndarray) else array.get()
