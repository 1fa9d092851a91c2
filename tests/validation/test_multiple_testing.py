import numpy as np
import pytest
from scipy.stats import false_discovery_control
from statsmodels.stats import multitest

from voirdire.validation.estimation.contrasts import discoveries, holm


@pytest.mark.slow
@pytest.mark.parametrize("tests", [1, 2, 5, 40])
def test_corrections_are_those_of_other_libraries(tests):
    families = (np.random.default_rng(tests).random((200, tests)) ** 5).round(3)  # with ties
    expected = [(false_discovery_control(p_values, method="by") <= 0.05).tolist() for p_values in families]
    assert [discoveries(p_values).tolist() for p_values in families] == expected
    assert holm(families[0]) == pytest.approx(multitest.multipletests(families[0], method="holm")[1])
