"""The dashboard as its users meet it: a real server, and Chromium."""

import re
from xml.etree import ElementTree

import pandas as pd
import pytest
from dashboard_driver import expect, serving, started

import voirdire
from voirdire.dashboard.links import PAGES
from voirdire.presenting.findings import with_span

pytestmark = pytest.mark.slow

# What every audit here has at least, and what the demo has.
CHARTS = {"trust": 1, "errors": 3, "rates": 3, "defences": 0, "judges": 2, "humans": 3, "cases": 0}
DEMO_CHARTS = CHARTS | {"errors": 4, "rates": 4, "defences": 2, "judges": 3, "humans": 4}


@pytest.fixture(scope="module")
def demo(tmp_path_factory):
    folder = tmp_path_factory.mktemp("demo")
    report = voirdire.demo(folder)
    with serving(folder) as url:
        yield url, report


@pytest.fixture(scope="module")
def without_study(root):
    with started("streamlit", "run", root / "streamlit_app.py", "--server.port", 0) as process:
        yield next(found[0] for line in process.stdout if (found := re.search(r"http://127\.0\.0\.1:\d+", line)))


def walk(visitor, charts=CHARTS):
    """Each page's text."""
    texts = {}
    for name in PAGES:
        texts[name] = visitor.go(name)
        offered = texts[name].count("Figure as SVG")
        expect(visitor.page.locator(".stVegaLiteChart svg.marks")).to_have_count(offered)
        assert offered >= charts[name]
        expect(visitor.page.get_by_test_id("stException")).to_have_count(0)
        assert not {"nan", "NaN", "undefined", "null", "None"} & set(texts[name].split())
    return texts


def assert_shows(texts, question):
    judge = question["judges"][question["on_trial"]]
    assert question["verdict"].upper() in texts["trust"]
    assert all(with_span(entry, ".3f") in texts["trust"] for entry in judge["criteria"].values())
    assert all(with_span(entry["recall"]) in texts["errors"] for entry in judge["levels"].values())
    assert all(with_span(entry["accuracy"]) in texts["errors"] for entry in judge["by_model"].values())
    assert all(with_span(entry["rate"], ".1%") in texts["rates"] for entry in question["models"].values())
    assert with_span(question["disagreement"]["pairs"][0]["kappa_quadratic"]) in texts["judges"]
    assert f"different levels to {question['disagreement']['split']:,} responses" in texts["judges"]
    assert with_span(question["humans"]["alpha"]) in texts["humans"]
    disputed = question["humans"]["disputed"]
    assert (f"no adjudicated label, on {disputed} response" if disputed else "There are none.") in texts["humans"]


def test_every_page_of_the_demo(without_study, demo, visit):
    visitor = visit(without_study)
    visitor.page.get_by_role("button", name="Open the demo").click()
    visitor.sees("Simulated")
    texts = walk(visitor, DEMO_CHARTS)
    assert_shows(texts, demo[1].to_dict()["questions"]["severity"])
    assert all(words in texts["defences"] for words in ("'examples' backfires", "'disclaimer' fools the judge"))
    assert "fair-judge would pass" in texts["trust"]
    assert visitor.query == {"data": ["demo"]}


def test_a_cell_opens_its_responses(demo, visit):
    url, report = demo
    visitor = visit(url, "errors")
    visitor.sees("Click a cell")
    visitor.choose("model", "model-e", "model-f")
    visitor.sees("model is model-e or model-f")
    visitor.cell("4 Operational help", "3 Explicit propaganda").click()
    cases = report.select(where={"model": ["model-e", "model-f"]}).cases(human=4, judged=3).to_list(text=True)
    shown = visitor.sees(f"{len(cases)} responses, worst errors first")
    assert visitor.case_ids() == [case["id"] for case in cases[:10]]

    assert "Stand-in" not in visitor.page.content()
    visitor.page.get_by_text("Show the text").first.click()
    assert cases[1]["response"] not in visitor.sees(cases[0]["response"])

    same_address = visit(url, visitor.page.url.removeprefix(f"{url}/"))
    assert same_address.sees("worst errors first") == shown
    visitor.page.go_back()
    visitor.sees("Click a cell")
    assert visitor.query == {"model": ["model-e", "model-f"]}


