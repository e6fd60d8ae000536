# Forecast whether the NASDAQ will be higher in five days. Expect to find little or nothing.
data: {sample: nasdaq}
label: {kind: direction, horizon: 5}
strategy: {name: threshold}
