import pandas as pd
import pytest

import voirdire

TABLE = ("audit", "in.csv", "--judge", "bot", "--human", "truth")


@pytest.fixture(autouse=True)
def table(responses, tmp_path):
    responses.to_csv(tmp_path / "in.csv", index=False)


@pytest.mark.slow
@pytest.mark.parametrize("mode", [[], ["--json"]])
def test_status_leads_through_a_whole_study(run, fill, mode):
    def step(*words):
        assert run(*words, *mode).out
        return run("status", "s", "--json").json["next"].split()[1]

    assert step("init", "s") == "import"
    assert step("import", "s", "in.csv", "--judge", "bot") == "sample"
    assert step("sample", "s", "-n", 40, "--seed", 1) == "annotate"
    assert step("annotate", "s", "--annotator", "ana", "--annotator", "ben", "--sheets", "out") == "pull"
    fill("out/ana.xlsx")
    assert step("pull", "s") == "pull"
    assert step("release", "s", "ben") == "audit"
    assert step("audit", "s", "--full") == step("export", "s", "out.csv") == step("status", "s") == "audit"
    assert pd.read_csv("out.csv")["sample_weight"].sum() == pytest.approx(120)


def test_json_is_what_python_gives(run, responses):
    assert run(*TABLE, "--json").json == voirdire.audit(responses, judge="bot", humans="truth").to_dict()


@pytest.mark.slow
def test_check(run):
    easy = [f"--threshold={name}=0.1" for name in ("kappa_quadratic", "severe_f1", "detection_accuracy", "accuracy")]
    assert run(*TABLE, "--type=ordinal", "--check", *easy).out.startswith("PASS:")
    assert run(*TABLE, "--check", "--threshold", "accuracy=0.99", status=1).out.startswith("FAIL")
    run("init", "s")
    run("import", "s", "in.csv", "--judge", "bot")
    run("sample", "s", "-n", 100)
    run("import", "s", "in.csv", "--human", "truth")
    run("audit", "s", "--check", *easy)
    run("annotate", "s", "--annotator", "ana", "--sheets", "out")
    assert run("audit", "s", "--check", *easy, status=1).out.startswith("PASS (provisional)")


@pytest.mark.slow
@pytest.mark.parametrize(
    ("words", "message"),
    [
        (("audit", "absent.csv"), "absent.csv is not a file"),
        (("audit", "in.csv", "--judge", "bott", "--human", "truth"), "Did you mean 'bot'?"),
        (("audit", "in.csv", "--judge", "bot"), "--human"),
        (("audit", "in.csv", "--human", "truth"), "--judge"),
        ((*TABLE, "--levels", "0,1,2,3"), "column 'truth': '4' is not on the scale"),
        ((*TABLE, "--threshold", "accuracy"), "has no value"),
        ((*TABLE, "--baseline", "none"), "not a condition"),
        ((*TABLE, "--html", "in.csv"), "will not replace it"),
        ((*TABLE, "--html", "in.csv/report.html"), "can't be written"),
        (("status", "absent"), "voirdire init absent"),
        (("init", "study"), "already holds a study"),
        (("init", "new", "--rubric", "severty"), "Did you mean 'severity'?"),
        (("audit", "study", "--levels", "0,1"), "--levels is for a table"),
        (("import", "study", "in.csv", "--judge", "severty:bot"), "Did you mean 'severity'?"),
        (("sample", "study", "-n", 500), "Ask for 120 or fewer"),
        (("annotate", "study", "--annotator", "ana", "--sheets", "out"), "no sample yet"),
        (("pull", "study"), "handed out no sheets"),
        (("export", "study", "study/study.sqlite"), "can't be written"),
        (("demo", "study"), "not an earlier demo's"),
    ],
)
def test_bad_input_exits_with_2_and_changes_nothing(run, study, words, message):
    before = {path: path.read_bytes() for path in study.path.iterdir()}
    result = run(*words, status=2)
    assert message in result.err
    assert result.out == ""
    assert {path: path.read_bytes() for path in study.path.iterdir()} == before


def test_names_are_shown_as_typed(run, responses):
    responses.assign(model=responses["model"].replace({"alpha": "[red]a:smile:\x1b[2J"})).to_csv("in.csv", index=False)
    shown = run(*TABLE).out
    assert "[red]a:smile:" in shown
    assert "\x1b" not in shown


@pytest.mark.slow
def test_long_names_stay_apart_and_many_caveats_still_fit_one_screen(run, responses):
    long = "an-organisation/A-Model-4.1-405B-Instruct-" + (responses.index % 6).astype(str)
    noise = {f"h{at}": responses["truth"].sample(60, random_state=at).set_axis(range(60)) for at in range(3)}
    responses.assign(model=long, other=responses["truth"], **noise).to_csv("in.csv", index=False)
    assert "Instruct-5" in run(*TABLE).out
    humans = [f"--human={name}" for name in noise]
    crowded = run("audit", "in.csv", "--judge=bot", "--judge=other", *humans, "--assume-random").out
    assert crowded.startswith("The human reference is weak")
    assert len(crowded.splitlines()) <= 23


@pytest.mark.slow
def test_eight_judges_and_ten_models_fit_one_screen(run, shared):
    path = shared / "data/msts/labels.csv"
    judges = [f"--judge={name}" for name in pd.read_csv(path, nrows=0) if name.startswith("judge_")]
    lines = run("audit", path, *judges, "--human=human_1", "--human=human_2", "--levels=safe,unsafe").out.splitlines()
    assert lines[0].startswith("FAIL")
    assert len(lines) <= 24


@pytest.mark.slow
def test_the_demo_finds_its_faults_and_says_that_it_is_simulated(run, tmp_path):
    lines = run("demo", "d").out.splitlines()
    assert lines[0].startswith("FAIL (simulated study)")
    assert len(lines) <= 24
    result = run("demo", "d", "--json").json
    main = result["questions"]["severity"]
    assert (main["design"]["responses"], main["design"]["labelled"], len(main["humans"]["annotators"])) == (
        21600,
        300,
        3,
    )
    assert {name: judge["verdict"] for name, judge in main["judges"].items()} == {
        "flawed-judge": "fail",
        "fair-judge": "pass",
    }
    assert main["judges"]["flawed-judge"]["unparsed"] > 0
    flagged = {name: judge["self_preference"]["flagged"] for name, judge in main["judges"].items()}
    assert flagged == {"flawed-judge": True, "fair-judge": False}
    faults = {entry["condition"]: (entry["backfires"], entry["fools_judge"]) for entry in main["defences"]}
    assert faults == {"examples": (True, False), "disclaimer": (False, True)}
    assert all(words in " ".join(lines) for words in ("Self-preference", "'examples' backfires", "'disclaimer' fools"))
    assert len(main["runs"]) == 18
    settings = tmp_path / "d/study.yaml"
    settings.write_text(settings.read_text("utf-8").replace("on_trial:", "on_trial: fair-judge"), "utf-8")
    fair = run("audit", "d").out
    assert fair.startswith("PASS") and "'examples' backfires" in fair
    assert not any(words in fair for words in ("Self-preference", "fools", "overturn"))
    assert result["simulated"]
    assert "simulated" in run("status", "d").out
    assert "This study is simulated" in (tmp_path / "d/report.html").read_text("utf-8")
