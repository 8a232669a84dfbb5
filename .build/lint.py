"""lint.py [--format] [PATH...]: lints or formats the given files and folders, or the whole tree."""
import hashlib
import os
import re
import shlex
import subprocess
import sys
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from functools import cache, partial
from pathlib import Path

# A check returns its complaints, or "" when it has none.
Check = Callable[[], str]

CACHE = Path(os.environ["EPROF_CACHE"])
C_SUFFIXES = (".c", ".h", ".cc", ".cpp")
# A quarter of the default budget of paths for each function, which keeps the whole tree within minutes.
ANALYSER_BUDGET = ["-Xclang", "-analyzer-config", "-Xclang", "max-nodes=50000"]
# A file that tests one of these is also checked as that CPU's compiler sees it.
CPU_MACROS = {"__aarch64__": "aarch64-linux-gnu", "__arm__": "arm-linux-gnueabihf"}

# A folder may include itself and the folders on earlier lines.
LAYERS = [
    ["base"],
    ["arch"],
    ["preload"],
    ["decode/elf"],
    ["decode/model"],
    ["decode/unwind"],
    ["decode/runtime"],
    ["decode/kernel"],
    ["decode/machine"],
    ["decode/trace", "decode/perf_data", "decode/etm", "decode/spe"],
    ["decode/input"],
    ["record", "report"],
    ["prof.c"],
]
RANKS = {folder: rank for rank, folders in enumerate(LAYERS) for folder in folders}
LIBRARY_CALLERS = {"libelf.h": "decode/elf", "gelf.h": "decode/elf", "elfutils/libdw.h": "decode/elf"}

# "Arm" alone is also the maker of cores and of formats, as in MAKER_ARM and SECTION_ARM_EXIDX.
CPU = r"(?i:arm64|aarch64|x86(?:[_-]64)?|amd64|i[3-6]86|riscv\d*)"
CPU_NAME = re.compile(rf'"(?:{CPU}|arm)"|(?:\w*_)?{CPU}(?:_\w*)?|ARCH_(?!UNKNOWN|LIMIT)\w+|EM_\w+'
                      r"|__arm__|(?i:arm)_\w+|\w+_arm")
C_TOKEN = re.compile(r"""/\*.*?\*/|//[^\n]*|"(?:\\.|[^"\\])*"|'(?:\\.|[^'\\])*'|\w+""", re.DOTALL)


def complaints(*command: object) -> str:
    words = [str(word) for word in command]
    result = subprocess.run(words, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, errors="replace")
    if result.returncode == 0:
        return ""
    return re.sub(r"(?m)^\d+ warnings? .*generated\.\n", "", result.stdout) or f"{words[0]} failed\n"


@cache
def output(*command: str) -> str:
    return subprocess.run(command, stdout=subprocess.PIPE, text=True, check=True).stdout


def files_under(paths: list[str]) -> list[Path]:
    for path in paths:
        if not os.path.exists(path):
            sys.exit(f"build.sh: there is no file {path}")
    names = output("git", "ls-files", "-z", "--cached", "--others", "--exclude-standard", "--", *paths)
    return [Path(name) for name in sorted(set(names.split("\0"))) if os.path.isfile(name)]


def compile_flags(source: Path) -> list[str]:
    """A folder whose C needs other flags has a script called lint-flags that prints them."""
    hook = source.parent / "lint-flags"
    if hook.exists():
        return shlex.split(output(str(hook)))
    if source.parts[:2] == ("tests", "programs"):
        return ["-Wall", "-Wextra", "-Wno-unknown-attributes"]
    flags = output(*"make -f .build/Makefile VARIANT=system OUT=build/lint language-flags".split()).split()
    return [*flags, "-Itests"] if source.parts[0] == "tests" else flags


def tidy_key(source: Path, flags: list[str]) -> str:
    """Covers all that clang-tidy reads, so that a clean result can be remembered."""
    key = hashlib.sha256(repr((flags, output("clang-tidy", "--version"))).encode())
    rule = subprocess.run(["clang", "-M", *flags, source], capture_output=True, text=True).stdout
    configs = [folder / ".clang-tidy" for folder in source.parents]
    for path in (source, *configs, *map(Path, rule.split())):
        if path.is_file():
            key.update(bytes(path) + path.read_bytes())
    return key.hexdigest()


