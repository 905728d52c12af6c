// Occupancy is summed out. Sites with a detection are two plain logistic regressions.
data {
  int N, J;
  array[N, J] int y;
  vector[N] forest;
  matrix[N, J] wind;
}
transformed data {
  array[N] int detections;
  int S = 0;
  for (i in 1:N) {
    detections[i] = sum(y[i]);
    S += detections[i] > 0;
  }
  array[N] int order = sort_indices_desc(detections);
  array[S] int seen = order[:S];
  array[N - S] int unseen = order[S + 1:];
  array[S * J] int y_seen = to_array_1d(y[seen]);
  matrix[S * J, 1] wind_seen = to_matrix(wind[seen]', S * J, 1);
  matrix[S, 1] forest_seen = to_matrix(forest[seen]);
  matrix[N - S, J] wind_unseen = wind[unseen];
  vector[N - S] forest_unseen = forest[unseen];
  vector[J] ones = rep_vector(1, J);
}
parameters {
  vector[2] alpha, beta;
}
model {
  vector[N - S] odds = beta[1] + beta[2] * forest_unseen;
  vector[N - S] missed = log1p_exp(alpha[1] + alpha[2] * wind_unseen) * ones;
  target += sum(log1p_exp(odds - missed)) - sum(log1p_exp(odds));
  1 ~ bernoulli_logit_glm(forest_seen, beta[1], beta[2:2]);
  y_seen ~ bernoulli_logit_glm(wind_seen, alpha[1], alpha[2:2]);
  alpha ~ normal(0, sqrt(10));
  beta ~ normal(0, sqrt(10));
}
generated quantities {
  int occupied = S + sum(bernoulli_logit_rng(
    beta[1] + beta[2] * forest_unseen - log1p_exp(alpha[1] + alpha[2] * wind_unseen) * ones));
}
