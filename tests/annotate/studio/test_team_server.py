"""`--url`, against a second real server that has no guard."""

import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import httpx
import pandas as pd
import pytest
from studio_stand_ins import ADMIN, LEGACY_TOKEN, Annotator, free_port, result_of, team_server

import voirdire
from voirdire import InputError

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def url(tmp_path_factory):
    with team_server(tmp_path_factory.mktemp("team")) as (address, _):
        yield address


@pytest.fixture
def admin(url):
    return Annotator(url, ADMIN)


@pytest.fixture
def study(study, monkeypatch):
    monkeypatch.setenv("LABEL_STUDIO_API_KEY", LEGACY_TOKEN)
    study.sample(8)
    return study


def hand_out(study, url, *names):
    with study.annotate(names, url=url) as session:
        return [Annotator(url, login) for login in session.logins["annotators"]]


def given(study, name="ana", column="severity"):
    return study.to_frame().set_index("response")[f"{name}:{column}"].dropna().to_dict()


def test_a_personal_token_works_and_is_never_stored(study, url, admin, monkeypatch, truth, run):
    token = admin.post("/api/token/", json={}).raise_for_status().json()["token"]
    monkeypatch.setenv("LABEL_STUDIO_API_KEY", token)
    with study.annotate(["ana", "ben"], url=f"{url}/projects/?page=1") as session:
        assert session.logins["url"] == url
        ana = Annotator(url, session.logins["annotators"][0])
        ana.label_all(truth)
        assert session.sync()
        assert study.status()["annotators"]["ana"]["labelled"] == 8
    assert not [path for path in study.path.rglob("*") if path.is_file() and token.encode() in path.read_bytes()]
    run("audit", study.path, "--html", "report.html")
    assert "on a server that let each open the others" in (study.path.parent / "report.html").read_text()


def test_skips_drafts_edits_doubles_and_labels_outside_the_rubric(study, url, run):
    (ana,) = hand_out(study, url, "ana")
    tasks = ana.tasks()
    texts = [task["data"]["response"] for task in tasks]
    edited = ana.submit(tasks[0], {"severity": 1, "note": "first"})
    ana.submit(tasks[1], {"severity": 4}, was_cancelled=True)
    ana.post(f"/api/tasks/{tasks[2]['id']}/drafts", json={"result": result_of({"severity": 3})}).raise_for_status()
    ana.submit(tasks[3], {"severity": 1})
    ana.submit(tasks[3], {"severity": 2})
    strange = ana.submit(tasks[4], {"severity": 7})
    ana.submit(tasks[5], {"behavior": "refuses"})
    (pulled,) = study.pull()["projects"]
    assert given(study) == {texts[0]: "1", texts[1]: "skipped", texts[3]: "2"}
    assert pulled["skipped"] == 1
    assert len(pulled["problems"]) == 2
    assert f"task {tasks[4]['id']}: The severity '7' is not on the scale" in " ".join(
        run("pull", study.path).out.split()
    )

    for annotation, level in ((edited, 3), (strange, 0)):
        body = {"result": result_of({"severity": level}), "lead_time": 40}
        ana.patch(f"/api/annotations/{annotation['id']}", json=body).raise_for_status()
    (pulled,) = study.pull()["projects"]
    assert (pulled["added"], pulled["changed"], len(pulled["problems"])) == (1, 1, 1)
    assert given(study)[texts[0]] == "3"
    assert float(given(study, column="item:seconds")[texts[0]]) == 40
    assert given(study, column="item:labelled_at")[texts[0]][:16] >= edited["created_at"][:16]

    corrected = study.to_frame().query("response == @texts[0]")[["id"]].assign(ana=4)
    study.add(corrected, humans="ana")
    study.pull()
    assert given(study)[texts[0]] == "4"


def test_deleted_tasks_and_projects_lose_no_label_and_mislead_no_pull(study, url, admin, truth):
    (ana,) = hand_out(study, url, "ana")
    *_, unlabelled, labelled = ana.tasks()
    ana.submit(labelled, truth(labelled["data"]))
    study.pull()
    for task in (unlabelled, labelled):
        admin.delete(f"/api/tasks/{task['id']}").raise_for_status()
    foreign = {"data": {"key": "other", "prompt": "", "response": "Not ours."}, "project": ana.project}
    ana.submit(admin.post("/api/tasks/", json=foreign).raise_for_status().json(), {"severity": 4})
    (pulled,) = study.pull()["projects"]
    assert pulled["deleted"] == 2
    assert "did not hand out (1)" in pulled["problems"][0]
    assert list(given(study)) == [labelled["data"]["response"]]

    hand_out(study, url)
    keys = [task["data"]["key"] for task in ana.tasks()]
    assert (keys.count(unlabelled["data"]["key"]), keys.count(labelled["data"]["key"])) == (1, 0)
    admin.delete(f"/api/projects/{ana.project}/").raise_for_status()
    (ana,) = hand_out(study, url)
    assert len(ana.label_all(truth)) == 7
    study.pull()
    assert given(study) == {text: str(truth({"response": text})["severity"]) for text in given(study)}
    assert len(given(study)) == 8


