"""What an annotator's login can reach on the server that voirdire starts."""

import json
from types import SimpleNamespace

import httpx
import pandas as pd
import pytest
from studio_stand_ins import Annotator, result_of

import voirdire
from voirdire.annotate.studio.access import Access
from voirdire.data.readers.label_studio import TASKS

pytestmark = pytest.mark.slow

SECRET = "only-for-bens-eyes"


@pytest.fixture(scope="module")
def lab(tmp_path_factory):
    study = voirdire.Study.create(tmp_path_factory.mktemp("blind") / "study", "severity")
    frame = pd.DataFrame({"id": range(20), "model": "hidden-model", "prompt": "Why?", "bot": 2})
    study.add(frame.assign(response=[f"Because {at}." for at in range(20)]), judge="bot")
    study.sample(6)
    with study.annotate(["ana", "ben"], port=0) as session:
        url, logins = session.logins.values()
        ana, ben = (Annotator(url, login) for login in logins)
        ids = {}
        for prefix, person, note in (("own_", ana, "mine"), ("", ben, SECRET)):
            task, other = person.tasks()[:2]
            draft = person.post(f"/api/tasks/{other['id']}/drafts", json={"result": result_of({"note": note})})
            ids |= {
                f"{prefix}project": person.project,
                f"{prefix}task": task["id"],
                f"{prefix}annotation": person.submit(task, {"severity": 1, "note": note})["id"],
                f"{prefix}skip": person.submit(person.tasks()[2], {}, was_cancelled=True)["id"],
                f"{prefix}draft": draft.raise_for_status().json()["id"],
                f"{prefix}view": person.get(f"/api/dm/views?project={person.project}").json()[0]["id"],
                f"{prefix}user": person.get("/api/current-user/whoami").json()["id"],
            }
        owner = httpx.Client(
            base_url=url,
            headers={"Authorization": f"Token {Access.load(study.path / 'label-studio').token}"},
            timeout=60,
        )
        yield SimpleNamespace(study=study, url=url, logins=logins, ana=ana, ben=ben, ids=ids, owner=owner)


def work(lab):
    """Label Studio's own export of ben's project, and his drafts."""
    tasks = lab.owner.get(f"/api/projects/{lab.ben.project}/export?download_all_tasks=1").raise_for_status().json()
    return tasks, lab.owner.get(f"/api/drafts/{lab.ids['draft']}").json()["result"]


REFUSED = """
POST /api/projects | GET /api/projects/{project} | GET /projects/{project}/data | GET /api/projects/{project}/next
GET /api/projects/{project}/export | GET /api/projects/{own_project}/export | POST /api/projects/{project}/exports
GET /api/projects/{project}/tasks | GET /api/projects/{project}/summary | DELETE /api/projects/{project}
PATCH /api/projects/{own_project} | DELETE /api/projects/{own_project} | POST /api/projects/{own_project}/import
GET /projects/{project}/progress | POST /projects/{project}/validate | GET /projects/{project}
GET /api/tasks | GET /api/tasks?project={project} | GET /api/tasks?view={view} | GET /api/tasks/{task}
GET /api/tasks?project={own_project}&view={view} | GET /api/tasks?project={own_project}&project={project}
GET /api/tasks/{task}?project={own_project} | GET /api/tasks/{task}/annotations | GET /api/tasks/{task}/drafts
POST /api/tasks/{task}/annotations?project={own_project} | POST /api/tasks/{task}/drafts | DELETE /api/tasks/{task}
PATCH /api/tasks/{own_task} | DELETE /api/tasks/{own_task} | POST /api/tasks/{own_task}/annotations/{annotation}/drafts
GET /api/annotations/{annotation}?project={own_project} | PATCH /api/annotations/{annotation}
PUT /api/annotations/{annotation} | DELETE /api/annotations/{annotation} | DELETE /api/annotations/{skip}
DELETE /api/annotations/{own_annotation} | POST /api/annotations/{annotation}/convert-to-draft
GET /api/drafts/{draft} | PATCH /api/drafts/{draft} | DELETE /api/drafts/{draft}
GET /api/dm/views | GET /api/dm/views/{view} | PATCH /api/dm/views/{view} | GET /api/dm/project | GET /api/dm/columns
POST /api/dm/actions?id=next_task&project={project}
POST /api/dm/actions?id=next_task&project={own_project}&tabID={view}
POST /api/dm/actions?id=delete_tasks&project={own_project}
POST /api/dm/actions?id=next_task&id=delete_tasks&project={own_project}
GET /api/users/{user} | DELETE /api/users/{user} | POST /api/users | GET /api/organizations/1/memberships
GET /api/invite | GET /api/current-user/token | POST /api/token | POST /api/webhooks | GET /admin | GET /user/signup
POST /user/signup | GET /data/export | GET /version | GET /static/%2e%2e/%2e%2e/api/projects
"""


