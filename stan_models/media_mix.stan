// A media mix model: weekly sales from a trend, a season, and each channel's spend, carried over and saturated.
// A channel's effect is scaled so that `roi` is its total sales over its total spend, which is where priors are known.
data {
  int<lower=2> T;
  int<lower=1> C;
  matrix<lower=0>[T, C] spend;
  // Independent measurements of the same weeks. Real data have one; posterior SBC adds its replicate as a second.
  int<lower=1> R;
  array[R] vector[T] sales;
}
transformed data {
  vector[T] angle = 2 * pi() / 52 * linspaced_vector(T, 1, T);
  matrix[T, 3] calendar = append_col(linspaced_vector(T, -0.5, 0.5), append_col(sin(angle), cos(angle)));
}
parameters {
  real baseline;
  real trend;
  vector[2] season;
  vector<lower=0>[C] roi;
  vector<lower=0, upper=1>[C] decay;
  // In units of the channel's mean spend.
  vector<lower=0>[C] half_saturation;
  vector<lower=0>[C] steepness;
  real<lower=0> sigma;
}
transformed parameters {
  vector[T] expected = baseline + calendar * append_row(trend, season);
  for (c in 1:C) {
    vector[T] adstock = (1 - decay[c]) * spend[ : , c] / mean(spend[ : , c]);
    for (t in 2:T) {
      adstock[t] += decay[c] * adstock[t - 1];
    }
    // The Hill curve, x^s / (x^s + k^s). The offset keeps weeks without any spend differentiable.
    vector[T] response = inv_logit(steepness[c] * (log(adstock + 1e-6) - log(half_saturation[c])));
    expected += roi[c] * sum(spend[ : , c]) / sum(response) * response;
  }
}
model {
  baseline ~ normal(100, 10);
  trend ~ normal(0, 10);
  season ~ normal(0, 5);
  roi ~ lognormal(0, 0.5);
  decay ~ beta(2, 4);
  half_saturation ~ lognormal(0, 0.4);
  steepness ~ lognormal(0.2, 0.2);
  sigma ~ lognormal(1, 0.3);
  for (r in 1:R) {
    sales[r] ~ normal(expected, sigma);
  }
}
generated quantities {
  vector[R] log_lik;
  for (r in 1:R) {
    log_lik[r] = normal_lpdf(sales[r] | expected, sigma);
  }
}
