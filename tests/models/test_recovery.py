"""With its default priors, each model finds the truth behind a simulated table, and predicts."""

import numpy as np
import pytest
import ready_made_tables as tables
from ready_made_tables import COEFFICIENTS, PREDICTORS, SLOPES
from scipy import special, stats

from midge import models

TABLE = tables.regressions(600, seed=2)
CUTS = {"1 | 2": -1.0, "2 | 3": 0.0, "3 | 4": 1.0}
KINDS = {f"{n} ({k})": s * b for n, b in COEFFICIENTS.items() for k, s in ((2, 1), (3, -1))}
EFFECTS = {"Intercept": 0.5, "x": 0.8, "sd(Intercept | g)": 1, "sd(x | g)": 0.7}
EFFECTS |= {"cor(Intercept, x | g)": 0.5}
UPPER = 0.5 + 1.5 * stats.norm.ppf(0.75)
#: The function, the response, its options, the truth, and the mean given the linear predictor.
REGRESSIONS = [
    (models.linear, "normal", {}, COEFFICIENTS | {"sigma": 1.5}, np.asarray),
    (models.robust, "heavy", {}, COEFFICIENTS | {"sigma": 1.5, "nu": 3}, np.asarray),
    (models.censored, "tobit", {"lower": 0}, COEFFICIENTS | {"sigma": 1.5}, np.asarray),
    (
        models.quantile,
        "normal",
        {"quantile": 0.75},
        COEFFICIENTS | {"Intercept": UPPER},
        np.asarray,
    ),
    (models.logistic, "logit", {}, COEFFICIENTS, special.expit),
    (models.logistic, "cbind(successes, 6 - successes)", {}, COEFFICIENTS, special.expit),
    (
        models.logistic,
        "cloglog",
        {"link": "cloglog"},
        COEFFICIENTS,
        lambda x: -np.expm1(-np.exp(x)),
    ),
    (models.probit, "probit", {}, COEFFICIENTS, special.ndtr),
    (models.poisson, "count", {}, COEFFICIENTS, np.exp),
    (models.negative_binomial, "spread", {}, COEFFICIENTS | {"size": 2}, np.exp),
]


def recovered(model, truth, draws=1000):
    fit = model.sample(draws=draws, seed=1)
    scores = {
        name: abs(fit[name].mean() - value) / fit[name].std() for name, value in truth.items()
    }
    assert max(scores.values()) < 4, scores
    assert fit.verdict.reliable, fit.verdict
    return fit


def predictors(fit, rows, names):
    """(draw, row) linear predictors for all the draws, as `predict` orders them."""
    return sum(fit[name].reshape(-1, 1) * np.asarray(rows.get(name, 1.0)) for name in names)


@pytest.mark.parametrize(("function", "response", "options", "truth", "mean"), REGRESSIONS)
def test_regressions(function, response, options, truth, mean):
    fit = recovered(function(f"{response} ~ {PREDICTORS}", TABLE, **options), truth)
    rows = TABLE[list(SLOPES)][:3]
    predicted = fit.predict(rows, draws=4000)
    expected = mean(predictors(fit, rows, COEFFICIENTS))
    np.testing.assert_allclose(next(iter(predicted.values())), expected, rtol=1e-9, atol=1e-12)
    if "y" in predicted:
        errors = predicted["y"] - expected
        assert (np.abs(errors.mean(axis=0)) < 4.7 * errors.std(axis=0) / 4000**0.5).all()
    assert len(predicted.summary()) == 3


def test_the_wrong_link_misses_the_truth():
    with pytest.raises(AssertionError):
        recovered(models.logistic(f"probit ~ {PREDICTORS}", tables.regressions(2000)), COEFFICIENTS)


