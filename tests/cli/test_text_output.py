"""What every view owes to terminals, pipes and strange names; and the view of `eprof top`."""
import csv
import json
import os
import signal
import termios
import unicodedata

import pytest

from support.build import c_tool
from support.terminal import Terminal, without_escapes
from support.traces import folded, make_trace, quoted, words

STRANGE = b'</script>"q",;%s\n\x1b[31m\xff\xc3\xa9'
ESCAPED = '</script>"q",;%s\\x0a\\x1b[31m\\xffé'
REDRAW = "emit 8 0 0 0 0 redraw"


def strange_trace():
    name = quoted(STRANGE)
    return make_trace(f"fact {name} {name}\nevent {name}\nthread 1 1 {name}\nbranch {name} {name} 1\n"
                      f"field 0 64\nsample 5 cut:1;/lib/{name}!?;{name}\n"
                      f"emit 8 0 0 0 0 {name}\nemit 10 0 0 0 0 {name}\n{REDRAW}")


@pytest.mark.parametrize("command", [
    "report", "report -s comm,dso,sym --bottom-up --mem --branches", "info", "info --missing", "annotate",
    "script -F +brstacksym", "diff trace.eprof trace.eprof"])
def test_names_stay_text(sanitized_eprof, command):
    strange_trace()
    text = sanitized_eprof(*command.split(), text=False).stdout.decode()
    assert ESCAPED in text and "\x1b" not in text


def test_names_break_no_format(eprof):
    strange_trace()
    safe = ESCAPED.replace(";", ":")
    assert folded(eprof) == {f"{safe};[truncated];[{safe.partition('/')[2]}];{safe}": 5}
    assert json.loads(eprof("info", "--json").stdout)["notes"] == [STRANGE.decode(errors="replace")]
    assert next(csv.DictReader(eprof("report", "--csv").stdout.splitlines()))["Function"] == ESCAPED
    assert ESCAPED in c_tool("show_top")("trace.eprof").stdout


@pytest.mark.parametrize("command", ["report", "diff trace.eprof trace.eprof", "info"])
@pytest.mark.parametrize("columns", [40, 80])
def test_a_terminal_gets_colour_and_its_width(eprof, command, columns):
    long_name = "函数" * 40
    make_trace(f"sample 300 main;/lib/{'l' * 70}.so!{long_name}\nsample 50 cut:1;f")
    with Terminal(columns) as terminal:
        coloured = terminal.run(eprof, *command.split(), env={"TERM": "vt100", "NO_COLOR": ""})
    with Terminal(columns) as terminal:
        plain = terminal.run(eprof, *command.split(), env={"NO_COLOR": "1"})
    assert coloured != plain == without_escapes(coloured)
    assert max(sum(1 + (unicodedata.east_asian_width(letter) == "W") for letter in line)
               for line in plain.splitlines()) <= columns
    piped = eprof(*command.split()).stdout
    assert "\x1b" not in piped and (long_name in piped or command == "info")


@pytest.mark.parametrize("ignores_sigpipe", [False, True])
@pytest.mark.parametrize("command", ["script", "report --all", "export -f folded"])
def test_a_closed_pipe_is_quiet(eprof, command, ignores_sigpipe):
    make_trace("random 5000 5000 10")
    with eprof.start(*command.split(), restore_signals=not ignores_sigpipe) as process:
        process.stdout.readline()
        process.stdout.close()
        assert process.stderr.read() == "" and process.wait() in (0, -signal.SIGPIPE)


def test_top_prints_plain_tables_in_which_the_past_fades():
    make_trace(f"sample 100 main;f;f\n{REDRAW}\nsample 30 main;g\nemit 1 2\n{REDRAW}\n"
               f"sample 9 main;f\nemit 8 0 0 0 0 restart\nsample 1 h\n{REDRAW}")
    views = [words(view) for view in c_tool("show_top")("trace.eprof").stdout.strip().split("\n\n")]
    assert [view[view.index("Self Total Library Function") + 1:] for view in views] == [
        ["100.00% 100.00% app f"], ["70.00% 70.00% app f", "30.00% 30.00% app g"], ["100.00% 100.00% app h"]]
    assert views[1][0] == "eprof top: 130 samples of cycles, 2 lost, 100.0% complete"


@pytest.mark.parametrize("ending", ["q", signal.SIGTERM, signal.SIGINT])
def test_top_takes_keys_and_restores_the_terminal(ending):
    make_trace("\n".join(f"sample {count} main;f{count}" for count in range(1, 30)) + f"\n{REDRAW}")
    with Terminal(rows=10) as terminal:
        mode = termios.tcgetattr(terminal.slave)
        with c_tool("show_top").start("trace.eprof", stdin=terminal.slave, stdout=terminal.slave) as process:
            terminal.wait_for("\x1b[J")
            assert terminal.text().count("\n") < 10 and "main" not in terminal.text()
            assert termios.tcgetattr(terminal.slave) != mode
            os.write(terminal.master, b"s")
            terminal.wait_for("main")
            if ending == "q":
                os.write(terminal.master, b"q")
            else:
                process.send_signal(ending)
            assert process.wait() == (0 if ending == "q" else -ending)
        assert termios.tcgetattr(terminal.slave) == mode
