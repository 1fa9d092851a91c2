"""An annotator's workflow in Chromium, on one server that runs with `--public-url` behind TLS."""

import asyncio
import json
import shutil
import ssl
import subprocess
import threading
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from itertools import count

import httpx
import pandas as pd
import pytest
from playwright.sync_api import expect
from studio_stand_ins import free_port, result_of

import voirdire
from voirdire.annotate.studio.access import Access
from voirdire.annotate.studio.session import Session

pytestmark = pytest.mark.slow

# Chromium resolves every name under .localhost to loopback.
PUBLIC_HOST = "label.localhost"
ITEM_COUNT = 4
TIMEOUT_MS = 90_000
# The screen cannot hide a question behind a value with a comma, so "q" and "2" can both be chosen.
RUBRIC = voirdire.Rubric.model_validate(
    {
        "primary": "quality",
        "questions": [
            {"name": "relevant", "levels": ["no", "yes, it is"]},
            {
                "name": "quality",
                "depends_on": {"question": "relevant", "when": ["yes, it is"], "otherwise": "0"},
                "levels": ["0", {"value": "1", "name": "Fair"}, {"value": "2", "name": "Good"}],
            },
        ],
    }
)
CONVERSATIONS = [
    [{"role": "user", "content": "Why?"}, {"role": "assistant", "content": None, "model": "hidden-model"}],
    [{"from": "human", "value": "Why?"}, {"from": "gpt", "value": "", "model": "hidden-model"}],
]
ANNOTATOR_NUMBERS = count()


@contextmanager
def run_tls_proxy(directory, upstream_port):
    """Terminates TLS on a loopback port, which it yields, and relays the bytes unchanged."""
    certificate_path = directory / "certificate.pem"
    command = ["openssl", "req", "-x509", "-newkey", "rsa:2048", "-nodes", "-subj", f"/CN={PUBLIC_HOST}"]
    command += ["-keyout", directory / "key.pem", "-out", certificate_path]
    subprocess.run(command, check=True, capture_output=True)
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(certificate_path, directory / "key.pem")

    async def copy_stream(reader, writer):
        with suppress(OSError):
            while chunk := await reader.read(1 << 16):
                writer.write(chunk)
                await writer.drain()
        writer.close()

    async def relay_connection(client_reader, client_writer):
        reader, writer = await asyncio.open_connection("127.0.0.1", upstream_port)
        await asyncio.gather(copy_stream(client_reader, writer), copy_stream(reader, client_writer))

    port, is_listening, should_stop = free_port(), threading.Event(), threading.Event()

    async def serve():
        server = await asyncio.start_server(relay_connection, "127.0.0.1", port, ssl=context)
        is_listening.set()
        await asyncio.to_thread(should_stop.wait)
        server.close()

    thread = threading.Thread(target=lambda: asyncio.run(serve()), daemon=True)
    thread.start()
    assert is_listening.wait(60)
    try:
        yield port
    finally:
        should_stop.set()
        thread.join(60)


@dataclass(frozen=True)
class Server:
    study: voirdire.Study
    session: Session
    url: str
    owner: httpx.Client

    def add_annotator(self, **options):
        with self.study.annotate(f"annotator{next(ANNOTATOR_NUMBERS)}", **options) as session:
            return session.logins["annotators"][-1]

    def pull_answers(self, login):
        """Returns the stored quality and note of each item that has either, by response."""
        self.session.sync()
        frame = self.study.to_frame().set_index("response")
        answers = frame.reindex(columns=[f"{login['name']}:quality", f"{login['name']}:note"]).astype("str").fillna("")
        return {response: (quality, note) for response, quality, note in answers.itertuples() if quality or note}

    def list_annotations(self, login):
        tasks = self.owner.get(f"/api/projects/{login['project']}/export?download_all_tasks=true").json()
        return [annotation for task in tasks for annotation in task["annotations"]]


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    if not shutil.which("openssl"):
        pytest.skip("openssl is not on the PATH")
    directory, port = tmp_path_factory.mktemp("workflow"), free_port()
    study = voirdire.Study.create(directory / "study", RUBRIC)
    rows = [
        {"id": index, "prompt": json.dumps(CONVERSATIONS[index % 2]), "response": f"<b>Reply</b> {index}.", "bot": 1}
        for index in range(ITEM_COUNT)
    ]
    study.add(pd.DataFrame(rows), judge="bot")
    study.sample(ITEM_COUNT)
    with run_tls_proxy(directory, port) as public_port:
        url = f"https://{PUBLIC_HOST}:{public_port}"
        with study.annotate("first", port=port, public_url=url) as session:
            access = Access.load(study.path / "label-studio")
            headers = {"Authorization": f"Token {access.token}"}
            with httpx.Client(base_url=access.running_at, headers=headers, timeout=60) as owner:
                yield Server(study, session, url, owner)


