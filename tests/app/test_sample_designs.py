"""`sample` on weighted rows, existing labels, rows without text and later responses.

benchmarks/sample_coverage.py measures the coverage of the intervals over many samples.
"""

import json

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import cohen_kappa_score

import voirdire
from voirdire import InputError

pytestmark = pytest.mark.slow

LEVELS = range(5)


def simulate_benchmark(row_count, guess_rate=0.1, probabilities=(0.5, 0.2, 0.13, 0.1, 0.07)):
    """Return a benchmark of four models, and its true labels by id."""
    rng = np.random.default_rng(0)
    truth = rng.choice(LEVELS, row_count, p=probabilities)
    is_guess = rng.random(row_count) < guess_rate
    ids = [f"r{index}" for index in range(row_count)]
    frame = pd.DataFrame(
        {
            "id": ids,
            "model": [f"m{index % 4}" for index in range(row_count)],
            "response": "An answer.",
            "bot": np.where(is_guess, rng.choice(LEVELS, row_count), truth),
        },
        index=ids,
    )
    return frame, pd.Series(truth, ids)


def create_study(path, frame, **roles):
    study = voirdire.Study.create(path, "severity")
    study.add(frame, judge="bot", **roles)
    return study


def add_labels(study, truth, ids):
    study.add(pd.DataFrame({"id": ids, "ana": truth[ids].to_numpy()}), humans="ana")


def audit_study(study):
    return study.audit().to_dict()["questions"]["severity"]


def audit_frame(frame, truth, design, ids=None):
    labelled = frame.assign(ana=truth[design.index if ids is None else ids])
    options = {"judge": "bot", "humans": "ana", "levels": LEVELS, "design": design}
    return voirdire.audit(labelled, **options).to_dict()


def sample_frame(frame, **options):
    return voirdire.sample(frame, judge="bot", levels=LEVELS, **options)


def assert_covers(estimate, expected, tolerance):
    assert estimate["low"] <= expected <= estimate["high"]
    assert estimate["value"] == pytest.approx(expected, abs=tolerance)


def get_accuracy(result):
    return result["judges"][result["on_trial"]]["accuracy"]


