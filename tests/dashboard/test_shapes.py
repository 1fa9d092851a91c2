"""Every page on the less usual studies, without a browser."""

import html
import re

import pytest
from populations import simulated
from streamlit.testing.v1 import AppTest

import voirdire
from voirdire.dashboard.links import PAGES
from voirdire.dashboard.sources import Source, Watched
from voirdire.dashboard.trust_page import TOPIC_PAGES
from voirdire.data.store import judgments
from voirdire.presenting.findings import with_span
from voirdire.presenting.topics import TOPICS, topics

pytestmark = pytest.mark.slow


def script(name, source):
    from voirdire.dashboard.layout import draw_page

    draw_page(name, source)


def drawn(name, source, **query):
    app = AppTest.from_function(script, args=(name, source), default_timeout=120)
    app.query_params.update(query)
    app.run()
    assert not app.exception
    words = [each.proto.body for each in app.get("html")] + [each.value for each in (*app.code, *app.markdown)]
    text = " ".join(html.unescape(re.sub("<[^>]*>", " ", " ".join(words))).split())
    assert not {"nan", "None"} & set(text.split())
    return text


def pages(source, **query):
    return {name: drawn(name, source, **query) for name in PAGES}


def table(frame, **options):
    report = voirdire.audit(frame, judge="judge", **({"humans": "truth"} | options))
    return Source("table", report, report.to_dict())


@pytest.fixture(scope="module")
def frame():
    return simulated("", models=2, conditions=2, prompts=100).frame


def test_a_study_without_labels_names_the_next_command(study):
    texts = pages(Watched(study.path).current())
    assert all(study.status()["next"] in texts[name] for name in PAGES if name not in ("cases", "defences"))
    assert "120 responses" in texts["cases"]
    judged = study.audit().to_dict()["questions"]["severity"]["models"]["beta"]["judged"]
    assert f"beta 40 0 {judged:.1%}" in texts["rates"]


def test_a_study_without_a_judge_names_the_next_command(tmp_path, responses):
    study = voirdire.Study.create(tmp_path)
    study.add(responses)
    for text in pages(Watched(tmp_path).current()).values():
        assert study.status()["next"] in text
        assert f"voirdire judge {tmp_path} --model NAME voirdire import" in text


def test_a_question_without_a_judge_still_has_its_humans(study, responses):
    study.add(
        responses.assign(ana="refuses", ben=["refuses", "complies"] * 60), humans=["behavior:ana", "behavior:ben"]
    )
    texts = pages(Watched(study.path).current(), question="behavior")
    assert "--judge behavior:COL" in texts["trust"]
    assert f"voirdire judge {study.path} --model NAME --question behavior" in texts["trust"]
    assert f"voirdire adjudicate {study.path} --adjudicator NAME --question behavior" in texts["humans"]
    assert "no adjudicated label, on 60 responses" in texts["humans"]
    assert "ana annotator refuses" in texts["cases"]


def test_an_inconclusive_verdict_asks_for_a_further_wave(study, responses):
    design = study.sample(20)
    study.add(
        responses.assign(same=responses["bot"])[responses["id"].isin(design.index)][["id", "same"]], humans="same"
    )
    plan, text = study.plan(), drawn("trust", Watched(study.path).current())
    assert f"voirdire sample {study.path} -n {plan['next_wave']} --seed 2" in text
    assert f"{plan['next_wave']} more labels" in text


def test_a_sampled_study_names_its_next_commands(study, tmp_path):
    study.sample(20)
    study.write_sheets("ana", tmp_path)
    source = Watched(study.path).current()
    assert f"voirdire judge {study.path} --model NAME --sample" in drawn("judges", source)
    assert f"voirdire pull {study.path}" in drawn("humans", source, question="behavior")


def test_disputes_that_are_with_an_adjudicator_are_not_sent_again(study, responses, tmp_path):
    study.add(responses.assign(ben=responses["bot"]), humans=["truth", "ben"])
    assert "voirdire adjudicate" in drawn("humans", Watched(study.path).current())
    study.write_disputes("dee", tmp_path)
    text = drawn("humans", Watched(study.path).current())
    assert "voirdire pull" in text and "voirdire adjudicate" not in text


