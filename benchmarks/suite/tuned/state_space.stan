// The states are integrated out by a Kalman filter, whose gain is held once it has settled.
data {
  int T;
  vector[T] y;
}
parameters {
  real mu;
  real<lower=-1, upper=1> rho;
  real<lower=0, upper=10> sigma_state, sigma_obs;
}
model {
  real state = square(sigma_state);
  real noise = square(sigma_obs);
  real variance = state / (1 - square(rho));
  real gain, keep, forecast = 0;
  vector[T] errors, sds, centred = y - mu;
  int settled = 0;
  for (t in 1:T) {
    if (settled) {
      sds[t] = sds[t - 1];
    } else {
      sds[t] = sqrt(variance + noise);
      gain = rho * variance / (variance + noise);
      keep = rho * gain * noise + state;
      settled = abs(keep - variance) < 1e-12 * variance;
      variance = keep;
    }
    errors[t] = centred[t] - forecast;
    forecast = fma(gain, errors[t], rho * forecast);
  }
  errors ~ normal(0, sds);
  mu ~ normal(0, 10);
}