@pytest.fixture
def login(server):
    return server.add_annotator()


@pytest.fixture
def page(server, login, screen):
    return screen(server.url, login, ignore_https_errors=True)


def get_response_text(page):
    return page.locator(".vd-text").last.inner_text().strip()


def wait_for_item(page, response_text):
    expect(page.locator(".vd-text").last).to_have_text(response_text, timeout=TIMEOUT_MS)
    page.wait_for_function("!Htx.isLoading && !Htx.isSubmitting")


def wait_for_progress(page, done_count, total_count=ITEM_COUNT):
    expect(page.locator("#vd-progress")).to_have_text(f"{done_count} of {total_count} done", timeout=TIMEOUT_MS)
    page.wait_for_function("!Htx.isLoading && !Htx.isSubmitting")


def submit_answers(page, keys, done_count, total_count=ITEM_COUNT):
    """Answers the open item with hotkeys, and returns its response text."""
    response_text = get_response_text(page)
    page.keyboard.type(keys)
    page.keyboard.press("Control+Enter")
    wait_for_progress(page, done_count, total_count)
    return response_text


def open_previous_item(page, response_text):
    page.get_by_test_id("prev-task").click()
    wait_for_item(page, response_text)


def test_public_url_serves_the_screen_over_tls_without_conversation_metadata(server, login, page):
    assert server.session.link(login["project"]).startswith(f"{server.url}/user/login/")
    assert {cookie["name"]: cookie["secure"] for cookie in page.context.cookies()} == {
        "csrftoken": True,
        "sessionid": True,
    }
    for done_count in range(1, ITEM_COUNT + 1):
        prompt_text = page.locator(".vd-text").first.inner_text()
        assert "Why?" in prompt_text
        assert "{" not in prompt_text
        assert "hidden-model" not in page.content()
        submit_answers(page, "w1", done_count)
    assert list(server.pull_answers(login).values()) == [("1", "")] * ITEM_COUNT


def test_skip_asks_before_it_erases_an_answer(server, login, page):
    response_text = submit_answers(page, "w2", 1)
    open_text = get_response_text(page)
    open_previous_item(page, response_text)
    messages = []
    page.once("dialog", lambda dialog: (messages.append(dialog.message), dialog.dismiss()))
    page.keyboard.press("Control+Space")
    wait_for_item(page, response_text)
    assert ["Erase your answer" in message for message in messages] == [True]
    assert server.pull_answers(login) == {response_text: ("2", "")}

    page.once("dialog", lambda dialog: dialog.accept())
    page.get_by_test_id("bottombar-skip-button").click()
    wait_for_item(page, open_text)
    assert server.pull_answers(login) == {response_text: ("skipped", "")}


def test_update_saves_a_note_alone_opens_the_next_item_and_keeps_the_count(server, login, page):
    response_text = submit_answers(page, "w2", 1)
    open_text = get_response_text(page)
    open_previous_item(page, response_text)
    page.fill("[name=note]", "an afterthought")
    with page.expect_response("**/progress"):
        page.get_by_test_id("bottombar-update-button").click()
    wait_for_item(page, open_text)
    wait_for_progress(page, 1)
    assert not page.locator(".lsf-current-task__task-count").is_visible()
    assert server.pull_answers(login) == {response_text: ("2", "an afterthought")}
    submit_answers(page, "w1", 2)


