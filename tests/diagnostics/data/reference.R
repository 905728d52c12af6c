# Writes reference.json: what R's loo and coda give in the cases that expected.json lacks.
# Run in this folder with: Rscript reference.R
library(coda)
library(loo)

chains <- mcmc.list(lapply(1:3, function(i)
  read.coda(sprintf("CODAchain%d.txt", i), "CODAindex.txt", quiet = TRUE)))

# A normal likelihood with an autocorrelated mean; the last observations are outliers.
y <- c(seq(-2, 2, by = 0.25), 4, 7, 12)
mu <- sapply(chains, function(chain) chain[, "slow[2]"] / 8)
sigma <- sapply(chains, function(chain) exp(chain[, "white"] / 6))
log_lik <- sapply(y, function(value) dnorm(value, mu, sigma, log = TRUE), simplify = "array")
by_loo <- suppressWarnings(loo(log_lik, r_eff = relative_eff(exp(log_lik))))
by_waic <- suppressWarnings(waic(log_lik))

thinned <- window(chains, thin = 2)
values <- list(
  y = y,
  loo = by_loo$estimates[c("elpd_loo", "p_loo"), "Estimate"],
  loo_se = by_loo$estimates["elpd_loo", "SE"],
  loo_pointwise = by_loo$pointwise[, "elpd_loo"],
  pareto_k = pareto_k_values(by_loo),
  waic = by_waic$estimates[c("elpd_waic", "p_waic"), "Estimate"],
  waic_se = by_waic$estimates["elpd_waic", "SE"],
  batch_se = batchSE(chains),
  cross_correlation = crosscorr(chains),
  geweke = sapply(chains, function(chain) geweke.diag(chain)$z),
  geweke_thinned = sapply(thinned, function(chain) geweke.diag(chain)$z),
  heidelberger_p = sapply(chains, function(chain) heidel.diag(chain)[, "pvalue"]),
  raftery_total = sapply(chains, function(chain) raftery.diag(chain, r = 0.0125)$resmatrix[, "N"]),
  raftery_total_thinned = sapply(thinned, function(chain)
    raftery.diag(chain, r = 0.0125)$resmatrix[, "N"])
)
lines <- sprintf('  "%s": [%s]', names(values),
                 sapply(values, function(v) paste(sprintf("%.10g", v), collapse = ", ")))
method <- sprintf('  "method": "coda %s, loo %s; matrices in column order"',
                  packageVersion("coda"), packageVersion("loo"))
writeLines(c("{", paste(c(method, lines), collapse = ",\n"), "}"), "reference.json")