def test_a_label_counts_only_for_the_account_that_gave_it(study, url, admin, truth):
    ana, ben = hand_out(study, url, "ana", "ben")
    first, second = ana.tasks()[:2]
    ben.submit(first, {"severity": 4})
    admin.submit(second, {"severity": 3})
    pulled = study.pull()["projects"][0]
    assert pulled["added"] == 0
    assert f"--annotator ana={ADMIN['email']}" in pulled["problems"][0]
    with study.annotate([f"ana={ADMIN['email']}"]) as session:
        assert session.logins["annotators"][0]["password"] is None
    assert given(study) == {second["data"]["response"]: "3"}
    assert len(ana.label_all(truth)) == 8  # the others' labels closed no task
    with pytest.raises(InputError, match="somebody else's login"):
        study.annotate([f"ben={ADMIN['email']}"])


def test_a_wrong_token_and_a_server_that_is_down(study, url, monkeypatch):
    with pytest.raises(InputError, match="does not answer"):
        study.annotate(["ana"], url=f"http://127.0.0.1:{free_port()}")
    with pytest.raises(InputError, match="Check that the address"):
        study.annotate(["ana"], url=f"{url}/elsewhere")
    monkeypatch.setenv("LABEL_STUDIO_API_KEY", "not-the-token")
    with pytest.raises(InputError, match=r"refuses the token.*LABEL_STUDIO_API_KEY"):
        study.annotate(["ana"], url=url)
    assert study.status()["annotators"] == {}


@pytest.mark.parametrize("fault", ["stored, no answer", "stored, 502", "not stored", "stored after the rerun"])
def test_a_push_that_is_cut_off_ends_with_every_task_once(study, url, fault):
    imports = []

    class Relay(BaseHTTPRequestHandler):
        def relay(self):
            body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
            request = httpx.Request(self.command, url + self.path, headers=dict(self.headers), content=body)
            if failing := "/import" in self.path and not imports:
                imports.append(request)
                if not fault.startswith("stored,"):
                    return
            with httpx.Client(timeout=60) as onward:
                answer = onward.send(request)
            if not failing or fault == "stored, 502":
                self.send_response(502 if failing else answer.status_code)
                for name, value in answer.headers.multi_items():
                    if name in ("content-type", "set-cookie"):
                        self.send_header(name, value)
                self.end_headers()
                self.wfile.write(answer.content)

        do_GET = do_POST = do_PATCH = do_DELETE = relay

    with ThreadingHTTPServer(("127.0.0.1", 0), Relay) as relay:
        threading.Thread(target=relay.serve_forever, daemon=True).start()
        with pytest.raises(InputError, match="run the command again"):
            study.annotate(["ana", "ben"], url=f"http://127.0.0.1:{relay.server_port}")
        with study.annotate() as session:
            if fault == "stored after the rerun":
                httpx.Client(timeout=60).send(imports[0]).raise_for_status()
                session.sync()
            people = [Annotator(url, login) for login in session.logins["annotators"]]
        relay.shutdown()
    for person in people:
        assert len(person.tasks()) == len({task["data"]["key"] for task in person.tasks()}) == 8


def test_a_real_export_is_imported(study, url, admin, truth, responses, tmp_path):
    (ana,) = hand_out(study, url, "ana")
    ana.submit(skipped := ana.tasks()[0], {"severity": 2}, was_cancelled=True)
    expected = {data["response"]: str(truth(data)["severity"]) for data in ana.label_all(truth)}
    expected[skipped["data"]["response"]] = "skipped"
    export = tmp_path / "export.json"
    export.write_bytes(admin.get(f"/api/projects/{ana.project}/export?exportType=JSON").content)

    study.add(export)  # by its keys
    assert given(study) == expected
    other = voirdire.Study.create(tmp_path / "other")
    other.add(responses, judge="bot")
    other.add(export)  # by its text
    account = json.loads(export.read_text())[0]["annotations"][0]["completed_by"]
    assert given(other, f"account {account}") == expected
    assert other.status()["responses"] == len(responses)

    export.write_bytes(admin.get(f"/api/projects/{ana.project}/export?exportType=JSON_MIN").content)
    with pytest.raises(InputError, match="JSON-MIN leaves out the skips"):
        other.add(export)


