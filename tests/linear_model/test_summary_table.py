import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import stats

from fastml.linear_model._summary import Summary


def make_table(**changes):
    fields = {"coef": np.array([2.2, -0.6]), "std_err": np.array([0.9, 0.3])}
    return Summary(**{"title": "Fit", "terms": ["Intercept", "x"], **fields, **changes})


@pytest.mark.parametrize(("df", "law"), [(3, stats.t(3)), (np.inf, stats.norm())])
def test_tests_and_intervals_follow_t_or_z(df, law):
    table = make_table(df_test=df)
    assert_allclose(table.p_value, 2 * law.sf([2.2 / 0.9, 2]))
    assert_allclose(table.conf_int(0.9)[1], -0.6 + 0.3 * np.array(law.interval(0.9)))


def test_an_alpha_is_not_taken_for_a_level():
    with pytest.raises(ValueError, match=r"alpha of 0\.05, pass 0\.95"):
        make_table().conf_int(0.05)


def test_a_level_in_percent_is_refused():
    with pytest.raises(ValueError, match=r"level must be a float in \(0, 1\); got 95"):
        make_table().conf_int(95)


def test_text_has_a_line_a_term_and_the_notes():
    lines = str(make_table(df_test=3, notes=("Take care.",))).splitlines()
    assert lines[2].split() == ["coef", "std", "err", "t", "p", "2.5%", "97.5%"]
    assert lines[4].split()[:5] == ["x", "-0.6", "0.3", "-2", "0.139"]
    assert lines[-1] == "Take care."


def test_names_stay_text_in_html():
    html = make_table(title="<i>", terms=["a&b", "<script>"], notes=("<i>",))._repr_html_()
    assert "<script>" not in html
    assert "<i>" not in html
    assert "&lt;script&gt;" in html
    assert "a&amp;b" in html
