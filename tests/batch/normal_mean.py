"""A normal mean, whose posterior is exact."""

from concurrent.futures import ThreadPoolExecutor

from midge import batch

MODEL = "model {\n for (i in 1:length(y)) { y[i] ~ dnorm(mu, 1) }\n mu ~ dnorm(0, 1)\n}"


def exact_mean(y):
    return sum(y) / (len(y) + 1)


def fit_in_threads(data_sets, model=MODEL, **settings):
    with ThreadPoolExecutor(2) as executor:
        return batch.fit_model(model, data_sets, executor=executor, **settings)