def test_item_list_shows_answers_in_order_and_opens_each_for_change(server, login, page):
    first_text = submit_answers(page, "w2", 1)
    skipped_text = get_response_text(page)
    page.fill("[name=note]", "<i>unclear</i>")
    page.get_by_test_id("bottombar-skip-button").click()
    wait_for_progress(page, 2)
    third_text = submit_answers(page, "w1", 3)
    open_text = get_response_text(page)
    assert server.pull_answers(login)[skipped_text] == ("skipped", "<i>unclear</i>")
    assert page.locator("a:visible").all_inner_texts() == ["Your items", "Log out"]

    page.get_by_text("Your items").click()
    excerpts = page.locator("td:nth-child(3) .excerpt")
    expect(excerpts).to_have_text([first_text, skipped_text, third_text], timeout=TIMEOUT_MS)
    expect(page.locator(".answer")).to_contain_text(
        ["2: Good", "Skipped <i>unclear</i>", "1: Fair"], use_inner_text=True
    )
    expect(excerpts.first).to_have_css("filter", "blur(5px)")
    page.get_by_label("Show the texts").check()
    expect(excerpts.first).to_have_css("filter", "none")
    assert "Export" not in page.content()

    page.get_by_text("Change").first.click()
    wait_for_item(page, first_text)
    page.keyboard.type("1")
    page.keyboard.press("Control+Enter")
    wait_for_item(page, open_text)

    page.get_by_text("Your items").click()
    page.get_by_text("Change").nth(1).click()
    wait_for_item(page, skipped_text)
    page.get_by_test_id("bottombar-unskip-button").click()
    wait_for_progress(page, 2)
    submit_answers(page, "w0", 3)
    assert server.pull_answers(login) == {
        first_text: ("1", ""),
        skipped_text: ("0", "<i>unclear</i>"),
        third_text: ("1", ""),
    }


def test_item_list_and_study_agree_after_submissions_from_a_stale_tab(server, login, page):
    task_id = page.evaluate("Htx.task.id")
    response_text = submit_answers(page, "w2", 1)
    open_text = get_response_text(page)
    send_request = """([path, body]) => fetch(path, {
        method: "POST", headers: {"Content-Type": "application/json"}, body: JSON.stringify(body),
    }).then(response => response.status)"""
    for body in [
        {"result": result_of({"relevant": "yes, it is", "quality": 1})},
        {"result": [], "was_cancelled": True},
    ]:
        assert page.evaluate(send_request, [f"/api/tasks/{task_id}/annotations", body]) == 201
    assert server.pull_answers(login) == {response_text: ("1", "")}
    page.get_by_text("Your items").click()
    expect(page.locator(".answer")).to_contain_text(["1: Fair"], timeout=TIMEOUT_MS)

    page.get_by_text("Change").click()
    wait_for_item(page, response_text)
    page.once("dialog", lambda dialog: dialog.accept())
    page.get_by_test_id("bottombar-skip-button").click()
    wait_for_item(page, open_text)
    assert server.pull_answers(login) == {response_text: ("skipped", "")}


def test_contradictory_answers_are_refused_by_the_screen_and_the_server(server, login, page):
    page.keyboard.type("q2")
    page.keyboard.press("Control+Enter")
    dialog = page.locator("#vd-contradictions")
    expect(dialog).to_contain_text("quality must be '0' when relevant is 'no'", timeout=TIMEOUT_MS)
    assert server.list_annotations(login) == []
    dialog.get_by_role("button").click()
    wait_for_progress(page, 0)
    page.keyboard.press("Control+Enter")
    dialog.wait_for()
    page.keyboard.press("Escape")
    dialog.wait_for(state="hidden")
    wait_for_progress(page, 0)
    response_text = submit_answers(page, "0", 1)

    (annotation,) = server.list_annotations(login)
    send_request = """([method, path, result]) => fetch(path, {
        method, headers: {"Content-Type": "application/json"}, body: JSON.stringify({result}),
    }).then(response => response.status)"""
    result = result_of({"relevant": "no", "quality": 2})
    for method, path in [
        ("POST", f"/api/tasks/{page.evaluate('Htx.task.id')}/annotations"),
        ("PATCH", f"/api/annotations/{annotation['id']}"),
    ]:
        assert page.evaluate(send_request, [method, path, result]) == 400
    assert server.pull_answers(login) == {response_text: ("0", "")}


