// The censored times are integrated out, and the likelihood is reduced to sums.
data {
  int N, P;
  matrix[N, P] X;
  vector[N] t, limit, censored;
}
transformed data {
  vector[N] event = 1 - censored;
  matrix[N, P + 1] design = append_col(log(event .* t + censored .* limit), X);
  row_vector[P + 1] centre = rep_row_vector(1.0 / N, N) * design;
  matrix[N, P + 1] centred = design - rep_matrix(centre, N);
  row_vector[P + 1] totals = event' * centred;
  real events = sum(event);
}
parameters {
  real level;
  vector[P] beta;
  real<lower=0> shape;
}
transformed parameters {
  real alpha = level - centre * append_row(shape, beta);
}
model {
  vector[P + 1] slopes = append_row(shape, beta);
  target += events * (log(shape) + level) + totals * slopes;
  target += -exp(level) * sum(exp(centred * slopes));
  alpha ~ normal(0, sqrt(1000));
  beta ~ normal(0, sqrt(1000));
  shape ~ exponential(0.01);
}