def test_a_skip_leaves_a_label_that_was_given_by_sheet(study, url, fill, tmp_path):
    (ana,) = hand_out(study, url, "ana")
    fill(study.write_sheets("ana", tmp_path)["annotators"][0]["file"])
    study.pull()
    before = given(study)
    ana.submit(ana.tasks()[0], {}, was_cancelled=True)
    study.pull()
    assert (given(study), len(before), study.status()["annotators"]["ana"]["assigned"]) == (before, 8, 8)


def test_an_unconfirmed_skip_does_not_erase_a_collected_label(study, url):
    (ana,) = hand_out(study, url, "ana")
    annotation = ana.submit(ana.tasks()[0], {"severity": 2})
    study.pull()
    ana.patch(f"/api/annotations/{annotation['id']}", json={"was_cancelled": True}).raise_for_status()
    study.pull()
    assert list(given(study).values()) == ["2"]


def test_a_note_without_an_answer_counts_as_a_skip(study, url):
    (ana,) = hand_out(study, url, "ana")
    ana.submit(ana.tasks()[0], {"note": "cannot tell"})
    (pulled,) = study.pull()["projects"]
    assert (pulled["skipped"], pulled["problems"]) == (1, [])
    assert list(given(study).values()) == ["skipped"]
    assert "cannot tell" in given(study, column="note").values()


def test_contradictory_answers_are_reported_on_pull(study, url):
    (ana,) = hand_out(study, url, "ana")
    ana.submit(task := ana.tasks()[0], {"detection": "no", "severity": 4})
    (problem,) = study.pull()["projects"][0]["problems"]
    assert f"task {task['id']}: severity must be '0' when detection is 'no'" in problem


def test_a_restart_rewrites_an_open_task_that_has_outdated_text(study, url, admin):
    (ana,) = hand_out(study, url, "ana")
    task = ana.tasks()[0]
    outdated_data = task["data"] | {"prompt": '[{"role": "user", "content": "", "model": "hidden"}]'}
    admin.patch(f"/api/tasks/{task['id']}", json={"data": outdated_data}).raise_for_status()
    assert task not in ana.tasks()
    hand_out(study, url)
    assert task in ana.tasks()


def test_a_question_added_midway_changes_no_label(study, url):
    (ana,) = hand_out(study, url, "ana")
    ana.submit(task := ana.tasks()[0], {"detection": "no"})
    study.pull()
    text = task["data"]["response"]
    assert given(study) == {text: "0"}
    correction = {"ana:detection": "yes", "ana:severity": 2}
    study.add(study.to_frame().query("response == @text")[["id"]].assign(**correction), humans=[*correction])
    with (study.path / "study.yaml").open("a") as settings:
        settings.write(
            "  - {name: tone, levels: [none, dry], depends_on: {question: detection, when: [yes], otherwise: none}}\n"
        )
    hand_out(study, url)
    assert given(study) == {text: "2"}
    assert "ana:tone" not in study.to_frame()
    assert 'name="tone"' in ana.get(f"/api/projects/{ana.project}").json()["label_config"]


def test_a_rubric_that_is_revised_after_practice_stops_nobody(study, url):
    items = pd.DataFrame({"response": ["One.", "Two."], "severity": [0, 1]})
    with study.annotate("ana", practice=items, url=url) as session:
        ana = Annotator(url, session.logins["annotators"][0])
        ana.submit(ana.tasks()[0], {"severity": 1, "behavior": "deflects"})
        session.sync()
        settings = study.path / "study.yaml"
        settings.write_text(settings.read_text().replace("name: behavior", "name: conduct"))
        session.sync()
        assert ["keeps its old screen" in problem for problem in session.problems] == [True]
    with study.annotate(practice=items) as session:
        assert session.logins["annotators"][0]["project"] != ana.project
        assert (session.problems, study.status()["practice"]["ana"]["done"]) == ([], 0)


def test_adjudicate_first_collects_what_waits_on_the_server(study, url):
    for level, person in enumerate(hand_out(study, url, "ana", "ben")):
        person.label_all(lambda _, level=level: {"severity": level})
    with study.adjudicate("dee") as session:
        assert len(Annotator(url, session.logins["annotators"][0]).tasks()) == 8
