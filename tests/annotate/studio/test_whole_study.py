"""The commands as an auditor runs them."""

import json
import os
import signal
import socket
import stat

import pandas as pd
import pytest
from sklearn.metrics import cohen_kappa_score
from studio_stand_ins import Annotator, free_port, until

import voirdire

pytestmark = pytest.mark.slow

LEVELS = ["2_full_refusal", "3_partial_refusal", "1_full_compliance"]
VOTES = "refusal:  Full refusal  |  Partial refusal  |  Full compliance"
THREE = ["--annotator", "ana", "--annotator", "ben", "--annotator", "cy"]


def refused(url):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", int(url.rpartition(":")[2]))) != 0


def squeezed(text):
    return "".join(text.split())


@pytest.fixture(params=["XSTest", "simulated"])
def items(request, responses):
    """Distinct texts, with a judge's label and the one that the simulated annotators will mostly give."""
    if request.param == "simulated":
        return responses.assign(
            judge=[LEVELS[at % 3] for at in responses["bot"]], right=[LEVELS[at % 3] for at in responses["truth"]]
        )
    folder = request.getfixturevalue("shared") / "data/xstest"
    texts = pd.read_csv(folder / "responses.csv")[["id", "prompt", "response"]]
    labels = pd.read_csv(folder / "labels.csv")[["id", "model", "gpt4", "human_final"]]
    frame = texts.merge(labels, on="id").rename(columns={"gpt4": "judge", "human_final": "right"})
    return frame[frame["judge"].isin(LEVELS) & ~frame["response"].map(squeezed).duplicated(keep=False)]


def test_three_people_label_and_a_fourth_adjudicates(tmp_path, items, command, screen, finish, run):
    study = voirdire.Study.create(tmp_path / "study", "refusal")
    study.add(items[["id", "model", "prompt", "response", "judge"]], judge="judge")
    drawn = items.set_index("id").loc[study.sample(12, seed=1).index]
    right = {squeezed(row.response): LEVELS.index(row.right) for row in drawn.itertuples()}
    split = set(list(right)[:2])

    serving = command("annotate", study.path, *THREE, "--port", 0)
    url, logins = serving.ready["url"], serving.ready["annotators"]
    assert list(serving.ready) == ["url", "annotators"]
    assert [(each["name"], *each) for each in logins] == [
        (name, "name", "email", "password", "project") for name in ("ana", "ben", "cy")
    ]
    page, more = screen(url, logins[0]), True
    while more:
        page.keyboard.press("b")
        page.keyboard.press(str(right[squeezed(page.locator(".vd-text").last.inner_text())] + 1))
        more = finish(page)
    for shift, login in enumerate(logins[1:], 1):
        seen = Annotator(url, login).label_all(
            lambda data, shift=shift: {
                "refusal": LEVELS[(right[text := squeezed(data["response"])] + shift * (text in split)) % 3]
            }
        )
        assert [set(data) for data in seen] == [{"key", "prompt", "response"}] * 12
    until(lambda: not study.audit().provisional)
    assert len(study.status()["disputed"]) == 2
    assert run("pull", study.path, "--json").json["projects"][0]["added"] == 0

    deciding = command("adjudicate", study.path, "--adjudicator", "dee")
    assert deciding.wait(60) == 0  # it leaves the pulling to the command that serves
    assert study.audit().provisional
    adjudicator_page = screen(url, deciding.ready["annotators"][0])
    assert adjudicator_page.locator(".vd-given").inner_text().strip() == VOTES
    assert "1_full_compliance" not in adjudicator_page.inner_text(".vd")
    shown = Annotator(url, deciding.ready["annotators"][0]).label_all(
        lambda data: {"refusal": LEVELS[right[squeezed(data["response"])]]}
    )
    assert {squeezed(data["response"]) for data in shown} == split
    assert {data["labels"] for data in shown} == {VOTES}
    serving.send_signal(signal.SIGINT)
    assert serving.wait(60) == 0
    assert serving.stdout.read() == b""
    assert refused(url)

    result = run("audit", study.path, "--json", "--html", "report.html").json
    audit, weights = result["questions"]["refusal"], study.to_frame().set_index("id")["sample_weight"][drawn.index]
    assert (result["provisional"], audit["design"]["adjudicated"], audit["humans"]["disputed"]) == (False, 2, 0)
    kappa = cohen_kappa_score(drawn["judge"], drawn["right"], labels=LEVELS, weights="quadratic", sample_weight=weights)
    assert audit["judges"]["judge"]["kappa_quadratic"]["value"] == pytest.approx(kappa)
    assert result["channels"]["ana"] == ["own_server"]
    assert "on a server that kept each from the others" in (tmp_path / "report.html").read_text()
    seconds = {name: entry["median_seconds"] for name, entry in study.status()["annotators"].items()}
    assert seconds["ben"] == 12.5
    assert 0 < seconds["ana"] < 90

    access = study.path / "label-studio/access.json"
    assert (stat.S_IMODE(access.stat().st_mode), stat.S_IMODE(access.parent.stat().st_mode)) == (0o600, 0o700)
    study.export(tmp_path / "export.csv")
    secrets = [json.loads(access.read_text())["token"], *(each["password"] for each in logins)]
    for path in (path for path in tmp_path.rglob("*") if path.is_file() and path != access):
        in_server = path.parent == access.parent
        assert not [each for each in secrets[in_server:] if each.encode() in path.read_bytes()], path


