"""What every verb's -o does to the file, link or log that is already there."""
import os
import stat
import subprocess
from contextlib import ExitStack
from pathlib import Path

import pytest

from support.run import wait_until
from support.traces import make_trace

EXPORT = ("export", "-f", "folded", "in.eprof", "-o")
VERBS = {"export": (EXPORT, (), "app;main 3"),
         "stat": (("stat", "-e", "task-clock", "-o"), ("true",), "task-clock"),
         "diff": (("diff", "in.eprof", "in.eprof", "--svg"), (), "</svg>")}


@pytest.fixture(params=VERBS)
def write(eprof, request):
    """Runs a verb with an output, and gives a text that the output must hold."""
    before, after, text = VERBS[request.param]
    make_trace("sample 3 main", "in.eprof")

    def write_to(path, **options):
        eprof(*before, path, *after, **options)
        return text
    return write_to


@pytest.mark.parametrize("name", ["/dev/stdout", "/dev/fd/1", "log"])
def test_a_log_is_added_to(write, name):
    Path("log").write_text("earlier\n")
    with open("log", "a") as log:
        text = write(name, stdout=log)
        log.write("later\n")
    content = Path("log").read_text()
    assert content.startswith("earlier\n") and text in content and content.endswith("later\n")


def test_a_log_on_another_descriptor_is_added_to(write):
    Path("log").write_text("earlier\n")
    with open("log", "a") as log:
        text = write(f"/dev/fd/{log.fileno()}", pass_fds=[log.fileno()])
    assert Path("log").read_text().startswith("earlier\n") and text in Path("log").read_text()


def test_a_link_is_followed_and_the_mode_is_kept(write):
    Path("private").write_text("earlier" * 10000)
    Path("private").chmod(0o640)
    Path("link").symlink_to("private")
    assert write("link", umask=0) in Path("private").read_text()
    assert Path("link").is_symlink() and "earlier" not in Path("private").read_text()
    assert stat.S_IMODE(os.stat("private").st_mode) == 0o640


def test_a_link_to_nothing_makes_its_file(write):
    Path("link").symlink_to("new")
    assert write("link") in Path("new").read_text()


def test_a_new_file_follows_the_umask(write):
    write("new", umask=0o027)
    assert stat.S_IMODE(os.stat("new").st_mode) == 0o640


def test_a_file_whose_name_leaves_no_room_for_a_temporary_one_is_written_over(write):
    path = Path("n" * 255)
    path.write_text("earlier" * 10000)
    assert write(path) in path.read_text() and "earlier" not in path.read_text()


def test_a_trace_is_not_written_through_a_link(eprof):
    make_trace("sample 3 main")
    Path("other").write_text("precious")
    Path("out.eprof").symlink_to("other")
    assert "symbolic link" in eprof("export", "-o", "out.eprof", status=1).stderr
    assert Path("out.eprof").is_symlink() and Path("other").read_text() == "precious"


def test_a_running_recording_is_not_replaced(eprof):
    make_trace("sample 3 main", "in.eprof")
    Path("out").write_text("earlier")
    with eprof.start("-o", "out", "--", "sh", "-c", "read line", stdin=subprocess.PIPE) as first:
        wait_until(lambda: Path("out.old").exists() and Path("out").exists())
        inode = os.stat("out").st_ino
        for second in (("-o", "out", "--", "touch", "ran"), (*EXPORT, "out")):
            assert f"process {first.pid} is still writing" in eprof(*second, status=1).stderr
        first.stdin.close()
        first.wait()
    assert os.stat("out").st_ino == inode and Path("out.old").read_text() == "earlier"
    assert not Path("ran").exists()
    eprof("-o", "out", "--", "true")


@pytest.mark.parametrize("command", [
    "export --focus mian -o in.eprof in.eprof", "export --time +0,+1ms -o in.eprof link",
    "export -f folded -o link in.eprof", "export -f html -o hard in.eprof",
    "diff --svg in.eprof hard in.eprof", "etm count -o in.eprof in.eprof",
])
def test_an_input_is_never_replaced_with_less(eprof, command):
    content = make_trace("sample 3 main", "in.eprof").read_bytes()
    Path("link").symlink_to("in.eprof")
    os.link("in.eprof", "hard")
    done = eprof(*command.split(), status=2 if command.startswith("diff") else 1)
    assert "is also an input" in done.stderr
    assert Path("in.eprof").read_bytes() == Path("hard").read_bytes() == content


def test_a_trace_may_be_replaced_with_more(eprof):
    make_trace("sample 3 main", "all.eprof")
    eprof("export", "-o", "all.eprof", "all.eprof", make_trace("sample 2 main"))
    assert eprof("export", "-f", "folded", "all.eprof").stdout == "app;main 5\n"


def test_of_recorders_that_start_together_only_one_records(eprof):
    with ExitStack() as stack:
        command = ("-q", "-o", "out", "--", "sh", "-c", "echo ran; read line; true")
        recorders = [stack.enter_context(eprof.start(*command, stdin=subprocess.PIPE)) for _ in range(4)]
        assert sorted(recorder.stdout.readline() for recorder in recorders) == ["", "", "", "ran\n"]
        for recorder in recorders:
            recorder.stdin.close()
        assert sum(recorder.wait() == 0 for recorder in recorders) == 1
    assert [path.name for path in Path().iterdir()] == ["out"]
