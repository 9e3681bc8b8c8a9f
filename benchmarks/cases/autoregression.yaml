model: autoregression.stan
data: {K: 3, T: 200}
simulator: {python: autoregression.py}
