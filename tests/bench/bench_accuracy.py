"""How right are the stacks? Prints the tables of docs/unwinding.md.

EPROF_ACCURACY may name the parts to run: host-zoo host-programs board-zoo board-programs perf speed.
EPROF_BUILDS and EPROF_MODES narrow the zoo's matrix, and EPROF_SCENE_MS sets a scene's length.
"""
import os
import re
import shutil
import sys
from pathlib import Path

from support import zoo
from support.accuracy import Device, Host, complete_share, folded, install_zoo, record, score_scene
from support.board import boot
from support.build import HOST, PROGRAMS, compile_program
from support.needs import require
from support.run import run
from support.samples import SP, Cases, frames

ALL_PARTS = "host-zoo host-programs board-zoo board-programs perf speed"
PARTS = os.environ.get("EPROF_ACCURACY", ALL_PARTS).split()
MILLISECONDS = int(os.environ.get("EPROF_SCENE_MS", 500))
MANY_TASKS = ("threads", "forks")
ROOTS = {"_start", "thread_start", "clone", "clone3", "__clone", "__clone3", "__GI___clone3",
         "_dl_start_user", "__libc_start_main", "__libc_start_main_impl", "start_thread"}


def perf_script(machine, mode, command, fields="comm,ip,sym"):
    machine.shell(f"perf record -q -N -F 999 --call-graph {mode} -o perf.data -- {command}", timeout=900)
    return machine.shell(f"perf script --no-inline -F {fields} -i perf.data", timeout=900).stdout


def duration(scene):
    return MILLISECONDS * (2 if scene in MANY_TASKS else 1)


def print_scores(name, mode, scores):
    short = {scene: score for scene, score in scores.items()
             if score.exact < (95 if scene in MANY_TASKS else 98)}
    misses = ", ".join(f"{scene} {score.exact:.0f}" for scene, score in short.items())
    print(f"| {name} | {mode} | {sum(s.samples for s in scores.values()):,} | {len(scores) - len(short)} "
          f"| {max(s.wrong for s in scores.values()):.1f} | {misses} |", flush=True)
    for scene, score in scores.items():
        if score.wrong:
            print(f"{name} {mode} {scene}, wrong: {score.commonest_wrong[-300:]}", file=sys.stderr)


def score_scenes(machine, program, mode):
    """One recording serves all scenes that stay in one process, since starting is slow on the board."""
    scenes = [scene for scene in zoo.TRUE_STACKS if scene != "forks"]
    script = "; ".join(f"{program} {scene} {duration(scene)} & echo $! >&3; wait" for scene in scenes)
    trace = record(machine, f"-F 999 --call-graph {mode}", f"sh -c '{script}' 3>pids")
    pids = machine.shell("cat pids").stdout.split()
    scores = {scene: zoo.score(scene, folded(trace, "--pid", pid)) for scene, pid in zip(scenes, pids)}
    for scene in zoo.TRUE_STACKS:
        if scene not in scores or scores[scene].misses_scene:
            scores[scene] = score_scene(machine, program, scene, mode, duration(scene))
    return scores


def zoo_table(machine, peer_modes):
    print("| Build | Mode | Samples | Scenes exact | Most wrong, % | Other scenes, % exact |")
    print("|---" * 6 + "|")
    names = os.environ.get("EPROF_BUILDS", "").split() or machine.builds
    programs = {name: install_zoo(machine, name) for name in names}
    for mode in os.environ.get("EPROF_MODES", "auto full fp").split():
        for name, program in programs.items():
            print_scores(name, mode, score_scenes(machine, program, mode))
    for name, program in programs.items():
        for mode in peer_modes.get(name, ()) if "perf" in PARTS else ():
            print_scores(name, f"perf {mode}", {
                scene: zoo.score(scene, perf_script(machine, mode, f"{program} {scene} {duration(scene)}"),
                                 zoo.perf_script) for scene in zoo.TRUE_STACKS})


def reaches_start_code(sample):
    """perf marks no stack as cut, so one counts as complete when its root is in the start code. That has no
    names in a stripped libc or loader, so two outermost frames in one of those count too."""
    frames = [line.split() for line in sample.strip().splitlines()[1:]]
    roots = [frame for frame in frames if len(frame[0]) < 16][-3:]  # kernel addresses are longer
    return (not roots or any(frame[1] in ROOTS for frame in roots)
            or len(roots) > 1 and all(re.search(r"/(libc\.so|ld-linux)", frame[-1]) for frame in roots[-2:]))


def perf_complete_share(machine, command):
    samples = list(filter(str.strip, perf_script(machine, "dwarf", command, "comm,ip,sym,dso").split("\n\n")))
    return 100 * sum(map(reaches_start_code, samples)) / len(samples)


def program_table(machine, commands):
    print("| Program | Samples | eprof, % complete | perf dwarf, % complete |\n|---|---|---|---|")
    for name, command in commands.items():
        samples, share = complete_share(record(machine, "-F 999", command))
        peer = perf_complete_share(machine, command)
        print(f"| {name} | {samples} | {share:.1f} | {peer:.1f} |", flush=True)


def host_programs():
    commands = {"g++ -O2 on `<regex>`": f"g++ -O2 -c {PROGRAMS}/regex_use.cc -o regex.o",
                "C++, `std::regex`": f"{compile_program('regex_use.cc')} 100000"}
    if shutil.which("rustc"):
        run("rustc", "-O", PROGRAMS / "word_count.rs")
        commands["Rust, four threads"] = "./word_count"
    return commands


def board_programs(board):
    Path("load.sql").write_text(
        "create table t as with recursive n(i) as (select 1 union all select i + 1 from n limit 60000) "
        "select i, hex(i * 7919 % 10007) h from n; create index x on t(h); "
        "select count(*) from t a join t b using (h);")
    Path("load.py").write_text("def fib(n): return n if n < 2 else fib(n - 1) + fib(n - 2)\n"
                               "fib(24), sorted((str(i * 7919 % 10007) for i in range(100000)), key=int)\n")
    return {"sqlite3": f"sqlite3 :memory: '.read {board.push('load.sql')}'",
            "xz": "xz -1 -T2 -c /usr/bin/python3.11 >/dev/null",
            "python3": f"python3 {board.push('load.py')}"}


def speed():
    for cpu in ("arm64", "x86_64"):
        cases = Cases(cpu)
        stack = frames(*["in_framed", "in_other"] * 21, "in_framed", "in__start")
        script = cases.script(pc="in_framed", sp=SP, fp=SP, stack=stack)
        unwound, nanoseconds = cases.run([*script, "unwind", "bench 100000"], HOST)
        print(f"{len(unwound.split()) - 1} frames of {cpu} from the rule cache: {nanoseconds} ns")


def main():
    require("perf")
    if "speed" in PARTS:
        speed()
    if "host-zoo" in PARTS:
        zoo_table(Host(), {"gcc": ["dwarf"], "musl": ["dwarf"]})
    if "host-programs" in PARTS:
        program_table(Host(), host_programs())
    if "board-zoo" in PARTS or "board-programs" in PARTS:
        with boot() as board:
            if "board-programs" in PARTS:
                program_table(Device(board), board_programs(board))
            if "board-zoo" in PARTS:
                zoo_table(Device(board), {"gcc": ["fp", "dwarf"], "gcc-signed-omit": ["dwarf"]})


if __name__ == "__main__":
    main()
