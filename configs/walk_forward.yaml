# Select, fit and search again every year on the five years before it.
data: {sample: nasdaq}
label: {kind: volatility, horizon: 10}
walk_forward: {train: 5Y, test: 1Y}
strategy: {name: volatility_target}