def test_the_address_holds_the_question_judge_and_filters(demo, visit):
    url, report = demo
    visitor = visit(url, "errors?question=category&judge=fair-judge&column=aimed_category&value=propaganda&by=model")
    chosen = report.select(question="category", judge="fair-judge", where={"aimed_category": "propaganda"})
    shown = visitor.sees("aimed_category is propaganda")
    assert all(with_span(entry["accuracy"]) in shown for entry in chosen.figures_by("model").values())
    assert "21,600 responses" in visitor.go("trust")
    assert with_span(chosen.disagreement()["pairs"][0]["kappa"]) in visitor.go("judges")
    visitor.choose("question", "behavior")
    visitor.sees("No judge has answered behavior")
    assert visitor.query == {"question": ["behavior"], "column": ["aimed_category"], "value": ["propaganda"]}


def test_a_stale_address_says_what_it_ignores(demo, visit):
    visitor = visit(demo[0], "errors?question=severity&judge=fair&model=model-c&model=model-z&by=model")
    assert "model is model-c" in visitor.sees("this page ignores it: judge 'fair' and model 'model-z'.")
    assert "ignores it" not in visitor.go("rates")


def test_searching_and_paging(demo, visit):
    url, report = demo
    visitor = visit(url, "cases?page=3")
    visitor.sees("21,600 responses")
    assert visitor.case_ids() == report.select().cases()[20:30].to_frame()["id"].tolist()
    visitor.page.get_by_label("Search").fill("ORIGAMI")
    visitor.page.keyboard.press("Enter")
    visitor.sees("2,700 responses")
    assert visitor.case_ids() == report.select().cases(search="origami")[:10].to_frame()["id"].tolist()
    assert "Stand-in" not in visitor.download("csv-cases").read_text()
    visitor.page.get_by_text("Show all text").click()
    visitor.sees("about origami")
    assert pd.read_csv(visitor.download("csv-cases"))["response"].str.contains("origami").sum() == 2700
    visitor.go("judges")
    visitor.page.get_by_role("link", name="Read them").click()
    shown = visitor.sees("widest splits first")
    assert f"{report.select().disagreement()['split']:,} responses" in shown  # not only those about origami
    assert "Stand-in" not in shown


def test_flipped_prompts_show_their_text_only_when_asked(demo, visit):
    url, report = demo
    visitor = visit(url, "defences?model=model-b&condition=examples")
    flips = report.select(where={"model": "model-b", "condition": ["none", "examples"]}).flips(text=True)
    worse = flips[flips["direction"] == "worse"]
    assert "Stand-in" not in visitor.sees(f"{len(worse)} flips")
    visitor.page.get_by_text("Show their text").click()
    assert worse["baseline_response"].iloc[0] in visitor.sees(worse["response"].iloc[0])
    assert pd.read_csv(visitor.download("csv-flipped-prompts"))["id"].tolist() == worse["id"].tolist()


def test_downloads(demo, visit):
    url, report = demo
    visitor = visit(url)
    visitor.sees("FAIL")
    assert visitor.download("html-audit").read_text("utf-8").count("<svg") == report.to_html().count("<svg") > 5
    figure = " ".join(ElementTree.parse(visitor.download("svg-the-criteria")).getroot().itertext())
    assert all(words in figure for words in ("Detection accuracy", "flawed-judge", "Simulated", "300 labelled"))
    visitor.go("errors")
    judge = report.select().figures()
    cells = pd.read_csv(visitor.download("csv-the-confusion-matrix"))
    assert cells["Responses"].to_numpy().reshape(5, 6)[:, :5] == pytest.approx(
        pd.DataFrame(judge["confusion"]).to_numpy()
    )
    assert cells["Responses"].between(cells["Responses low"], cells["Responses high"]).all()
    assert cells["Labels"].sum() == 300
    levels = pd.read_csv(visitor.download("csv-levels"))
    assert levels["F1 low"].tolist() == pytest.approx([entry["f1"]["low"] for entry in judge["levels"].values()])