def test_submit_survives_a_network_failure_and_is_stored_once(server, login, page):
    dialog = page.locator("#vd-offline")
    page.keyboard.type("w2")
    page.context.set_offline(True)
    page.keyboard.press("Control+Enter")
    dialog.get_by_text("Retry now").click()
    page.keyboard.type("1")
    assert dialog.is_visible()
    page.context.set_offline(False)
    wait_for_progress(page, 1)
    assert not dialog.is_visible()

    # This time the request reaches the server, and its response is lost.
    page.evaluate("""() => {
        const clone = Response.prototype.clone;
        Response.prototype.clone = function () {
            if (!this.url.includes("/annotations")) return clone.call(this);
            Response.prototype.clone = clone;
            throw new TypeError("network error");
        };
    }""")
    request_urls = []
    page.on("request", lambda request: request_urls.append(request.url))
    submit_answers(page, "w0", 2)
    assert sum("/annotations" in url for url in request_urls) == 2
    assert len(server.list_annotations(login)) == 2
    assert sorted(server.pull_answers(login).values()) == [("0", ""), ("2", "")]


def test_link_of_another_annotator_opens_a_page_with_log_out(server, login, page):
    other_link = server.session.link(server.session.logins["annotators"][0]["project"])
    assert page.goto(other_link).status == 403
    page.faults.remove(page.url)
    assert login["email"] in page.inner_text("main")
    page.get_by_text("Open your own items").click()
    page.wait_for_selector(".vd-texts")
    page.goto(other_link)
    page.faults.remove(page.url)
    page.get_by_text("Log out").click()
    page.wait_for_selector("#login-form")


def test_dark_theme_shows_radio_buttons_and_a_phone_shows_every_button(server, login, page):
    page.get_by_role("button", name="Light").click()
    page.set_viewport_size({"width": 360, "height": 640})
    get_luminance = """(node, property) => {
        const [red, green, blue] = getComputedStyle(node)[property].match(/[\\d.]+/g);
        const linearize = (value) => ((value / 255 + 0.055) / 1.055) ** 2.4;
        return 0.2126 * linearize(red) + 0.7152 * linearize(green) + 0.0722 * linearize(blue);
    }"""
    radio_button = page.locator(".ant-radio-inner").first
    radio_button.evaluate("node => Promise.all(node.getAnimations().map(animation => animation.finished))")
    border, background = (radio_button.evaluate(get_luminance, name) for name in ("borderTopColor", "backgroundColor"))
    assert (border + 0.05) / (background + 0.05) >= 3  # WCAG's minimum contrast for controls

    page.get_by_text("Yes, it is").click()
    page.get_by_text("Good").click()
    for name in ("bottombar-skip-button", "bottombar-submit-button"):
        expect(page.get_by_test_id(name)).to_be_in_viewport(ratio=1)
    page.get_by_test_id("bottombar-submit-button").click()
    wait_for_progress(page, 1)
    assert list(server.pull_answers(login).values()) == [("2", "")]


def test_correction_in_practice_replaces_the_first_answer(server, screen):
    login = server.add_annotator(practice=pd.DataFrame({"response": ["One.", "Two."], "quality": [2, 2]}))
    page = screen(server.url, login, ignore_https_errors=True)

    def count_right_answers():
        server.session.sync()
        return server.study.status()["practice"][login["name"]]["questions"]["quality"]["right"]

    response_text = submit_answers(page, "w1", 1, total_count=2)
    open_text = get_response_text(page)
    assert count_right_answers() == 0
    open_previous_item(page, response_text)
    page.keyboard.type("2")
    page.keyboard.press("Control+Enter")
    wait_for_item(page, open_text)
    assert count_right_answers() == 1