@pytest.mark.parametrize(
    ("response", "link", "cdf"),
    [("rank", "logit", special.expit), ("grade", "probit", special.ndtr)],
)
def test_ordered(response, link, cdf):
    fit = recovered(models.ordered(f"{response} ~ {PREDICTORS}", TABLE, link=link), SLOPES | CUTS)
    below = cdf(fit["cutpoints"].reshape(-1, 1, 3) - predictors(fit, TABLE[:2], SLOPES)[..., None])
    expected = np.diff(below, prepend=0, append=1)
    np.testing.assert_allclose(fit.predict(TABLE[:2], 4000)["probability"], expected, atol=1e-9)


def test_multinomial():
    fit = recovered(models.multinomial(f"kind ~ {PREDICTORS}", TABLE), KINDS)
    design = np.column_stack([np.ones(2), TABLE[list(SLOPES)][:2]])
    odds = np.pad(design @ fit["coefficients"].reshape(-1, 6, 2), ((0, 0), (0, 0), (1, 0)))
    predicted = fit.predict(TABLE[:2], 4000)
    np.testing.assert_allclose(predicted["probability"], special.softmax(odds, axis=2))
    assert list(predicted.summary()) == ["P(1)", "P(2)", "P(3)"]


def test_choice_whatever_the_order_and_number_of_rows():
    ragged = TABLE[(TABLE.chosen == 1) | (TABLE.index % 7 > 0)].sample(frac=1, random_state=0)
    model = models.choice(f"chosen ~ {PREDICTORS}", ragged, situation="situation")
    fit, rows = recovered(model, SLOPES), TABLE[:3]
    expected = special.softmax(predictors(fit, rows, SLOPES), axis=1)
    np.testing.assert_allclose(fit.predict(rows, 4000)["mean"], expected)


def test_an_offset_scales_the_rate():
    years = np.linspace(1, 1000, 50)
    table = {"y": np.random.default_rng(0).poisson(0.02 * years), "years": years}
    fit = recovered(models.poisson("y ~ offset(log(years))", table), {"Intercept": np.log(0.02)})
    means = fit.predict({"years": [1, 10]})["mean"]
    np.testing.assert_allclose(means[:, 1], 10 * means[:, 0])


def test_heavy_censoring_by_a_column_of_limits():
    rng = np.random.default_rng(0)
    x, limit = rng.normal(size=600), rng.uniform(-3.5, -2.5, 600)
    table = {"x": x, "limit": limit, "y": np.minimum(2 * x + rng.normal(size=600), limit)}
    recovered(models.censored("y ~ .", table, upper="limit"), {"Intercept": 0, "x": 2, "sigma": 1})


def test_a_true_censored_model_passes_its_predictive_check():
    fit = models.censored(f"tobit ~ {PREDICTORS}", TABLE, lower=0).sample(draws=250, seed=1)
    assert all(0.005 < row["p"] < 0.995 for row in fit.predictive_check().results.values())


def test_hierarchical_logit():
    recovered(models.logistic("binary ~ x + (1 + x | g)", tables.groups(seed=2)), EFFECTS)


def test_hierarchical_linear_with_old_and_new_groups():
    model = models.linear("y ~ x + (1 + x | g)", tables.groups(seed=2))
    fit = recovered(model, EFFECTS | {"sigma": 1})
    predicted = fit.predict({"x": [2, 2, 2], "g": ["7", "new", "new"]}, 4000)
    own = fit["effects_g"][:, :, 7].reshape(-1, 2) @ [1, 2]
    old, new, again = predicted["mean"].T - predictors(fit, {"x": 2}, ["Intercept", "x"]).T
    np.testing.assert_allclose(old, own, atol=1e-9)
    a, b = fit["sd_g"].reshape(-1, 2).T * [[1], [2]]
    sds = np.sqrt(a**2 + b**2 + 2 * a * b * fit["correlation_g"].ravel())
    assert stats.kstest(new / sds, "norm").pvalue > 1e-4
    assert (new == again).all()
    assert "not fitted (new)" in predicted.notes[0]


