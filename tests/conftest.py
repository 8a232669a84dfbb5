"""The fixtures of all tests, and the hooks that make pytest the one runner for every kind."""
import signal

import pytest

from support import build, needs
from support.board import PAGE_SIZES, Board, boot
from support.browser import chromium
from support.c_tests import UnitFile
from support.fuzz import FuzzFile
from support.traces import make_trace


@pytest.fixture(autouse=True)
def empty_working_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture(scope="session")
def eprof():
    """The static build, as users get it: eprof("report", path).stdout."""
    return build.eprof_for()


@pytest.fixture(scope="session")
def sanitized_eprof():
    return build.eprof_for(build.SANITIZED)


@pytest.fixture(scope="session")
def zoo():
    return build.compile_program("zoo.c")


@pytest.fixture(scope="session")
def corpus():
    """corpus("set/case/file") is that path, or skips the test."""
    needs.corpus()
    return needs.corpus


@pytest.fixture(scope="session")
def board():
    """The emulated board with 4 KB pages. Tests share it, so undo any setting that you change."""
    with boot("4k") as booted:
        yield booted


@pytest.fixture(scope="session")
def board_16k():
    with boot("16k") as booted:
        yield booted


@pytest.fixture(scope="session")
def board_5_10():
    with boot("5.10") as booted:
        yield booted


@pytest.fixture(scope="session")
def board_coresight():
    """Linux 6.12, with CoreSight under the kernel's own drivers."""
    with boot("4k", has_coresight=True) as booted:
        yield booted


@pytest.fixture(scope="session")
def board_7():
    """Linux 7.x, with CoreSight under the kernel's own drivers."""
    with boot("7", has_coresight=True) as booted:
        yield booted


@pytest.fixture(autouse=True)
def clean_kernel_logs():
    """A test after which a board's kernel has complained fails."""
    yield
    for booted in Board.running:
        booted.check_kernel_log()


@pytest.fixture(params=PAGE_SIZES)
def any_board(request):
    """Runs the test once for each page size."""
    return request.getfixturevalue("board" if request.param == "4k" else "board_16k")


def pytest_addoption(parser):
    parser.addoption("--only", action="append", default=[], metavar="FILE::TEXT",
                     help="run only the tests of FILE whose name contains TEXT")


def pytest_configure():
    """Under nohup or in the background, the programs that tests stop would inherit an ignored signal."""
    for number in (signal.SIGHUP, signal.SIGINT):
        if signal.getsignal(number) == signal.SIG_IGN:
            signal.signal(number, lambda *_: None)


def pytest_collect_file(file_path, parent):
    for pattern, collector in (("tests/unit/test_*.c", UnitFile), ("tests/fuzz/fuzz_*.c", FuzzFile)):
        if file_path.match(pattern):
            return collector.from_parent(parent, path=file_path)
    return None


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(config, items):
    if wanted := [choice.split("::", 1) for choice in config.getoption("only")]:
        items[:] = [item for item in items
                    if any(item.path == needs.ROOT / file and text in item.name for file, text in wanted)]
    if hasattr(config, "workerinput"):
        share_out(items)


def share_out(items):
    """A worker takes a file at a time, so that fixtures are made once. The board's files are one long job
    for one worker, which starts first."""
    items.sort(key=lambda item: item.path.parent.name != "board")
    for item in items:
        on_board = item.path.parent.name == "board"
        item.add_marker(pytest.mark.xdist_group("board" if on_board else item.path.stem))


@pytest.hookimpl(hookwrapper=True)
def pytest_runtest_makereport(item):
    """A failure on the board comes with what its kernel last said."""
    report = (yield).get_result()
    for value in getattr(item, "funcargs", {}).values():
        if report.failed and isinstance(value, Board):
            report.sections.append(("the board's console", value.kernel_messages()))
            break


def pytest_unconfigure(config):
    """Ends the run with one line that counts errors as failures."""
    reporter = config.pluginmanager.get_plugin("terminalreporter")
    if not reporter:
        return

    def count(*outcomes):
        return sum(len(reporter.stats.get(outcome, ())) for outcome in outcomes)

    reporter.write_line(f"{count('passed')} passed, {count('failed', 'error')} failed, "
                        f"{count('skipped', 'xfailed')} skipped")


@pytest.fixture(scope="module")
def browser():
    with chromium() as page:
        yield page


@pytest.fixture
def page(browser):
    browser.problems.clear()
    yield browser
    assert not browser.problems


@pytest.fixture
def show(page, eprof):
    """Opens the page of a script's trace, or of trace.eprof."""
    def open_page(script, *options, **settings):
        if script is not None:
            make_trace(script)
        eprof("export", "-o", "page.html", *options)
        page.open("page.html", **settings)
    return open_page