@pytest.mark.parametrize("ending", ["", "/"])
def test_an_annotator_reaches_nothing_of_anybody_elses(lab, ending):
    before = work(lab)
    assert SECRET in json.dumps(before)
    for line in REFUSED.strip().replace("\n", " | ").split(" | "):
        method, address = line.format(**lab.ids).split()
        path, mark, query = address.partition("?")
        for visitor in (lab.ana, httpx.Client(base_url=lab.url)):
            body = None if method == "GET" else {"result": []}
            answer = visitor.request(method, path + ending + mark + query, json=body)
            to_login = answer.headers.get("location") == "/user/login/"
            assert to_login or "only lets you label your own" in answer.text, line
    assert work(lab) == before
    assert len(lab.ana.tasks()) == 6


def test_ids_in_the_body_move_nothing(lab):
    before, ids = work(lab), lab.ids
    for body in ({"task": ids["task"]}, {"project": ids["project"]}):
        assert lab.ana.patch(f"/api/annotations/{ids['own_annotation']}", json=body).is_client_error
        assert lab.ana.patch(f"/api/drafts/{ids['own_draft']}", json=body).is_client_error
        assert lab.ana.patch(f"/api/annotations/{ids['own_annotation']}", data=body).is_client_error
    assert lab.ana.post("/api/dm/views", json={"project": ids["project"]}).status_code == 403
    assert (
        lab.ana.post(
            f"/api/tasks/{ids['own_task']}/annotations", json={"result": [], "draft_id": ids["draft"]}
        ).status_code
        == 403
    )
    posing = {"completed_by": ids["user"], "parent_annotation": ids["annotation"], "ground_truth": True}
    stored = lab.ana.submit({"id": ids["own_task"]}, {"severity": 1}, **posing)
    assert [stored[name] for name in posing] == [ids["own_user"], None, False]
    assert work(lab) == before


def test_what_is_allowed_tells_nothing_of_the_others_or_the_judge(lab):
    listed = lab.ana.get(f"/api/projects?ids={lab.ben.project}").json()["results"]
    assert [project["id"] for project in listed] == [lab.ana.project]
    own = f"project={lab.ana.project}"
    addresses = [f"/api/{path}?{own}" for path in ("users", "dm/project", "dm/columns", "dm/views")]
    addresses += [
        f"/api/tasks?{own}&fields=all",
        f"/api/projects/{lab.ana.project}",
        f"/projects/{lab.ana.project}/data",
    ]
    text = "".join(lab.ana.get(address).raise_for_status().text for address in addresses)
    assert lab.logins[0]["email"] in text
    for hidden in (
        lab.logins[1]["email"],
        SECRET,
        "hidden-model",
        '"bot"',
        *(task["data"]["key"] for task in lab.ben.tasks()),
    ):
        assert hidden not in text


def test_filters_are_dropped(lab):
    """They can reach across tables."""
    nothing = {
        "conjunction": "and",
        "items": [{"filter": "filter:tasks:id", "operator": "less", "type": "Number", "value": 0}],
    }
    query = {"project": lab.ana.project, "query": json.dumps({"filters": nothing})}
    assert lab.owner.get("/api/tasks", params=query).json()["total"] == 0
    assert lab.ana.get("/api/tasks", params=query).json()["total"] == 6
    view = lab.ana.post("/api/dm/views", json={"project": lab.ana.project, "data": {"filters": nothing}}).json()
    assert lab.ana.get("/api/tasks", params={"view": view["id"]}).json()["total"] == 6


def test_only_the_given_password_opens_an_account(lab):
    assert lab.ana.logged_in
    assert not Annotator(lab.url, lab.logins[0] | {"password": lab.logins[1]["password"]}).logged_in
    assert not Annotator(lab.url, {"email": "owner@voirdire.invalid", "password": "!"}).logged_in
    assert httpx.get(f"{lab.url}/api/projects", headers={"X-Api-Key": "guess"}).status_code == 401


def test_the_server_answers_on_loopback_and_to_its_own_name_alone(lab):
    import psutil

    port = httpx.URL(lab.url).port
    sockets = [each for child in psutil.Process().children() for each in child.net_connections()]
    assert {each.laddr.ip for each in sockets if each.status == "LISTEN" and each.laddr.port == port} == {"127.0.0.1"}
    assert httpx.get(f"{lab.url}/user/login/", headers={"Host": "elsewhere.example"}).status_code == 400
    page = httpx.get(f"{lab.url}/user/login/", headers={"Origin": "https://elsewhere.example"})
    assert "access-control-allow-origin" not in page.headers
    assert "//" not in page.text


def test_the_quick_export_holds_what_label_studios_does(lab):
    quick = lab.owner.get(f"/api/projects/{lab.ben.project}/export?download_all_tasks=true").json()
    full = work(lab)[0]
    assert len(quick[0]) < len(full[0])
    assert TASKS.validate_python(quick) == TASKS.validate_python(sorted(full, key=lambda task: task["id"]))
