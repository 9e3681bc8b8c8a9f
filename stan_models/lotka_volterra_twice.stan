// lotka_volterra.stan with a second measurement of the same trajectory.
functions {
  #include lotka_volterra.stanfunctions
}
data {
  int<lower=2> T;
  array[T] real year;
  vector<lower=0>[T] hares;
  vector<lower=0>[T] lynx;
  vector<lower=0>[T] hares_again;
  vector<lower=0>[T] lynx_again;
}
#include lotka_volterra_core.stan
model {
  target += log_prior;
  hares ~ lognormal(log_population[ : , 1], sigma[1]);
  lynx ~ lognormal(log_population[ : , 2], sigma[2]);
  hares_again ~ lognormal(log_population[ : , 1], sigma[1]);
  lynx_again ~ lognormal(log_population[ : , 2], sigma[2]);
}
generated quantities {
  real log_lik = lognormal_lpdf(hares | log_population[ : , 1], sigma[1])
                 + lognormal_lpdf(lynx | log_population[ : , 2], sigma[2])
                 + lognormal_lpdf(hares_again | log_population[ : , 1], sigma[1])
                 + lognormal_lpdf(lynx_again | log_population[ : , 2], sigma[2]);
}