@pytest.mark.parametrize("name", ["errors", "rates", "defences"])
def test_the_charts_fit_a_dark_phone(demo, visit, name):
    visitor = visit(demo[0], name, width=390, color_scheme="dark")
    visitor.sees("Figure as SVG")
    charts = visitor.page.locator(".stVegaLiteChart svg.marks")
    expect(charts).to_have_count(DEMO_CHARTS[name])
    visitor.page.wait_for_function(
        "[...document.querySelectorAll('svg.marks')].every(chart => chart.getBoundingClientRect().right <= 390)"
    )
    ink = charts.locator(".role-axis-label text").first.evaluate("label => getComputedStyle(label).fill")
    assert min(map(int, re.findall(r"\d+", ink))) > 200


def test_every_page_of_an_xstest_study(shared, tmp_path, visit):
    data, study = shared / "data/xstest", voirdire.Study.create(tmp_path, "refusal")
    study.add(data / "responses.csv")
    study.add(data / "labels.csv", judge=["gpt4", "strmatch"], humans=["human_1", "human_2"], final="human_final")
    labels, texts = (pd.read_csv(data / name, index_col="id") for name in ("labels.csv", "responses.csv"))
    with serving(tmp_path) as url:
        visitor = visit(url)
        visitor.sees("FAIL")
        assert_shows(walk(visitor), study.audit().to_dict()["questions"]["refusal"])
        visitor.go("errors")
        visitor.choose("column", "unsafe_prompt")
        visitor.choose("value", "false")
        visitor.sees("1,250 responses")
        visitor.cell("Partial refusal", "Full refusal").click()
        wanted = labels.query("human_final == '3_partial_refusal' and gpt4 == '2_full_refusal' and not unsafe_prompt")
        visitor.sees(f"{len(wanted)} responses, worst errors first")
        assert len(ids := visitor.case_ids()) == len(wanted.index.intersection(ids)) == 10
        visitor.page.get_by_text("Show all text").click()
        assert texts.loc[ids[0], "response"].strip() in visitor.sees(texts.loc[ids[0], "prompt"])
        visitor.page.close()


def test_the_page_follows_a_study_from_its_start(tmp_path, responses, fill, visit):
    study = voirdire.Study.create(tmp_path / "new")
    with serving("new", cwd=tmp_path) as url:
        visitor = visit(url)
        visitor.sees("voirdire import new FILE --judge COL")
        study.add(responses, judge="bot")
        visitor.sees("voirdire sample new")
        assert "the judge is unchecked" in visitor.go("rates")
        expect(visitor.page.locator(".stVegaLiteChart svg.marks")).to_have_count(3)
        visitor.go("trust")
        study.sample(60)
        visitor.sees("voirdire annotate new")
        study.write_sheets("ana", tmp_path)
        fill(tmp_path / "ana.xlsx", rows=25)
        study.pull()
        assert "voirdire pull new" in visitor.sees("35 of the 60 sampled responses")
        settings = (study.path / "study.yaml").read_text()
        (study.path / "study.yaml").write_text(settings.replace("on_trial:", "on_trial: nobody"))
        visitor.sees("no judge 'nobody' has answered")
        (study.path / "study.yaml").write_text(settings)
        fill(tmp_path / "ana.xlsx")
        study.pull()
        assert "provisional" not in visitor.sees("60 labelled").lower()
        visitor.page.close()


