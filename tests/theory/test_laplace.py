import mpmath
import numpy as np
import pytest

from xlc_helpers import theory


def dense(blocks):
    """From the posterior's own covariance, in 50 digits."""
    with mpmath.workdps(50):
        j = mpmath.matrix(np.hstack(blocks).tolist())
        covariance = (mpmath.eye(j.cols) + j.T * j) ** -1
        ends = np.cumsum([0, *(block.shape[1] for block in blocks)]).tolist()
        own = mpmath.fprod(mpmath.det(covariance[a:b, a:b]) for a, b in zip(ends, ends[1:]))  # noqa: B905, RUF007
        return float(mpmath.log(own / mpmath.det(covariance)) / 2)


def test_a_fixed_example():
    blocks = np.split(np.sin(np.arange(1, 37) ** 2).reshape(4, 9), [4, 7], axis=1)
    assert theory.layer_information(blocks) == pytest.approx(dense(blocks), abs=1e-12)
    assert theory.layer_information(blocks) == pytest.approx(0.69996623, abs=1e-8)


@pytest.mark.parametrize("rows", [1, 5, 40])
@pytest.mark.parametrize("scale", [1e-2, 1, 1e3])
def test_it_is_that_of_the_dense_posterior(rows, scale):
    random = np.random.default_rng(rows)
    blocks = [scale * random.normal(size=(rows, size)) for size in (3, 1, 4, 2)]
    assert theory.layer_information(blocks) == pytest.approx(dense(blocks), rel=1e-6)


def test_layers_that_no_row_joins_share_nothing():
    assert theory.layer_information([[[3.0], [0.0]], [[0.0], [5.0]]]) == pytest.approx(0, abs=1e-14)
    assert theory.layer_information([np.ones((3, 2))]) == 0


@pytest.mark.parametrize(
    ("blocks", "message"),
    [
        ([], "a matrix for each layer"),
        (np.ones((3, 2)), "a matrix for each layer"),
        ([np.ones((3, 2)), np.ones((2, 2))], "same number of rows"),
        ([[[np.nan]], [[1.0]]], "finite"),
        ([[[1e9]], [[1.0]]], "lost in its rounding"),
        ([[[1e200]], [[1.0]]], "lost in its rounding"),
    ],
)
def test_bad_input_is_refused(blocks, message):
    with pytest.raises(ValueError, match=message):
        theory.layer_information(blocks)
