// Lotka-Volterra dynamics, with each year's populations measured up to a lognormal error.
functions {
  #include lotka_volterra.stanfunctions
}
data {
  int<lower=2> T;
  array[T] real year;
  vector<lower=0>[T] hares;
  vector<lower=0>[T] lynx;
}
#include lotka_volterra_core.stan
model {
  target += log_prior;
  hares ~ lognormal(log_population[ : , 1], sigma[1]);
  lynx ~ lognormal(log_population[ : , 2], sigma[2]);
}
generated quantities {
  array[T] real hares_rep = lognormal_rng(log_population[ : , 1], sigma[1]);
  array[T] real lynx_rep = lognormal_rng(log_population[ : , 2], sigma[2]);
  real log_lik = lognormal_lpdf(hares | log_population[ : , 1], sigma[1])
                 + lognormal_lpdf(lynx | log_population[ : , 2], sigma[2]);
}