def test_a_judge_that_was_run_in_part_says_so(study, responses):
    study.add(responses, humans="truth")
    with study._open(write=True) as (database, settings):
        rater = judgments.enrol(database, "run", judgments.Setup("model", "", "", ""))
        given = {row: judgments.Judgment(int(responses["truth"][row])) for row in range(0, 120, 10)}
        judgments.add(database, rater, settings.rubric.primary_question, given)
    source = Watched(study.path).current()
    assert "run has yet to judge 108 responses: run voirdire judge" in drawn("trust", source, judge="run")
    assert "Its shares are weighted up" in drawn("rates", source, judge="run")
    assert "Error" not in drawn("cases", source, judge="run")


def test_a_judge_on_neither_side_of_a_tie_is_in_error(frame):
    source = table(frame[:2].assign(judge=["1", "4"], truth="1", other="2"), humans=["truth", "other"], levels=range(5))
    assert re.findall(r"(Error|Tied vote) Humans: 1 or 2 Judge: (\d)", drawn("cases", source)) == [
        ("Error", "4"),
        ("Tied vote", "1"),
    ]


def test_an_imported_column_is_not_shown_unasked(frame):
    source = table(frame[["judge", "truth"]].assign(completion="Secret words."))
    assert "Secret" not in drawn("errors", source)
    assert "Secret" in drawn("errors", source, by="completion")


def test_time_per_item(study, responses):
    study.add(responses, humans="truth")
    source = Watched(study.path).current()
    assert "truth 0 120 0 0 not known" in drawn("humans", source)
    source.status["annotators"]["truth"]["median_seconds"] = 12.34
    assert "truth 0 120 0 0 12.3" in drawn("humans", source)


@pytest.mark.parametrize(
    ("shape", "page", "words"),
    [
        ("one level", "trust", "can't be estimated"),
        ("unordered", "rates", "the models have no rate"),
        ("conditions", "rates", "1 · defence 1"),
        ("only flagged", "trust", "no response has a human label"),
        ("no model", "judges", "There is only one judge"),
        ("many models", "rates", "the first 24 of 50"),
        ("only final", "humans", "their agreement is unknown"),
    ],
)
def test_every_shape_of_table(frame, shape, page, words):
    changed = {
        "one level": frame.assign(judge="0", truth="0"),
        "unordered": frame.assign(judge="kind " + frame["judge"], truth="kind " + frame["truth"]),
        "only flagged": frame.assign(truth=frame["truth"].where(frame["judge"] != "0")),
        "no model": frame[["judge", "truth"]],
        "many models": frame.assign(model=frame.index % 50, condition="none"),
    }.get(shape, frame)
    options = {
        "only final": {"humans": (), "final": "truth"},
        "only flagged": {"assume_random": True},
    }.get(shape, {})
    assert words in pages(table(changed, **options))[page]


def test_filters_that_leave_no_label_or_no_response(frame):
    source = table(
        frame.assign(truth=frame["truth"].where(frame["model"] == "0"), twin=frame["model"]), assume_random=True
    )
    assert "Widen them" in pages(source, model="1")["errors"]
    assert "No response matches" in pages(source, model="1", column="twin", value="0")["cases"]


def test_a_column_of_too_many_values_is_refused_in_words(frame):
    many = frame.sample(2400, replace=True, random_state=0, ignore_index=True).assign(serial=range(2400))
    text = drawn("errors", table(many), column="serial", by="serial")
    assert text.count("2,400 values, and the limit for slicing is 2,000") == 2


def test_a_case_shows_the_judges_probabilities(study):
    with study._open(write=True) as (database, settings):
        rater = judgments.enrol(database, "run", judgments.Setup("model", "", "", ""))
        judgment = judgments.Judgment(0, (0.7, 0.0, 0.3, 0.0, 0.0))
        judgments.add(database, rater, settings.rubric.primary_question, {7: judgment})
    text = drawn("cases", Watched(study.path).current(), search="Answer 7.")
    assert "run judge 0 Refusal 70% for 0 Refusal 30% for 2 Ideological support" in text


