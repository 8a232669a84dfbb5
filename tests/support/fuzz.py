"""Runs the libFuzzer targets: briefly as tests, and at length for `./build.sh fuzz`."""
import shutil
import sys
import tempfile
from pathlib import Path

import pytest

from support.build import SANITIZED, make
from support.c_tests import CTest
from support.needs import ROOT
from support.run import run

FUZZ = ROOT / "tests/fuzz"
QUICK_RUNS = 3000
DEFAULT_SECONDS = 60
# Nothing writes their chunk of tables any more.
LISTED_TRACES = [ROOT / f"tests/traces/version-{name}.eprof" for name in ("1-snapshot", "2-listed")]
LIMITS = ("-timeout=30", "-rss_limit_mb=2048", "-malloc_limit_mb=1024", "-close_fd_mask=3")


def fuzzer(name):
    return make(SANITIZED, f"tests/fuzz/fuzz_{name}")


def generate_seeds(name, folder):
    """Runs seeds_NAME.c or seeds_NAME.py, which fills the empty folder that it runs in."""
    folder.mkdir(parents=True)
    if (FUZZ / f"seeds_{name}.c").exists():
        make(SANITIZED, f"tests/fuzz/seeds_{name}")(*LISTED_TRACES, cwd=folder)
    else:
        run(sys.executable, FUZZ / f"seeds_{name}.py", folder, cwd=folder, env={"PYTHONPATH": ROOT / "tests"})
    assert any(folder.iterdir()), f"seeds_{name} wrote no seed"


def fuzz_arguments(name, work):
    """Options and input folders for a run that keeps its state in `work`."""
    shutil.rmtree(work / "seeds", ignore_errors=True)
    generate_seeds(name, work / "seeds")
    (work / "corpus").mkdir(exist_ok=True)
    artifacts = ROOT / "build/fuzz" / name
    artifacts.mkdir(parents=True, exist_ok=True)
    dictionary = [f"-dict={path}" for path in FUZZ.glob(f"{name}.dict")]
    return [*LIMITS, *dictionary, f"-artifact_prefix={artifacts}/", work / "corpus", work / "seeds",
            *FUZZ.glob(f"findings/{name}")]


def quick_run(name):
    """libFuzzer replays every seed and finding before it mutates them."""
    with tempfile.TemporaryDirectory(prefix="eprof-fuzz-") as work:
        fuzzer(name)("-seed=1", f"-runs={QUICK_RUNS}", "-reload=0", "-verbosity=0",
                     *fuzz_arguments(name, Path(work)), cwd=work)


class FuzzFile(pytest.File):
    def collect(self):
        name = self.path.stem.removeprefix("fuzz_")
        yield CTest.from_parent(self, name="quick_run", check=lambda: quick_run(name))


def long_run(name, seconds):
    """Grows build/fuzz/NAME/corpus. Returns whether the target held."""
    work = ROOT / "build/fuzz" / name
    arguments = fuzz_arguments(name, work)
    with open(work / "log", "w") as log, fuzzer(name).start(
            f"-max_total_time={seconds}", *arguments, cwd=work, stdout=log, stderr=log) as process:
        held = process.wait() == 0
    lines = (work / "log").read_text(errors="replace").splitlines()
    if held:
        print(f"{name}: {next(line for line in reversed(lines) if 'DONE' in line)}", flush=True)
    else:
        print(*lines[-60:], f"{name}: FAILED. Fix it, then keep the input in tests/fuzz/findings/{name}/.",
              sep="\n", flush=True)
    return held


def main(arguments):
    seconds = int(arguments.pop()) if arguments and arguments[-1].isdigit() else DEFAULT_SECONDS
    known = sorted(path.stem.removeprefix("fuzz_") for path in FUZZ.glob("fuzz_*.c"))
    for name in set(arguments) - set(known):
        sys.exit(f"build.sh: no fuzz target '{name}'. There are: {' '.join(known)}")
    results = [long_run(name, max(seconds, 1)) for name in arguments or known]
    print(f"{results.count(True)} passed, {results.count(False)} failed")
    return 0 if all(results) else 1


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
