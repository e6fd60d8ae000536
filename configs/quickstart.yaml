# Forecast the NASDAQ's volatility over the next ten days, and hold less when it will be high.
data: {sample: nasdaq}
label: {kind: volatility, horizon: 10}
strategy: {name: volatility_target}