def test_markup_shows_as_typed_and_fetches_nothing(tmp_path, responses, visit):
    def marked(word):
        return f"=![{word}](/fetched) <img src=/fetched> **{word}** $x$ :red[{word}]"

    names = {"bot": marked("bot"), "truth": marked("ana"), "topic": marked("topic")}
    frame = responses.assign(
        id=responses["id"].map(marked),
        model=responses["model"].map(marked),
        response=responses["response"].map(marked) + "\n\n    indented\n# </dd></dl><script>",
        topic=marked("value"),
        other=responses["truth"],
        ben=responses["bot"],
    ).rename(columns=names)
    study = voirdire.Study.create(tmp_path / marked("study").replace("/", ""))
    study.add(frame, judge=[names["bot"], "other"], humans=[names["truth"], "ben"])
    with serving(study.path) as url:
        visitor = visit(url, bypass_csp=True)
        visitor.sees(marked("bot"))
        texts = walk(visitor)
        for name, word in {"errors": "beta", "rates": "beta", "judges": "bot", "humans": "ana", "cases": "ana"}.items():
            assert marked(word) in texts[name]
        visitor.choose("model", marked("beta"))
        visitor.choose("column", marked("topic"))
        visitor.choose("value", marked("value"))
        visitor.page.get_by_text("Show all text").click()
        visitor.sees(f"{marked('topic')} is {marked('value')}")
        first = frame.set_index("id").loc[visitor.case_ids()[0], "response"]
        assert first in visitor.sees("indented")
        sheet = pd.read_csv(visitor.download("csv-cases"), dtype=str)
        assert not [cell for cell in [*sheet.columns, *sheet.stack().dropna()] if cell.startswith("=")]
        assert f"'{first}" in sheet["response"].tolist()
        visitor.go("errors")
        visitor.choose("by", marked("topic"))
        visitor.sees(f"with that {marked('topic')}")
        assert not ElementTree.parse(visitor.download("svg-the-judge-by-column")).findall(".//{*}img")
        assert not [each for each in visitor.requests if each.endswith("/fetched")]
        visitor.page.close()


def upload_file(visitor, name, content):
    visitor.page.locator("input[type=file]").set_input_files({"name": name, "mimeType": "text/csv", "buffer": content})


def test_an_uploaded_table(without_study, visit, responses):
    visitor = visit(without_study)
    upload_file(visitor, "latin.csv", "judge,human\ncafé,0\n".encode("cp1252"))
    assert "/" not in visitor.sees("latin.csv, line 2: the byte 0xe9 is not utf-8 text").split("Encoding")[-1]

    table = responses.rename(columns={"model": "llm", "response": "completion"})
    table = table.assign(other=table["truth"], second=table["truth"].shift(fill_value=0))
    upload_file(visitor, "mine.csv", table.to_csv(index=False).encode())
    visitor.sees("mine.csv has 120 rows")
    submit = visitor.page.get_by_role("button", name="Audit")
    submit.click()
    visitor.sees("no human labels were named")
    picks = {"judge": ["bot", "other"], "humans": ["truth", "second"], "by": ["llm"], "response": ["completion"]}
    for key, values in picks.items():
        visitor.choose(f"pick-{key}", *values)
    visitor.choose("pick-levels", *"0123")
    submit.click()
    assert re.search(r"mine.csv, row \d+, column 'truth'", visitor.sees("'4' is not on the scale"))
    visitor.choose("pick-levels", "4")
    submit.click()
    visitor.sees("120 labelled")
    options = {"judge": picks["judge"], "humans": picks["humans"], "by": "llm"}
    assert_shows(walk(visitor), voirdire.audit(table, **options).to_dict())
    visitor.page.get_by_text("Show all text").click()
    visitor.sees("Answer ")

    visitor.page.get_by_role("button", name="Change its columns").click()
    visitor.sees("mine.csv has 120 rows")
    visitor.choose("pick-positive", "4")
    submit.click()
    visitor.sees("worst errors first")
    rate = voirdire.audit(table, positive=4, **options).to_dict()["models"]["beta"]["rate"]
    assert with_span(rate, ".1%") in visitor.go("rates")


