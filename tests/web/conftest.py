import shutil
import subprocess
import sys
import time

import pytest


@pytest.fixture
def client():
    pytest.importorskip("flask", reason="needs the extra web")
    from midge.web import create_app

    return create_app().test_client()


@pytest.fixture
def submit(client):
    """Post a page's form, and return its task's last answer, with the task's address."""

    def call(page, **fields):
        answer = client.post(page, data=fields).json
        task, deadline = answer.get("task"), time.monotonic() + 120
        while task and not {"html", "message"} & set(answer):
            assert time.monotonic() < deadline
            answer = client.get(task).json
        return answer | {"task": task}

    return call


@pytest.fixture(scope="session")
def address():
    """Of a real ``midge serve``."""
    pytest.importorskip("flask", reason="needs the extra web")
    command = [sys.executable, "-m", "midge", "serve", "--port=0", "--no-browser"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as server:
        try:
            yield server.stdout.readline().split()[-1]
        finally:
            server.terminate()


@pytest.fixture(scope="session")
def browser():
    playwright = pytest.importorskip("playwright.sync_api")
    path = shutil.which("chromium") or pytest.skip("needs chromium on the path")
    playwright.expect.set_options(timeout=60_000)
    with playwright.sync_playwright() as driver:
        yield driver.chromium.launch(executable_path=path, args=["--disable-quic"])


@pytest.fixture
def open_page(browser, address):
    """Opens a tab. The test fails if a script fails, or the page asks anyone else for anything."""
    context, faults = browser.new_context(viewport={"width": 1100, "height": 800}), []
    context.on("weberror", lambda error: faults.append(error.error))
    context.on("dialog", lambda dialog: (faults.append(dialog.message), dialog.dismiss()))
    context.on("request", lambda sent: sent.url.startswith(address) or faults.append(sent.url))

    def call(name=""):
        page = context.new_page()
        page.goto(address + name)
        return page

    yield call
    context.close()
    assert not faults