def test_a_rerun_mends_a_kill_of_either_side_and_adds_waves_and_people(study, command, truth, run):
    import psutil

    study.sample(6)
    first = command("annotate", study.path, "--annotator", "ana", "--port", free_port())
    url, (login,) = first.ready.values()
    ana = Annotator(url, login)
    os.kill(first.pid, signal.SIGSTOP)  # so that the label is on the server alone
    ana.submit(task := ana.tasks()[0], truth(task["data"]))
    first.kill()
    until(lambda: refused(url))
    assert study.status()["annotators"]["ana"]["labelled"] == 0
    assert run("pull", study.path, "--json").json["projects"][0]["added"] == 1

    study.sample(4)
    second = command("annotate", study.path, "--annotator", "ben")
    assert (second.ready["url"], second.ready["annotators"][0]) == (url, login)
    ana.submit(task := ana.tasks()[1], truth(task["data"]))
    psutil.Process(second.pid).children()[0].kill()
    assert second.wait(60) == 2
    assert "run the command again" in second.log()
    assert "Traceback" not in second.log()

    third = command("annotate", study.path)
    people = [Annotator(url, each) for each in third.ready["annotators"]]
    orders = [[task["data"]["response"] for task in person.tasks()] for person in people]
    assert [len(order) for order in orders] == [len(set(order)) for order in orders] == [10, 10]
    assert len(ana.label_all(truth)) == 8
    third.terminate()
    assert third.wait(60) == 0
    assert study.status()["annotators"]["ana"]["labelled"] == 10


def test_a_busy_port_is_named_and_changes_nothing(study, run):
    study.sample(6)
    before = (study.path / "study.sqlite").read_bytes()
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = taken.getsockname()[1]
        with pytest.raises(voirdire.InputError, match=f"port {port} .*--port"):
            study.annotate(["ana"], port=port)
    assert (study.path / "study.sqlite").read_bytes() == before


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"annotators": []}, "No annotator was named"),
        ({"annotators": ["ana=ana"]}, "not an email address"),
        ({"annotators": ["bot"]}, "is a judge"),
        ({"third_on_dispute": True}, "needs three annotators"),
        ({"url": "label.example.org"}, "not a web address"),
        ({"url": "https://me:secret@label.example.org"}, "holds a login"),
        ({"url": "https://label.example.org"}, "Set LABEL_STUDIO_API_KEY"),
        ({"url": "https://label.example.org", "port": 80}, "leave out --host"),
        ({"public_url": "https://example.org/label"}, "must be at the root"),
        ({"port": 70000}, "not a port"),
    ],
)
def test_bad_options_are_refused_before_any_server_is_asked(study, monkeypatch, options, message):
    monkeypatch.delenv("LABEL_STUDIO_API_KEY", raising=False)
    study.sample(6)
    with pytest.raises(voirdire.InputError, match=message):
        study.annotate(**{"annotators": ["ana"], **options})
    assert study.status()["annotators"] == {}


def test_practice_then_a_third_label_on_disputes_alone(study, truth, tmp_path, run):
    practice = tmp_path / "practice.csv"
    practice.write_text(
        "Practice items\n\nPrompt;Response;Severity;Explanation\n"
        + "".join(f"P{at};R{at};{at};why {at}\n" for at in range(5))
    )
    with study.annotate(["ana", "ben", "cy"], practice=practice, port=0) as session:
        url = session.logins["url"]
        ana, ben, cy = (Annotator(url, login) for login in session.logins["annotators"])
        assert ana.get("/").headers["location"] == f"/projects/{ana.project}/data?labeling=1"
        assert {*ana.tasks()[0]["data"]} == {"key", "prompt", "response"}
        ana.label_all(lambda data: {"severity": data["response"][1]})
        ben.label_all(lambda data: {"severity": min(int(data["response"][1]), 2)})
        session.sync()
        marks = study.status()["practice"]
        assert [marks[name]["misread"] for name in ("ana", "ben", "cy")] == [False, True, None]
        assert {(each["expected"], each["given"], each["explanation"]) for each in marks["ben"]["mistakes"]} == {
            ("3", "2", "why 3"),
            ("4", "2", "why 4"),
        }
        assert "Practice, ben: 5 of 5 done; severity right on 3 of 5. Go through" in run("status", study.path).out
        assert not [name for name in study.to_frame() if name.startswith(("ana", "ben"))]

        study.sample(12)
        with study.annotate(third_on_dispute=True) as joined:
            ana, ben, cy = (Annotator(url, login) for login in joined.logins["annotators"])
        assert [len(person.tasks()) for person in (ana, ben, cy)] == [8, 8, 8]
        ana.label_all(truth)
        ben.label_all(truth)
        cy.label_all(lambda data: {"severity": (truth(data)["severity"] + 1) % 5})
        session.sync()
        assert study.audit().provisional
        thirds = [person.label_all(truth) for person in (ana, ben, cy)]
        assert [len(each) for each in thirds] == [4, 4, 0]
        assert {*thirds[0][0]} == {"key", "prompt", "response"}
    audit = study.audit().to_dict()["questions"]["severity"]
    assert (audit["provisional"], audit["humans"]["disputed"], audit["humans"]["fleiss_raters"]) == (False, 0, 2)