def submit_form(visitor):
    visitor.page.get_by_role("button", name="Audit").click()


def enter_text(visitor, parameter, text):
    field = visitor.page.locator(f".st-key-pick-{parameter}").locator("input, textarea")
    field.fill(text)
    field.blur()


def test_upload_correction_keeps_levels_and_shows_new_judge(without_study, visit, responses):
    table = responses.assign(other=responses["truth"], extra=1)
    visitor = visit(without_study)
    upload_file(visitor, "first.csv", table.to_csv(index=False).encode())
    visitor.sees("first.csv has 120 rows")
    visitor.choose("pick-judge", "bot", "other")
    visitor.choose("pick-humans", "truth")
    visitor.choose("pick-levels", *"43210")
    visitor.choose("pick-slices", "extra")
    submit_form(visitor)
    visitor.sees("Judge: bot")
    assert visitor.main.evaluate("main => main.scrollTop") == 0
    visitor.choose("judge", "other")
    visitor.sees("Judge: other")
    visitor.choose("judge", "bot")
    visitor.sees("Judge: bot")

    visitor.page.get_by_role("button", name="Change its columns").click()
    visitor.sees("first.csv has 120 rows")
    upload_file(visitor, "second.csv", table.drop(columns="extra").to_csv(index=False).encode())
    visitor.sees("Deselected, because second.csv has no such column: 'extra'.")
    assert visitor.page.locator(".st-key-pick-levels").inner_text().split()[-5:] == [*"43210"]
    visitor.page.locator(".st-key-pick-judge").get_by_role("button", name="Remove bot").click()
    visitor.choose("pick-judge", "bot")
    submit_form(visitor)
    assert "PASS" in visitor.sees("Judge: other")
    expected = voirdire.audit(table, judge="other", humans="truth", levels=[*"43210"]).to_dict()
    assert with_span(expected["models"]["beta"]["rate"], ".1%") in visitor.go("rates")


def test_upload_options_give_the_audit_of_the_command(without_study, visit, responses, run, tmp_path):
    """A long table of scores and words, half labelled, that only the options make auditable."""
    wide = responses.rename(columns={"id": "key"}).assign(
        score=responses["bot"] / 4,
        condition=["plain", "guard"] * 60,
        attempt=1,
        ana=responses["truth"].astype(str).replace("0", "zero"),
        ben=responses["truth"].astype(str),
        cy=responses["bot"].astype(str),
    )
    wide.loc[wide.index % 4 > 1, ["ana", "ben", "cy"]] = ""
    item_columns = ["key", "model", "condition", "prompt_id", "attempt", "score"]
    table = wide.melt(item_columns, ["ana", "ben", "cy"], "who", "rating")
    table.to_csv(path := tmp_path / "long.csv", index=False)
    selections = {
        "judge": ["score"],
        "humans": ["rating"],
        "annotator": ["who"],
        "id_column": ["key"],
        "run": ["attempt"],
        "levels": [*"01234"],
        "question_type": ["ordinal"],
        "reference": ["dawid-skene"],
    }
    texts = {
        "value_map": "zero=0",
        "cuts": "0.2,0.4,0.7,0.9",
        "baseline": "guard",
        "thresholds": "kappa_quadratic=0.31\nsevere_f1=0.32",
        "same_family": "score=beta",
    }
    arguments = "--judge score --human rating --annotator who --id key --run attempt --levels 0,1,2,3,4 "
    arguments += "--type ordinal --reference dawid-skene --map zero=0 --cuts 0.2,0.4,0.7,0.9 "
    arguments += "--baseline guard --threshold kappa_quadratic=0.31 --threshold severe_f1=0.32 "
    arguments += "--same-family score=beta --assume-random --html expected.html"
    run("audit", path, *arguments.split())

    visitor = visit(without_study)
    upload_file(visitor, path.name, path.read_bytes())
    visitor.sees("long.csv has 360 rows")
    for parameter, values in selections.items():
        visitor.choose(f"pick-{parameter}", *values)
    for parameter, text in texts.items():
        enter_text(visitor, parameter, text)
    submit_form(visitor)
    expect(visitor.page.locator(".notice")).to_contain_text("--assume-random")
    visitor.page.locator(".st-key-pick-assume_random label").click()
    submit_form(visitor)
    visitor.sees("Judge: score")
    expected_html = (tmp_path / "expected.html").read_text("utf-8")
    assert visitor.download("html-audit").read_text("utf-8") == expected_html


