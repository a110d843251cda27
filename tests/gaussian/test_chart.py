"""The coordinates of a search with some parameters held."""

import numpy as np
import pytest
from support import load

import longmix as lx
from longmix.arrays import differences
from longmix.likelihood.chart import Chart


@pytest.fixture(scope="module")
def estimate():
    formula, data = "distance ~ age + (1 | Sex)", load("orthodont")
    return lx.fit(formula, data, residual="us(age | Subject)")._state.estimate


def chart_holding(estimate, kind):
    model = estimate.model
    values = model.natural(estimate.theta[None])[0]
    place = max(j for j, parameter in enumerate(model.parameters) if parameter.kind == kind)
    return Chart(model, {model.parameters[place].name: values[place]}), place


def test_holding_an_sd_leaves_the_other_coordinates_alone(estimate):
    chart, place = chart_holding(estimate, "sd")
    phi = chart.phi(estimate.theta[None])
    np.testing.assert_allclose(phi[0], np.delete(estimate.theta, place))
    assert not chart.bending(phi, np.ones_like(estimate.theta[None])).any()


def test_bending_is_the_derivative_of_the_jacobian(estimate):
    chart, _ = chart_holding(estimate, "correlation")
    phi = chart.phi(estimate.theta[None])
    np.testing.assert_allclose(chart.theta(phi)[0], estimate.theta, atol=1e-9)
    gradient = np.random.default_rng(0).normal(size=estimate.theta.shape)
    expected = differences(chart.jacobian, phi, 3e-4) @ gradient
    assert np.abs(expected).max() > 0.1
    np.testing.assert_allclose(chart.bending(phi, gradient[None]), expected, atol=1e-5)
