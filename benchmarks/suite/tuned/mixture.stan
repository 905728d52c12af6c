// The labels are summed out, with one matrix product for all the log densities.
data {
  int N, K;
  vector[N] y;
}
transformed data {
  matrix[N, 3] powers = append_col(rep_vector(1, N), append_col(y, square(y)));
  vector[K] ones = rep_vector(1, K);
  vector[K] guess = to_vector(quantile(y, linspaced_array(K, 0.2, 0.8)));
}
parameters {
  // Starts near the quantiles, as the other samplers do.
  vector<offset=guess, multiplier=0.1>[K] means;
  vector<lower=0>[K] precisions;
  simplex[K] weights;
}
model {
  vector[K] constant = log(weights) + 0.5 * (log(precisions) - precisions .* square(means));
  matrix[3, K] coefficients = [constant', (precisions .* means)', -0.5 * precisions'];
  target += sum(log(exp(powers * coefficients) * ones));
  means ~ normal(0, 10);
  precisions ~ exponential(1);
}
generated quantities {
  vector[K] mu = sort_asc(means);
  vector[K] tau = precisions[sort_indices_asc(means)];
  vector[K] w = weights[sort_indices_asc(means)];
}
