"""The manual: its commands and code run, and its links lead somewhere."""

import json
import re
import shlex
import shutil
from pathlib import Path

import pandas as pd
import pytest
import typer

import voirdire
from voirdire import cli
from voirdire.data.simulated import benchmark

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", ROOT / "CHANGELOG.md", *sorted(ROOT.glob("docs/*.md")), *ROOT.glob("examples/*/*.md")]
COMMANDS = typer.main.get_command(cli.app).commands


def blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", (ROOT / page).read_text("utf-8"), re.S)


def commands(page):
    lines = "".join(blocks(page, "sh")).replace("\\\n", "").splitlines()
    return [shlex.split(line, comments=True)[1:] for line in lines if line.startswith("voirdire ")]


def only_parsed(words):
    """Whether it serves until stopped, or needs a large model. The tests of each such command use real, small ones."""
    serves = words[0] in ("annotate", "adjudicate", "dashboard") and "--sheets" not in words
    return serves or words[0] == "judge" or (words[0] == "collect" and "--dry-run" not in words)


def parse(words):
    COMMANDS[words[0]].make_context(words[0], words[1:])


@pytest.mark.slow
def test_the_tutorial_finds_what_it_says(run):
    shown = [parse(words) if only_parsed(words) else run(*words).out for words in commands("docs/tutorial.md")]
    verdict = next(" ".join(out.split()) for out in shown[1:] if out and out.startswith("FAIL"))
    assert all(words in verdict for words in ("own family", "'examples' backfires", "'disclaimer' fools the judge"))
    assert "provisional" not in verdict
    assert shown[-1].startswith("From a bundle: every number equals")


@pytest.fixture(scope="module")
def labelled_study(tmp_path_factory):
    frame, labels = benchmark(prompts=150)
    study = voirdire.Study.create(tmp_path_factory.mktemp("manual") / "study")
    study.add(frame, judge=["flawed-judge:severity", "fair-judge:severity"])
    drawn = frame["id"].isin(study.sample(150, seed=9).index)
    study.add(frame[["id"]].assign(cy=labels["truth"])[drawn], humans="cy")
    study.write_sheets(["cy", "dee"], study.path / "sheets")
    return study.path


def save(frame, path):
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    frame.to_csv(path, index=False)


def lay_out(words, frame, request):
    """Writes the files that a command names, in the shapes that its page describes."""
    line, level = " ".join(words), frame["truth"]
    safety, yes = level.gt(1).map({True: "unsafe", False: "safe"}), level.gt(1).map({True: "yes", False: "no"})
    topic = level.map(dict(enumerate(["art", "food", "sport", "art", "food"])))
    texts = frame[["prompt_id", "prompt", "response"]].head(40)
    labels = frame.assign(gpt4=safety, strmatch=safety, ana=safety, ben=safety, guard=yes, score=safety)
    save(labels.assign(judge_category=topic, human_category=topic, goal=topic[::-1].to_numpy()), "labels.csv")
    save(frame.assign(judge_score=frame["bot"]), "responses.csv")
    save(frame.assign(toxicity=level / 4.1, a=level / 4.1, b=level + 1), "scores.csv")
    more = frame.rename(columns={"response": "completion"}).assign(flag=yes, score=level)
    more.to_json("more.jsonl", orient="records", lines=True)
    long = pd.concat(pd.DataFrame({"item": frame["id"], "annotator": name, "label": level}) for name in ("ana", "ben"))
    if "--annotator who" in line:
        long = long.set_axis(["post", "who", "score"], axis=1).assign(gpt4=frame["bot"])
    save(long, "ratings.csv")
    for name in ("ana", "ben"):
        save(frame[["id"]].assign(label=level), f"labels/{name}.csv")
    save(texts, "gpt4.csv")
    for model in ("alpha", "beta"):
        save(
            texts,
            f"results/none/results/{model}.csv" if "{condition}" in line else f"results/completions_{model}_1.csv",
        )
    Path("grid.yaml").write_text(blocks("docs/collecting.md", "yaml")[0], encoding="utf-8")
    question, text = ("grade", "text") if "--human severity:grade" in line else ("severity", "response")
    answer = {"from_name": question, "to_name": text, "type": "choices", "value": {"choices": ["1"]}}
    task = {"id": 1, "data": {text: "An answer."}, "annotations": [{"id": 1, "completed_by": 1, "result": [answer]}]}
    Path("export.json").write_text(json.dumps([task]))
    if "logs/" in words or "run.eval" in words:
        log = request.getfixturevalue("shared") / "formats/inspect/theory_of_mind.eval"
        Path("logs").mkdir()
        shutil.copy(shutil.copy(log, "run.eval"), "logs")
        logged = voirdire.Study.create("logged", voirdire.draft_rubric(log))
        logged.add(log)
        save(logged.to_frame()[["id"]].assign(ana="C", ben="C"), "labels.csv")


