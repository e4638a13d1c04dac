import pytest
from playwright.sync_api import expect

from tests.browser.driver import LabDriver, launch_chromium, start_lab_server

expect.set_options(timeout=90_000)


@pytest.fixture(scope="session")
def browser():
    with launch_chromium() as chromium:
        yield chromium


@pytest.fixture(scope="session")
def server(tmp_path_factory):
    with start_lab_server(tmp_path_factory.mktemp("lab")) as server_info:
        yield server_info


@pytest.fixture(scope="session")
def shared_lab(browser, server):
    return LabDriver(browser, server)


@pytest.fixture
def lab(shared_lab):
    yield shared_lab
    shared_lab.close_notebooks()