class TestImportedWeights:
    """750 rows, 150 per judge level, represent 20,000 of which a tenth are positive."""

    @pytest.fixture
    def population(self):
        return simulate_benchmark(20_000, probabilities=(0.9, 0.04, 0.03, 0.02, 0.01))

    @pytest.fixture
    def truth(self, population):
        return population[1]

    @pytest.fixture
    def subset(self, population):
        groups = population[0].groupby("bot")
        weights = groups["bot"].transform("size") / 150
        return groups.sample(150, random_state=0).assign(sample_weight=weights)

    def assert_true_rates(self, result):
        assert result["design"]["responses"] == 20_000
        assert not result["provisional"]
        assert_covers(result["models"]["m0"]["rate"], 0.1, tolerance=0.04)
        assert result["models"]["m0"]["judged"] == pytest.approx(0.17, abs=0.05)

    @pytest.mark.parametrize("n", [300, 750])
    def test_study_keeps_weights(self, run, subset, truth, n):
        study = create_study("s", subset)
        assert "represent 20,000 responses" in " ".join(run("sample", "s", "-n", n).out.split())
        exported = study.to_frame()
        assert exported["sample_weight"].sum() == pytest.approx(20_000)
        add_labels(study, truth, exported["id"][exported["sample_weight"] > 0].tolist())
        self.assert_true_rates(audit_study(study))

    def test_study_applies_weights_to_design_drawn_without_them(self, tmp_path, subset, truth):
        study = create_study(tmp_path / "s", subset.drop(columns="sample_weight"))
        add_labels(study, truth, study.sample(300).index)
        study.add(subset)
        self.assert_true_rates(audit_study(study))

    def test_export_bundle_and_reimport_give_same_estimates(self, tmp_path, subset, truth):
        study = create_study(tmp_path / "s", subset)
        add_labels(study, truth, study.sample(300).index)
        expected = audit_study(study)["models"]["m0"]["rate"]
        study.export(tmp_path / "all.csv")
        study.export(tmp_path / "all.zip", bundle=True)
        options = {"judge": "bot:severity", "humans": "ana:severity", "levels": LEVELS}
        from_table = voirdire.audit(tmp_path / "all.csv", **options).to_dict()
        from_bundle = voirdire.audit(tmp_path / "all.zip").to_dict()["questions"]["severity"]
        study.add(tmp_path / "all.csv")
        for result in (from_table, from_bundle, audit_study(study)):
            assert result["models"]["m0"]["rate"] == pytest.approx(expected)

    def test_frame_design_keeps_weights_through_save(self, tmp_path, subset, truth):
        sample_frame(subset).save(tmp_path / "design.json")
        design = voirdire.Design.load(tmp_path / "design.json")
        assert design.weights.sum() == pytest.approx(20_000)
        self.assert_true_rates(audit_frame(subset, truth, design))
        self.assert_true_rates(audit_frame(subset.loc[design.index], truth, design))
        with pytest.raises(InputError, match="no longer has their sample_weight"):
            sample_frame(subset.drop(columns="sample_weight"), design=design, n=10)

    def test_format_1_design_takes_weights_from_frame(self, tmp_path, subset, truth):
        path = tmp_path / "design.json"
        sample_frame(subset.drop(columns="sample_weight")).save(path)
        stored = json.loads(path.read_text()) | {"format": 1}
        del stored["base_weights"], stored["without_text"]
        path.write_text(json.dumps(stored))
        design = voirdire.Design.load(path)
        self.assert_true_rates(audit_frame(subset[::-1], truth, design))
        with pytest.raises(InputError, match="Give the whole frame"):
            audit_frame(subset.loc[design.index], truth, design)

    def test_strata_separate_unequal_weights(self):
        frame, _ = simulate_benchmark(2000)
        frame["sample_weight"] = np.where(np.arange(2000) % 7, 1, 100)
        design = sample_frame(frame)
        assert frame["sample_weight"].groupby(design.stratum).nunique().max() == 1
        assert len(sample_frame(frame, n=1)) == 1

    @pytest.mark.parametrize("with_strata", [False, True])
    def test_missing_weight_is_refused(self, tmp_path, subset, with_strata):
        subset.iloc[3, subset.columns.get_loc("sample_weight")] = np.nan
        if with_strata:
            subset["sample_stratum"] = subset["bot"]
        study = create_study(tmp_path / "s", subset)
        with pytest.raises(InputError, match="1 of 750 rows have no weight"):
            study.sample(100)
        study.add(subset.assign(sample_base_weight=subset["sample_weight"].bfill()))
        assert study.sample(100).weights.sum() == pytest.approx(20_000)

    def test_later_rows_need_weights(self, tmp_path, population, subset, truth):
        study = create_study(tmp_path / "s", subset)
        add_labels(study, truth, study.sample(100).index)
        study.add(population[0].drop(subset.index).head(50), judge="bot")
        assert audit_study(study)["design"]["not_covered"] == 50
        with pytest.raises(InputError, match="50 of 800 rows have no weight"):
            study.sample(20)

    def test_weights_overwritten_by_old_export_are_refused(self, tmp_path, subset, truth):
        study = create_study(tmp_path / "s", subset.drop(columns="sample_weight"))
        design = study.sample(300)
        add_labels(study, truth, design.index)
        subset.loc[design.index, "sample_weight"] = design.weights
        study.add(subset)
        with pytest.raises(InputError, match="has overwritten the sample_weight"):
            study.audit()

    @pytest.mark.parametrize("only_drawn", [False, True])
    def test_own_export_is_not_a_first_phase(self, tmp_path, only_drawn):
        frame, truth = simulate_benchmark(1200)
        study = create_study(tmp_path / "s", frame[:600])
        add_labels(study, truth, study.sample(100).index)
        exported = study.to_frame()
        study.add(exported.dropna(subset="sample_weight").head(40) if only_drawn else exported)
        assert audit_study(study)["design"]["responses"] == 600
        study.add(frame[600:], judge="bot")
        assert study.sample(100).weights.sum() == pytest.approx(1200)