def test_three_varying_coefficients_have_the_lkj_prior():
    model = models.linear(
        "normal ~ (x1 + x2 | kind)", TABLE, priors={"correlation_kind": "dlkj(1.5)"}
    )
    drawn = model.simulate(["correlation_kind", "effects_kind", "sd_kind"], draws=4000, seed=1)
    standard = drawn["effects_kind"][:, 0] / drawn["sd_kind"]
    for correlations, (j, k) in zip(
        drawn["correlation_kind"].T, [(0, 1), (0, 2), (1, 2)], strict=True
    ):
        assert stats.kstest((correlations + 1) / 2, stats.beta(2, 2).cdf).pvalue > 1e-4
        left = (standard[:, k] - correlations * standard[:, j]) / np.sqrt(1 - correlations**2)
        assert stats.kstest(left, "norm").pvalue > 1e-4


def test_mixture():
    truth = {"weights[1]": 0.6, "means[1]": 0, "means[2]": 4, "sigma[1]": 1, "sigma[2]": 0.7}
    fit = recovered(models.mixture("a", tables.clusters(seed=2)), truth)
    weights, means, sds = (fit[name].reshape(-1, 2) for name in ("weights", "means", "sigma"))
    parts, predicted = weights * stats.norm.pdf(2.5, means, sds), fit.predict({"a": [2.5]}, 4000)
    np.testing.assert_allclose(predicted["density"][:, 0], parts.sum(axis=1))
    np.testing.assert_allclose(predicted["probability"][:, 0], parts / parts.sum(axis=1)[:, None])


def test_mixture_in_two_dimensions_is_ordered_by_the_column_that_parts_it():
    truth = {"means[1, a]": 0, "means[2, a]": 4, "means[2, b]": 1, "sigma[2, b]": 0.7}
    model = models.mixture("b + a", tables.clusters(seed=2))
    recovered(model, truth | {"correlation[1, b, a]": 0})
    assert "their means of a" in model.source


def test_spatial_regression_and_kriging():
    table = tables.sites(63, seed=2)
    fitted, new = table[:60], table[60:]
    model = models.spatial("y ~ x", fitted, coordinates=("east", "north"))
    fit = recovered(
        model, {"Intercept": 1, "x": 0.8, "field_sd": 1.2, "range": 0.2, "sigma": 0.5}, None
    )
    places = table[["east", "north"]].to_numpy()
    distances, scores = np.linalg.norm(places[:, None] - places, axis=2), []
    given = fit.pooled(["coefficients", "field_sd", "range", "sigma"], 400)
    for y, b, sd, reach, noise in zip(fit.predict(new, 400)["y"], *given.values(), strict=True):
        covariance = sd**2 * np.exp(-distances / reach) + noise**2 * np.eye(63)
        weights = np.linalg.solve(covariance[:60, :60], covariance[:60, 60:])
        mean = b[0] + b[1] * new.x + (fitted.y - b[0] - b[1] * fitted.x) @ weights
        variance = np.diag(covariance[60:, 60:] - covariance[60:, :60] @ weights)
        scores.append((y - mean) / np.sqrt(variance))
    assert stats.kstest(np.ravel(scores), "norm").pvalue > 1e-4


@pytest.mark.parametrize("covariance", ["matern32", "matern52", "gaussian", "spherical"])
def test_spatial_correlations(covariance):
    table = {"y": [1, 3, 2], "e": [0, 0.6, 9], "n": [0, 0.8, 0]}
    model = models.spatial("y ~ 1", table, coordinates=("e", "n"), covariance=covariance)
    found = model.simulate(["correlation"], {"range": 2.0}, 1)["correlation"][0, 0]

    def matern(nu):
        return 0.5**nu * special.kv(nu, 0.5) / 2 ** (nu - 1) / special.gamma(nu)

    near = {"matern32": matern(1.5), "matern52": matern(2.5), "gaussian": np.exp(-0.25)}
    assert found[:2] == pytest.approx([1, near.get(covariance, 0.3125)])
    assert (found[2] == 0) == (covariance == "spherical")