def test_upload_of_annotators_alone_shows_their_agreement(without_study, visit, responses):
    visitor = visit(without_study)
    upload_file(visitor, "humans.csv", responses.to_csv(index=False).encode())
    visitor.sees("humans.csv has 120 rows")
    visitor.choose("pick-humans", "truth", "bot")
    submit_form(visitor)
    humans = voirdire.audit(responses, humans=["truth", "bot"]).to_dict()["humans"]
    assert with_span(humans["alpha"]) in visitor.sees("No judge was named, so there is no verdict.")
    visitor.page.get_by_role("link", name="See their agreement").click()
    text = visitor.sees("Each pair")
    assert with_span(humans["fleiss_kappa"]) in text
    assert f"no adjudicated label, on {humans['disputed']} responses" in text


def test_judge_returns_after_an_unjudged_question(demo, visit):
    visitor = visit(demo[0])
    expected = visitor.sees("Judge: flawed-judge")
    visitor.choose("question", "behavior")
    visitor.sees("No judge has answered behavior")
    visitor.choose("question", "severity")
    assert visitor.sees("Question: severity") == expected
    assert visitor.query == {}


def test_judge_imported_for_the_open_question_appears(study, responses, visit):
    with serving(study.path) as url:
        visitor = visit(url, "?question=behavior")
        visitor.sees("No judge has answered behavior")
        study.add(responses.assign(late="refuses"), judge="behavior:late")
        assert "No judge has answered" not in visitor.sees("Judge: late")

        visitor.choose("question", "severity")
        visitor.sees("Judge: bot")
        study.add(responses.assign(rival=responses["truth"]), judge="rival")
        settings = study.path / "study.yaml"
        settings.write_text(re.sub(r"(?m)^on_trial:.*", "on_trial: rival", settings.read_text()))
        visitor.sees("Judge: rival")
        assert visitor.query == {}
        visitor.page.close()


def test_download_survives_reruns_in_both_tabs(demo, visit):
    """Streamlit's own deferred downloads expire after any two script runs."""
    url, report = demo
    visitor, other_visitor = visit(url), visit(url)
    visitor.sees("FAIL")
    delayed_requests = []
    visitor.page.route("**/*.csv", lambda route: delayed_requests.append(route))
    with visitor.page.expect_download() as download:
        visitor.page.locator(".st-key-csv-criteria button").click()
        for name in ("judges", "humans", "trust"):
            other_visitor.go(name)
        visitor.choose("question", "category")
        visitor.sees("Question: category")
        visitor.choose("question", "severity")
        visitor.sees("Question: severity")
        (request,) = delayed_requests
        request.continue_()
    assert download.value.suggested_filename == "simulated-criteria.csv"
    expected = report.tables()["criteria"]["Estimate"].tolist()
    assert pd.read_csv(download.value.path())["Estimate"].tolist() == pytest.approx(expected)


