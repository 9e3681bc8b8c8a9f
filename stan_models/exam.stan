// The effect of a treatment on a final exam, with or without adjusting for the midterm.
data {
  int<lower=0> N;
  vector[N] midterm;
  vector[N] treated;
  vector[N] final;
  int<lower=0, upper=1> adjusts;
}
transformed data {
  matrix[N, 2] predictors = append_col(treated, adjusts * (midterm - 50) / 20);
}
parameters {
  real intercept;
  real effect;
  real slope;
  real<lower=0> sigma;
}
model {
  [intercept, effect, slope] ~ normal(0, 100);
  sigma ~ normal(0, 100);
  final ~ normal_id_glm(predictors, 50 + intercept, [effect, slope]', sigma);
}
