// Each set of effects is split into contrasts and a mean. The data see only the sum of the means
// and alpha, so the means are integrated out and alpha is redrawn.
data {
  int N, J, K;
  array[N] int y, site, year;
  vector[N] x, effort;
}
transformed data {
  vector[N] log_effort = log(effort);
  matrix[N, 1] X = to_matrix(x);
}
parameters {
  real level, beta;
  real<lower=0, upper=5> sigma_site, sigma_year;
  sum_to_zero_vector[J] u;
  sum_to_zero_vector[K] v;
}
transformed parameters {
  real spread = square(sigma_site) / J + square(sigma_year) / K;
}
model {
  vector[J] by_site = level + u;
  y ~ poisson_log_glm(X, log_effort + by_site[site] + v[year], [beta]');
  u ~ normal(0, sigma_site);
  v ~ normal(0, sigma_year);
  target += log(sigma_site) + log(sigma_year);
  level ~ normal(0, sqrt(1000 + spread));
  beta ~ normal(0, sqrt(1000));
}
generated quantities {
  real alpha = normal_rng(level * 1000 / (1000 + spread), sqrt(1000 * spread / (1000 + spread)));
}
