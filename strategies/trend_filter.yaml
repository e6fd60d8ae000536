# A moving-average rule picks the side; a model of which barrier comes first may veto the trade.
data: {sample: nasdaq}
label: {kind: triple_barrier, horizon: 10, uniqueness: true}
strategy: {name: trend_filter.py}
optimize: {constraints: ["4 * fast <= slow"]}