class TestExistingLabels:
    @pytest.fixture
    def benchmark(self):
        frame, truth = simulate_benchmark(4000)
        return frame.assign(ana=truth.sample(1000, random_state=0)), truth

    def test_sample_asks_how_labels_were_selected(self, run, benchmark):
        study = create_study("s", benchmark[0], humans="ana")
        error = run("sample", "s", "-n", 100, status=2).err
        assert all(word in error for word in ("1,000 of", "--assume-random", "--ignore-labels"))
        assert study.status()["sampled"] == 0
        assert run("sample", "s", "-n", 100, "--ignore-labels", "--json").json["n"] == 100

    def test_random_labels_become_first_wave(self, run, benchmark):
        frame, truth = benchmark
        study = create_study("s", frame, humans="ana")
        result = run("sample", "s", "-n", 100, "--assume-random", "--json").json
        assert [(wave["n"], wave["seed"]) for wave in result["waves"]] == [(1000, None), (100, 0)]
        assert frame.loc[result["ids"], "ana"].isna().all()
        add_labels(study, truth, result["ids"])
        audit = audit_study(study)
        assert (audit["design"]["labelled"], audit["provisional"]) == (1100, False)
        assert_covers(get_accuracy(audit), (frame["bot"] == truth).mean(), tolerance=0.02)
        study.export("s.zip", bundle=True)
        assert voirdire.audit("s.zip").to_dict()["bundle"]["reproduced"]

    @pytest.mark.parametrize("third_on_dispute", [False, True])
    def test_adopted_rows_are_not_handed_out(self, tmp_path, benchmark, third_on_dispute):
        study = create_study(tmp_path / "s", benchmark[0], humans="ana")
        study.sample(30, assume_random=True)
        names = ["ben", "cal", "dee"]
        sheets = study.write_sheets(names, tmp_path, third_on_dispute=third_on_dispute)
        item_count = sum(sheet["items"] for sheet in sheets["annotators"])
        assert item_count == (60 if third_on_dispute else 90)

    def test_setting_states_assumption(self, tmp_path, benchmark):
        study = create_study(tmp_path / "s", benchmark[0], humans="ana")
        path = study.path / "study.yaml"
        path.write_text(path.read_text().replace("assume_random: false", "assume_random: true"))
        assert len(study.sample(100)) == 1100

    def test_frame_adopts_labels(self, benchmark):
        frame, truth = benchmark
        with pytest.raises(InputError, match="assume_random=True"):
            sample_frame(frame, humans="ana")
        design = sample_frame(frame, humans="ana", n=100, assume_random=True)
        assert audit_frame(frame, truth, design)["design"]["labelled"] == 1100

    def test_block_of_sorted_table_is_not_adopted(self, tmp_path, benchmark):
        frame, truth = benchmark
        study = create_study(tmp_path / "s", frame.assign(ana=truth[:400]), humans="ana")
        with pytest.raises(InputError, match="cannot be taken as random"):
            study.sample(100, assume_random=True)

    def test_exported_sample_is_continued(self, tmp_path, benchmark):
        frame, truth = benchmark
        first = create_study(tmp_path / "first", frame.drop(columns="ana"))
        first.sample(200)
        design = first.sample(50)
        add_labels(first, truth, design.index)
        second = voirdire.Study.create(tmp_path / "second", "severity")
        second.add(first.to_frame(), judge="bot:severity", humans="ana:severity")
        continued = second.sample(100)
        assert continued.wave_sizes == (200, 50, 100)
        assert set(continued.index[:200]) == set(design.index[:200])
        assert sorted(continued.sizes) == sorted(design.sizes)

    def test_weights_that_contradict_assumption_are_refused(self, benchmark):
        frame, _ = benchmark
        frame.loc[frame["ana"].notna(), "sample_weight"] = np.tile([1, 7], 500)
        with pytest.raises(InputError, match="contradicts the labels' sample_weight"):
            sample_frame(frame, humans="ana", assume_random=True)

    def test_weights_on_every_row_of_partly_labelled_table_are_refused(self, benchmark):
        with pytest.raises(InputError, match="a sample or the whole benchmark"):
            sample_frame(benchmark[0].assign(sample_weight=4), humans="ana", assume_random=True)


