import numpy as np
import pytest


@pytest.mark.peers
def test_dropout_zeroes_units_at_its_rate_and_preserves_the_mean():
    import torch

    from qlab.graphs._network import Dropout

    torch.manual_seed(0)
    inputs = torch.ones(100_001, 3)
    actual = Dropout(0.4)(inputs).numpy()
    assert np.mean(actual == 0, axis=0) == pytest.approx(0.4, abs=0.01)
    assert actual.mean() == pytest.approx(1, abs=0.01)
    assert abs(np.corrcoef(actual.T)[0, 1]) < 0.02
    assert Dropout(0.4).eval()(inputs) is inputs