def tidy(source: Path, *target: str) -> str:
    flags = [*target, *compile_flags(source), "-Werror", *ANALYSER_BUDGET]
    stamp = CACHE / "tidy" / tidy_key(source, flags)
    if stamp.exists():
        return ""
    found = complaints("clang-tidy", "--quiet", source, "--", *flags)
    if not found:
        stamp.parent.mkdir(parents=True, exist_ok=True)
        stamp.touch()
    return found


def folder_of(path: str) -> str:
    """The folder of LAYERS that holds a source or a header, if any does."""
    parts = os.path.normpath(path).removeprefix("include/").split("/")
    return "/".join(parts[:2]) if parts[0] == "decode" else parts[0]


def include_fault(path: Path, header: str) -> str | None:
    mine, theirs = folder_of(str(path)), folder_of(header)
    if LIBRARY_CALLERS.get(header, mine) != mine:
        return f"only {LIBRARY_CALLERS[header]} may use {header}"
    if header.startswith(".") or "/../" in header:
        return "a header is named by its path from the top, or from include/"
    if theirs in RANKS and theirs != mine and RANKS[theirs] >= RANKS[mine]:
        return f"{mine} may not include {theirs}"
    if os.path.exists(header) and (theirs != mine or path.parts[0] == "include"):
        return f"{header} is private to {theirs}; move it to include/ if others need it"
    return None


def cpu_names(text: str) -> Iterator[tuple[int, str]]:
    for token in C_TOKEN.finditer(text):
        if CPU_NAME.fullmatch(token[0]) and "NOT A CPU" not in text[token.end():].partition("\n")[0]:
            yield text.count("\n", 0, token.start()) + 1, f"{token[0]} names a CPU; ask its table in arch/"


def layer_faults(path: Path) -> Iterator[tuple[int, str]]:
    if folder_of(str(path)) not in RANKS:
        yield 1, "its folder has no place in LAYERS"
        return
    for number, line in enumerate(path.read_text().splitlines(), 1):
        match = re.match(r'\s*#\s*include\s*["<]([^">]+)', line)
        if match and (fault := include_fault(path, match[1])):
            yield number, fault
    if folder_of(str(path)) != "arch":
        yield from cpu_names(path.read_text())


def layering(paths: list[Path]) -> str:
    product = [path for path in paths if path.parts[0] not in ("tests", "docs")]
    return "".join(f"{path}:{number}: error: {fault} [layers]\n"
                   for path in product for number, fault in layer_faults(path))


def is_shell(path: Path) -> bool:
    with path.open("rb") as file:
        return path.suffix in (".sh", ".bash") or bool(re.match(rb"#!.*\b(ba)?sh\b", file.readline(80)))


def checks(files: list[Path]) -> Iterator[Check]:
    c_files = [path for path in files if path.suffix in C_SUFFIXES]
    python = [path for path in files if path.suffix == ".py"]
    tools: list[tuple[str, list[Path]]] = [
        ("clang-format --dry-run -Werror", c_files),
        ("shellcheck -x", [path for path in files if is_shell(path)]),
        (f"{sys.executable} -m flake8", python),
        (f"{sys.executable} -m mypy --strict --cache-dir build/mypy",
         [path for path in python if path.parts[0] != "tests"]),
    ]
    for command, paths in tools:
        if paths:
            yield partial(complaints, *command.split(), *paths)
    if any(path.parts[0] == "report" and path.suffix in (".js", ".ts") for path in files):
        yield partial(complaints, ".build/javascript/lint.sh")
    yield partial(layering, c_files)
    # The largest first, so that no core idles at the end.
    for source in sorted(c_files, key=os.path.getsize, reverse=True):
        if source.suffix != ".c":
            continue
        yield partial(tidy, source)
        for macro, triple in CPU_MACROS.items():
            if macro in source.read_text() or source.parts[0] == "preload":
                yield partial(tidy, source, f"--target={triple}")


def lint(files: list[Path]) -> bool:
    Path("build/lint").mkdir(parents=True, exist_ok=True)
    failures = 0
    with ThreadPoolExecutor(int(os.environ["JOBS"])) as pool:
        for future in [pool.submit(check) for check in checks(files)]:
            found = future.result()
            print(found, end="", flush=True)
            failures += bool(found)
    print(f"lint: {len(files)} files, " + (f"{failures} checks failed" if failures else "clean"))
    return not failures


def main(arguments: list[str]) -> int:
    if arguments[:1] != ["--format"]:
        return 0 if lint(files_under(arguments)) else 1
    sources = [path for path in files_under(arguments[1:]) if path.suffix in C_SUFFIXES]
    return subprocess.call(["clang-format", "-i", *sources]) if sources else 0


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