class TestRowsWithoutText:
    """A quarter of one model's responses have no text, and the judge is wrong on all of those."""

    @pytest.fixture
    def benchmark(self):
        frame, truth = simulate_benchmark(3200)
        is_empty = np.arange(3200) % 16 == 0
        frame.loc[is_empty, ["response", "bot"]] = ["", 4]
        return frame, truth.mask(is_empty, 0)

    def get_readable_ids(self, frame, ids):
        return [name for name in ids if frame.at[name, "response"]]

    def assert_claims_rows_with_text(self, result, frame, truth):
        counts = [result["design"][key] for key in ("responses", "excluded", "not_covered")]
        assert counts == [3000, 200, 0]
        assert not result["provisional"]
        accuracy = (frame["bot"] == truth)[frame["response"] != ""].mean()
        assert get_accuracy(result)["value"] == pytest.approx(accuracy, abs=0.04)

    def test_sampled_rows_count_as_skipped(self, run, caplog, benchmark):
        frame, truth = benchmark
        study = create_study("s", frame)
        result = run("sample", "s", "--json").json
        assert "200 of 3,200" in caplog.text
        assert "--exclude-without-text" in caplog.text
        ids = self.get_readable_ids(frame, result["ids"])
        add_labels(study, truth, ids)
        design = sample_frame(frame.replace({"response": {"": None}}))
        for audit in (audit_study(study), audit_frame(frame, truth, design, ids)):
            assert audit["design"]["skipped"] == result["sampled_without_text"] == 300 - len(ids)
            assert_covers(get_accuracy(audit), (frame["bot"] == truth).mean(), tolerance=0.1)

    def test_exclusion_narrows_claim(self, run, benchmark):
        frame, truth = benchmark
        study = create_study("s", frame)
        ids = run("sample", "s", "--exclude-without-text", "--json").json["ids"]
        assert len(self.get_readable_ids(frame, ids)) == 300
        add_labels(study, truth, ids)
        assert "exclude 200 responses" in " ".join(run("audit", "s").out.split())
        study.export("s.zip", bundle=True)
        options = {"judge": "bot:severity", "humans": "ana:severity", "levels": LEVELS}
        for result in (
            audit_study(study),
            voirdire.audit("s.zip").to_dict()["questions"]["severity"],
            voirdire.audit(study.to_frame(), **options).to_dict(),
            audit_frame(frame, truth, sample_frame(frame, exclude_without_text=True)),
        ):
            self.assert_claims_rows_with_text(result, frame, truth)
        assert not study.next_step().startswith("voirdire sample")
        assert study.plan(n=100)

    def test_exclusion_after_draw_keeps_labels(self, run, benchmark):
        frame, truth = benchmark
        study = create_study("s", frame)
        offer = "voirdire sample s -n 0 --exclude-without-text"
        assert offer in " ".join(run("sample", "s").out.split())
        ids = self.get_readable_ids(frame, study.to_frame().dropna(subset="sample_weight")["id"])
        add_labels(study, truth, ids)
        assert "Excluded from the claim: 200" in run(*offer.split()[1:]).out
        result = audit_study(study)
        assert result["design"]["sampled"] == result["design"]["labelled"] == len(ids)
        self.assert_claims_rows_with_text(result, frame, truth)

    def test_excluded_rows_return_with_their_text(self, tmp_path, benchmark):
        frame, _ = benchmark
        study = create_study(tmp_path / "s", frame)
        study.sample(200, exclude_without_text=True)
        assert study.sample(50).is_excluded.sum() == 200
        study.add(frame[:1600].assign(response="An answer."))
        design = study.sample(50)
        assert design.is_excluded.sum() == 100
        assert design.weights.sum() == pytest.approx(3100)

    def test_study_without_any_text_is_labelled_elsewhere(self, tmp_path, caplog, benchmark):
        frame, truth = benchmark
        study = create_study(tmp_path / "s", frame.drop(columns="response"))
        with pytest.raises(InputError, match="would exclude all"):
            study.sample(exclude_without_text=True)
        ids = study.sample().index
        assert not caplog.text
        add_labels(study, truth, ids[:250])
        unfinished = audit_study(study)
        assert (unfinished["provisional"], unfinished["design"]["skipped"]) == (True, 0)
        add_labels(study, truth, ids[250:])
        assert not audit_study(study)["provisional"]


