# Enter on a strong forecast and stay in until it turns weak.
data: {sample: nasdaq}
label: {kind: direction, horizon: 5}
strategy: {name: sticky_threshold.py}