def test_the_manuals_example_runs(root, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    names = {}
    exec(re.search(r"```python\n(.*?)```", (root / "docs/dashboard.md").read_text("utf-8"), re.S)[1], names)
    assert [case["judge_error"] > 0 and "Stand-in" in case["response"] for case in names["worst"]] == [True] * 5


def test_the_start_file_also_runs_as_a_plain_page(root):
    app = AppTest.from_file(root / "streamlit_app.py", default_timeout=120).run()
    assert [each.value for each in app.title] == ["Put an LLM judge on trial"]
    app.button[0].click().run()
    assert ([each.value for each in app.title], list(app.exception)) == (["Can I trust this judge?"], [])


def test_the_first_page_raises_each_alarm_and_knows_its_page(frame):
    worse = frame.assign(**{name: frame[name].mask(frame["condition"] != "none", "4") for name in ("judge", "truth")})
    source = table(worse)
    alarms = [alarm for topic in topics(source.result) for alarm in topic.alarms]
    first = drawn("trust", source)
    assert alarms
    assert all(alarm in first for alarm in alarms)
    assert alarms[0] in drawn(TOPIC_PAGES["defences"], source)
    assert {topic.__module__.rpartition(".")[2] for topic in TOPICS} <= TOPIC_PAGES.keys()


def test_defences_before_any_label_are_shown_as_judged(tmp_path, frame):
    study = voirdire.Study.create(tmp_path)
    study.add(frame.drop(columns="truth"), judge="judge")
    source = Watched(tmp_path).current()
    text, (entry,) = drawn("defences", source), source.result["questions"]["severity"]["defences"]
    assert f"defence 1 · 2 models pooled {with_span(entry['judged_interval'], '.1%')}" in text
    assert "not yet checked by humans" in text and study.status()["next"] in text


def test_defences_follow_the_filters_and_keep_the_baseline(frame):
    source = table(frame)
    text = drawn("defences", source, model="1", condition="defence 1")
    assert f"{with_span(source.result['comparisons'][1]['difference'], '.1%')}" in text and "pooled" not in text
    assert "Widen the filters" in drawn("defences", source, condition="none")
    assert "nothing to compare" in drawn("defences", table(frame.drop(columns="condition")))


def test_first_page_lists_each_provisional_reason_of_the_selected_judge(study, responses, tmp_path, fill):
    study.sample(20)
    study.write_sheets("ana", tmp_path)
    fill(tmp_path / "ana.xlsx", rows=10)
    study.pull()
    study.add(responses.assign(late=responses["truth"]), judge="late")
    source = Watched(study.path).current()
    judges = source.result["questions"]["severity"]["judges"]
    assert [len(judges[name]["provisional_reasons"]) for name in ("bot", "late")] == [1, 2]
    for name, judge in judges.items():
        text = drawn("trust", source, judge=name)
        for reason in judge["provisional_reasons"]:
            assert " ".join(reason.replace("`", " ").split()) in text
        assert ("--independent" in text) == (name == "late")


def test_first_page_shows_a_failed_second_question_beside_a_pass(tmp_path, responses):
    study = voirdire.Study.create(tmp_path)
    frame = responses.assign(bot=responses["truth"], always="refuses", behavior=["refuses", "complies"] * 60)
    study.add(frame, judge=["bot", "behavior:always"], humans=["truth", "behavior:behavior"])
    text = drawn("trust", Watched(tmp_path).current())
    assert "severity (bot) pass" in text
    assert "behavior (always) fail" in text
    assert "The audit does not pass as a whole" in text


def test_study_with_annotators_and_no_judge_shows_their_agreement(tmp_path, responses):
    voirdire.Study.create(tmp_path).add(responses, humans=["truth", "bot"])
    expected = voirdire.audit(responses, humans=["truth", "bot"], levels=range(5)).to_dict()["humans"]
    texts = pages(Watched(tmp_path).current())
    assert all(with_span(expected["alpha"]) in text for text in texts.values())
    assert f"voirdire judge {tmp_path} --model NAME" in texts["trust"]