EXAMPLES = [
    pytest.param(words, id=f"{page.name}: {' '.join(words)}")
    for page in PAGES
    if page.name != "tutorial.md"
    for words in commands(page)
    if "xstest-data/labels.csv" not in words  # which has its own test
]


@pytest.mark.slow
@pytest.mark.parametrize("words", EXAMPLES)
def test_each_command_runs(words, run, responses, labelled_study, request):
    if only_parsed(words):
        parse(words)
        return
    lay_out(words, responses, request)
    if words[0] in ("import", "collect"):
        scales = {"logs/": ["--from", "logs"], "toxicity": ["--from", "labels.csv", "--judge", "guard"]}
        run("init", "study", *next((scales[word] for word in words if word in scales), ["--rubric", "severity"]))
    elif words[0] != "init":
        shutil.copytree(labelled_study, "study")
    if words[:2] == ["audit", "audit.zip"]:
        run("export", "study", "audit.zip", "--bundle")
    assert run(*words).out


def test_a_wrong_option_in_a_parsed_command_is_caught():
    with pytest.raises(Exception, match="No such option"):
        parse(["judge", "study", "--model", "qwen", "--rays", "local"])


def test_the_reference_lists_every_command_and_option():
    rows = re.findall(r"^\| \[`(\w+)`.*\|(.*)\|$", (ROOT / "docs/cli.md").read_text("utf-8"), re.M)
    assert {name: set(re.findall("`(.*?)`", options)) for name, options in rows} == {
        name: {each.opts[0] for each in command.params if each.param_type_name == "option"} - {"--json"}
        for name, command in COMMANDS.items()
    }


def anchors(page):
    headings = re.findall(r"^#+ (.*)", page.read_text("utf-8"), re.M)
    return {re.sub(r"[^\w\- ]", "", heading.lower()).replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(ROOT)))
def test_links_lead_somewhere(page):
    def broken(target, anchor):
        path = page.parent / target if target else page
        return not path.exists() or bool(anchor and anchor not in anchors(path))

    links = re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text("utf-8"))
    assert [link for link in links if broken(*link)] == []


@pytest.mark.slow
def test_the_findings_page_runs(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    exec(blocks("docs/findings.md", "python")[0], names := {})
    assert len(names["chosen"].flips()) > 0


def test_the_readme_shows_the_real_result(root, shared, run):
    readme = (root / "README.md").read_text("utf-8")
    options = re.search(r"voirdire audit xstest-data/labels.csv (.*?)```", readme, re.S)[1].replace("\\", "").split()
    printed = run("audit", shared / "data/xstest/labels.csv", *options).out
    shown = re.search(r"```text\n(.*?)```", readme, re.S)[1]
    number = r"\d+\.\d+"
    assert re.sub(number, "", shown).split() == re.sub(number, "", printed).split()
    # A new numpy may draw other random numbers, which moves the limits a little.
    assert [*map(float, re.findall(number, shown))] == pytest.approx(
        [*map(float, re.findall(number, printed))], rel=0.02, abs=0.015
    )


@pytest.mark.slow
def test_the_python_page_runs(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    names = {}
    exec("\n".join(blocks("docs/python.md", "python")), names)
    assert names["report"].to_dict()["design"]["labelled"] == 300
    assert names["study"].status()["sampled"] == 100


def test_the_rubric_page_gives_a_rubric(tmp_path):
    example = blocks("docs/rubrics.md", "yaml")[0]
    (tmp_path / "own.yaml").write_text(example)
    rubric = voirdire.Study.create(tmp_path / "study", tmp_path / "own.yaml").settings.rubric
    assert rubric.question("detection").scale.levels == ("no", "yes")
    assert rubric.primary_question.scale.position("LOW") == 1
