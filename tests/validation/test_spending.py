"""Looking after each wave."""

import numpy as np
import pytest
from repeated_looks import worst_case
from scipy import stats

import voirdire
from voirdire.presenting import advice
from voirdire.validation.of_judges.spending import PLAIN, boundary, confidence
from voirdire.validation.sample.planning import Outlook, as_before


def test_the_worst_case_is_proschan_and_hunsbergers_for_one_free_wave():
    """It is alpha + exp(-z ** 2 / 2) / 4."""
    assert worst_case([PLAIN, PLAIN]) == pytest.approx(0.025 + np.exp(-(PLAIN**2) / 2) / 4, abs=2e-4)


def test_no_sizes_of_waves_give_over_5_percent():
    assert 0.045 < worst_case([boundary(look) for look in range(1, 61)]) < 0.049


@pytest.mark.parametrize(
    ("growth", "least"),
    [
        (lambda score, bound, look: (look - 1) / look, 0.028),
        (lambda score, bound, look: np.where(score > 1.3, 3 / 4, 1 / 4), 0.032),
        (lambda score, bound, look: (score.clip(0, bound) / bound) ** 2, 0.043),
    ],
    ids=["equal waves", "a third more if close and else fourfold", "the best size for the next look"],
)
def test_ten_looks_at_a_figure_on_its_threshold_pass_under_5_percent(growth, least):
    """`growth` gives the old labels' share of the next sample."""

    def false_passes(bound):
        rng = np.random.default_rng(0)
        score = rng.normal(size=200_000)
        passed = score > bound(1)
        for look in range(2, 11):
            kept = growth(score, bound(look), look)
            score = np.sqrt(kept) * score + np.sqrt(1 - kept) * rng.normal(size=len(score))
            passed |= score > bound(look)
        return passed.mean()

    assert least < false_passes(boundary) < 0.05 < false_passes(lambda look: PLAIN)


def test_the_level_never_reads_100_percent():
    assert [confidence(looks) for looks in (0, 1, 2, 3, 1000)] == [0.95, 0.95, 0.985, 0.9955, 0.9999]


def label(study, responses, n):
    study.add(responses.set_index("id").loc[study.sample(n).index, ["truth"]].reset_index(), humans="truth")
    return study.audit().to_dict()["questions"]["severity"]["judges"]["bot"]


@pytest.mark.slow
def test_only_a_further_wave_widens_the_criteria(study, responses):
    first, second = label(study, responses, 50), label(study, responses, 50)
    assert first["criteria"]["accuracy"].items() >= first["accuracy"].items()
    assert (first["looks"], first["criteria_level"], second["looks"]) == (1, 0.95, 2)
    plain, wide = second["accuracy"], second["criteria"]["accuracy"]
    factor = stats.norm.ppf(0.5 + second["criteria_level"] / 2) / PLAIN
    assert factor > 1.05
    assert wide["value"] - wide["low"] == pytest.approx(factor * (plain["value"] - plain["low"]), rel=1e-3)
    report, level = study.audit(), "98.5% interval"
    assert all(level in form for form in (report.to_text(), report.to_html(), report.to_markdown("criteria")))


@pytest.mark.slow
def test_an_export_keeps_the_waves(study, responses, tmp_path):
    expected = [label(study, responses, n) for n in (40, 20, 30)][-1]["criteria"]
    study.export(tmp_path / "all.csv")
    columns = {"judge": "bot:severity", "humans": "truth:severity"}
    report = voirdire.audit(tmp_path / "all.csv", levels="0,1,2,3,4", **columns)
    assert report.to_dict()["judges"]["bot:severity"]["criteria"] == expected
    assert "sample_wave" not in report.columns
    again = voirdire.Study.create(tmp_path / "again")
    again.add(tmp_path / "all.csv", **columns)
    assert again.audit().to_dict()["questions"]["severity"]["judges"]["bot"]["criteria"] == expected
    frame = study.to_frame()
    frame.loc[frame["sample_wave"] == "2", "sample_wave"] = "pilot"
    with pytest.raises(voirdire.InputError, match="'pilot' is not the number of a wave"):
        voirdire.audit(frame, **columns)


@pytest.mark.slow
def test_labels_drawn_elsewhere_keep_their_waves_and_the_plan_counts_the_next(study, responses):
    settings = study.path / "study.yaml"
    settings.write_text(settings.read_text().replace("assume_random: false", "assume_random: true"))
    study.add(responses[["id", "truth"]].iloc[::3], humans="truth")
    assert "in a column sample_wave" in " ".join(advice.assumptions(study.plan(n=40)))
    hearing = study.audit().docket.hearings["severity"]
    outlook = Outlook(hearing, "bot", as_before(hearing.trial.weighting), 0.85)
    assert (outlook.now["looks"], outlook.looks_after(0), outlook.looks_after(40)) == (1, 1, 2)

    study.add(responses[["id", "truth"]].iloc[1::3].assign(sample_wave=2), humans="truth")
    assert study.audit().to_dict()["questions"]["severity"]["judges"]["bot"]["looks"] == 2
    table = voirdire.audit(study.to_frame(), judge="bot:severity", humans="truth:severity")
    assert table.to_dict()["judges"]["bot:severity"]["looks"] == 2