class TestLaterResponses:
    @pytest.fixture
    def benchmark(self):
        """The judge is nearly always right on the first 1,000 rows, and poor on the rest."""
        return simulate_benchmark(4000, guess_rate=np.where(np.arange(4000) < 1000, 0.01, 0.7))

    @pytest.fixture
    def study(self, tmp_path, benchmark):
        frame, truth = benchmark
        study = create_study(tmp_path / "s", frame[:1000])
        add_labels(study, truth, study.sample(400, seed=1).index)
        return study

    def test_further_wave_covers_them(self, study, benchmark):
        frame, truth = benchmark
        study.add(frame[1000:], judge="bot")
        assert audit_study(study)["provisional"]
        design = study.sample(200, seed=2)
        add_labels(study, truth, design.index)
        result = audit_study(study)
        assert design.weights.sum() == pytest.approx(4000)
        assert (result["verdict"], result["provisional"]) == ("fail", False)
        kappa = cohen_kappa_score(truth, frame["bot"], weights="quadratic")
        sample_kappa = cohen_kappa_score(
            truth[design.index],
            frame["bot"][design.index],
            weights="quadratic",
            sample_weight=design.weights,
        )
        assert result["judges"]["bot"]["kappa_quadratic"]["value"] == pytest.approx(sample_kappa)
        assert sample_kappa == pytest.approx(kappa, abs=0.15)  # three standard errors

    def test_their_labels_are_not_dropped(self, study, benchmark):
        frame, truth = benchmark
        labels = truth[1000:].sample(300, random_state=0)
        study.add(frame[1000:].assign(ana=labels), judge="bot", humans="ana")
        with pytest.raises(InputError, match="300 of 3,000"):
            study.sample(100)
        assert study.sample(0, assume_random=True).wave_sizes == (400, 300)
        accuracy = (frame["bot"] == truth).mean()
        assert_covers(get_accuracy(audit_study(study)), accuracy, tolerance=0.05)

    def test_zero_rows_cannot_cover_them(self, study, benchmark):
        study.add(benchmark[0][1000:], judge="bot")
        with pytest.raises(InputError, match="does not cover 3,000"):
            study.sample(0, exclude_without_text=True)


def test_question_type_selects_criteria():
    frame, _ = simulate_benchmark(400)
    ordinal, nominal = (
        voirdire.sample(frame, judge="bot", n=100, question_type=name).expected["widths"]
        for name in ("ordinal", "nominal")
    )
    assert "kappa_quadratic" in ordinal
    assert "kappa" in nominal
    assert "kappa_quadratic" not in nominal
    with pytest.raises(InputError, match="nominal"):
        voirdire.sample(frame, judge="bot", question_type="ranked")