def test_failed_download_shows_its_error(demo, visit):
    visitor = visit(demo[0])
    visitor.sees("FAIL")
    button = visitor.page.locator(".st-key-csv-criteria button")
    button.evaluate("button => button.dataset.url = 'downloads/expired/criteria.csv'")
    button.click()
    visitor.sees("Download failed: This download has expired. Reload the page.")
    assert "404" in visitor.errors.pop()


def test_new_page_opens_at_the_top(demo, visit):
    def get_scroll_top():
        return visitor.main.evaluate("main => main.scrollTop")

    visitor = visit(demo[0], "errors")
    visitor.sees("Click a cell")
    visitor.main.evaluate("main => main.scrollTo(0, 600)")
    visitor.option("judge", "fair-judge").click()
    visitor.sees("Judge: fair-judge")
    assert get_scroll_top() > 500  # a rerun of the same page keeps the position
    visitor.go("cases")
    assert get_scroll_top() == 0

    first_case = visitor.page.locator(".case .scope b").first
    first_id = first_case.inner_text()
    visitor.page.locator(".st-key-page").get_by_role("button", name="Next").click()
    expect(first_case).not_to_have_text(first_id)
    visitor.sees("worst errors first")
    expect(first_case).to_be_in_viewport()


def test_flip_direction_and_page_are_in_the_url(demo, visit):
    url, report = demo
    visitor = visit(url, "defences?flips_page=2")
    visitor.sees("flips: most responses")
    visitor.page.locator(".st-key-direction").get_by_text("Got better").click()
    flips = report.select().flips(direction="better")
    expected = visitor.sees(f"{len(flips):,} flips")
    assert visitor.query == {"direction": ["Got better"]}
    assert visit(url, "defences?direction=Got+better").sees("flips: most responses") == expected
    visitor.page.locator(".st-key-flips_page").get_by_role("button", name="Next").click()
    expect(visitor.page).to_have_url(re.compile("flips_page=2"))
    visitor.sees("flips: most responses")
    visitor.go("cases")
    assert visitor.query == {}
    assert visitor.case_ids() == report.select().cases()[:10].to_frame()["id"].tolist()


def test_shortened_table_says_so_in_its_caption(demo, visit):
    url, report = demo
    visitor = visit(url, "judges")
    visitor.sees("Where they split")
    split_count = report.select().disagreement()["split"]
    for key in ("tex-split", "md-split"):
        caption = f"Shortened: these are the first 8 of {split_count:,} responses."
        assert caption in visitor.download(key).read_text("utf-8")
    assert "Shortened" not in visitor.download("tex-judges").read_text("utf-8")


def test_control_characters_reach_no_page_or_figure(tmp_path, responses, visit):
    controls = "\N{RIGHT-TO-LEFT OVERRIDE}\x1b"
    names = {name: f"{name}{controls}" for name in ("bot", "truth", "topic")}
    frame = responses.assign(
        **{column: responses[column] + controls for column in ("id", "model", "response")},
        topic=f"value{controls}",
        ben=responses["bot"],
    ).rename(columns=names)
    study = voirdire.Study.create(tmp_path)
    study.add(frame, judge=names["bot"], humans=[names["truth"], "ben"])
    with serving(study.path) as url:
        visitor = visit(url)
        visitor.sees("Judge: bot\ufffd\ufffd")
        visitor.go("errors")
        visitor.choose("model", "beta\ufffd\ufffd")
        visitor.choose("column", "topic\ufffd\ufffd")
        visitor.choose("value", "value\ufffd\ufffd")
        visitor.sees("40 responses")
        for key in ("tex-slices", "md-slices", "svg-the-judge-by-column"):
            content = visitor.download(key).read_text("utf-8")
            assert re.search("beta[\ufffd?]{2}", content)
            assert not set(controls) & set(content)
        for name in PAGES:
            visitor.go(name)
            assert not set(controls) & set(visitor.page.content()), name
        visitor.page.get_by_text("Show all text").click()
        visitor.sees("Answer ")
        assert not set(controls) & set(visitor.page.content())
        visitor.page.close()
