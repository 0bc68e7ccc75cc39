import numpy as np
import pytest
from sklearn.linear_model import SGDClassifier
from sklearn.neighbors import KNeighborsClassifier, KNeighborsRegressor

from nearplane import diagnostics, plot
from tests.plot.drawn import artists, legend_texts, the
from tests.support import base_problem

X, Y, _ = base_problem()
DATA = X[:50], Y[:50], X[50:], Y[50:]


def curve_of(model, name="n_neighbors", values=(9, 1, 40, 3), n_rounds=5):
    return diagnostics.complexity_curve(
        model, *DATA, name, values, n_rounds=n_rounds, random_state=0
    )


def band(ax, gid, x):
    """The bottom and top of a filled area at `x`."""
    outline = the(ax, gid).get_paths()[0].vertices
    heights = outline[outline[:, 0] == x, 1]
    return heights.min(), heights.max()


def test_complexity_curve_is_drawn_in_the_order_of_the_values():
    curve = curve_of(KNeighborsClassifier(), n_rounds=0)
    ax = plot.complexity_curve(curve)
    order = [1, 3, 0, 2]
    assert the(ax, "test").get_xdata().tolist() == [1, 3, 9, 40]
    assert the(ax, "test").get_ydata().tolist() == curve.test_error[order].tolist()
    assert the(ax, "training").get_ydata().tolist() == curve.train_error[order].tolist()
    assert the(ax, "best").get_xdata()[0] == curve.best_value
    assert (ax.get_xscale(), ax.get_xlabel()) == ("log", "n_neighbors")


def test_values_that_are_not_numbers_become_tick_labels():
    ax = plot.complexity_curve(curve_of(KNeighborsClassifier(), "weights", ["uniform", None], 0))
    assert [label.get_text() for label in ax.get_xticklabels()] == ["uniform", "None"]


def test_training_curve_marks_where_to_stop():
    curve = diagnostics.training_curve(SGDClassifier(), *DATA, n_steps=25, random_state=0)
    ax = plot.training_curve(curve)
    np.testing.assert_array_equal(the(ax, "test").get_xydata(), np.c_[1:26, curve.test_error])
    assert the(ax, "best").get_xdata()[0] == curve.best_step
    assert (ax.get_xscale(), ax.get_xlabel(), ax.get_ylabel()) == ("linear", "epoch", "error rate")


def test_squared_parts_stack_up_to_the_error():
    curve = curve_of(KNeighborsRegressor())
    ax = plot.decomposition(curve)
    for k, terms in zip(curve.param_range, curve.decompositions, strict=True):
        assert band(ax, "bias2_plus_noise", k) == (0, terms.bias2_plus_noise)
        assert band(ax, "variance", k) == pytest.approx((terms.bias2_plus_noise, terms.error))


def test_the_variance_that_helps_comes_off_the_top():
    curve = curve_of(KNeighborsClassifier())
    ax = plot.decomposition(curve)
    for k, terms in zip(curve.param_range, curve.decompositions, strict=True):
        top = terms.bias2_plus_noise + terms.variance_unbiased
        assert band(ax, "variance_unbiased", k) == pytest.approx((terms.bias2_plus_noise, top))
        assert band(ax, "variance_biased", k) == pytest.approx((terms.error, top))


def test_a_simulation_has_three_bars():
    terms = diagnostics.simulate_bias_variance(
        KNeighborsRegressor(),
        truth=lambda X: X[:, 0],
        sample_inputs=lambda rng, n: rng.normal(size=(n, 2)),
        noise_std=0.5,
        n_train=20,
        X_test=X,
        n_rounds=4,
    )
    ax = plot.decomposition(terms)
    bars = [artists(ax, name)[0] for name in ("noise", "bias2", "variance")]
    assert [bar.get_y() for bar in bars] == pytest.approx([0, 0.25, 0.25 + terms.bias2])
    assert bars[-1].get_y() + bars[-1].get_height() == pytest.approx(terms.error)
    assert sorted(legend_texts(ax)) == ["bias²", "error", "noise", "variance"]


def test_bad_input_is_named():
    bare = curve_of(KNeighborsRegressor(), n_rounds=0)
    with pytest.raises(ValueError, match="n_rounds was 0"):
        plot.decomposition(bare)
    with pytest.raises(ValueError, match="must be a BiasVariance"):
        plot.decomposition([1, 2])
    with pytest.raises(ValueError, match="must be a TrainingCurve"):
        plot.training_curve(bare)
    models = {"votes": KNeighborsClassifier(), "means": KNeighborsRegressor()}
    mixed = {name: diagnostics.bias_variance(m, *DATA, n_rounds=2) for name, m in models.items()}
    with pytest.raises(ValueError, match="mixes"):
        plot.decomposition(mixed)
