"""What `build.sh install` and `build.sh dist` deliver works away from the checkout."""
import os
import re
import shlex
import tarfile
from pathlib import Path

import pytest

from support.build import HOST, TRIPLES, compile_program, runnable
from support.needs import ROOT, require
from support.run import Program, run

build_sh = Program(ROOT / "build.sh")


@pytest.fixture(scope="module")
def prefix(tmp_path_factory):
    folder = tmp_path_factory.mktemp("install")
    build_sh("install", "my prefix", cwd=folder, timeout=None)
    return folder / "my prefix"


@pytest.fixture(scope="module")
def release(tmp_path_factory):
    folder = tmp_path_factory.mktemp("dist")
    build_sh("dist", folder, timeout=None)
    return folder


def only(folder, pattern):
    (path,) = folder.glob(pattern)
    return path


def unpack_tarball(release):
    run("tar", "-xf", only(release, f"*-{HOST}.tar.gz"))
    return only(Path.cwd(), "eprof-*")


def unpack_debian_package(release):
    architecture = run(require("dpkg"), "--print-architecture").stdout.strip()
    run("dpkg", "-x", only(release, f"*_{architecture}.deb"), "root")
    return Path("root/usr").absolute()


def check_installation(top, zoo):
    eprof = Program(top / "bin/eprof")
    eprof("-o", "zoo.eprof", "--", zoo, "leaf", "300")
    assert "z_spin" in eprof("report", "zoo.eprof").stdout
    eprof("--heap", "--", compile_program(top / "share/doc/eprof/docs/examples/grow.c"))
    assert "read_request < main" in eprof("report").stdout
    stutter = compile_program(top / "share/doc/eprof/docs/examples/stutter.c")
    eprof("--off-cpu" if os.geteuid() else "--span=draw_frame", "--", stutter)
    assert "draw_frame" in eprof("report", "--waits").stdout
    for target in TRIPLES:
        assert runnable(top / f"lib/eprof/{target}/eprof", target)("--version").stdout.startswith("eprof ")
    licenses = top / "share/doc/eprof/licenses"
    assert "LESSER GENERAL PUBLIC" in only(licenses, "elfutils-*/COPYING-LGPLV3").read_text()
    assert [len(list(folder.iterdir())) > 0 for folder in licenses.glob("*-*")] == [True] * 6


def test_install(prefix, zoo):
    check_installation(prefix, zoo)


@pytest.mark.parametrize("unpack", [unpack_tarball, unpack_debian_package])
def test_package(release, zoo, unpack):
    check_installation(unpack(release), zoo)


def test_release_is_reproducible(release):
    run("sha256sum", "-c", "SHA256SUMS", cwd=release)
    build_sh("dist", "again", umask=0o077, env={"TZ": "UTC-9"})
    assert Path("again/SHA256SUMS").read_text() == (release / "SHA256SUMS").read_text()


def test_source_tarball_has_what_relinking_takes(release):
    with tarfile.open(only(release, "*-source.tar.gz")) as archive:
        names = {re.sub(r"-\d[^/]*", "", name) for name in archive.getnames()}
    assert names >= {f"eprof/{name}" for name in (
        "build.sh", "prof.c", ".build/libraries.mk", "libraries/musl/configure",
        "libraries/elfutils/libelf/elf_begin.c", "libraries/libiberty/libiberty/safe-ctype.c")}


def verbs_of(eprof):
    return re.findall(r"(?m)^  (\w+)  ", eprof("help").stdout)


def options_of(eprof, verb):
    return set(re.findall(r"(?m)^  (?:-., |    )(--[\w-]+)", eprof(verb, "--help").stdout))


def test_man_page_says_all_that_the_help_does(prefix, eprof):
    page = run(require("groff"), "-man", "-ww", "-Tascii", "-P-cbou", "-rLL=300n",
               prefix / "share/man/man1/eprof.1")
    assert page.stderr == ""
    for verb in verbs_of(eprof):
        section = re.search(rf"(?ms)^EPROF {verb.upper()}\n(.*?)^\S", page.stdout)[1]
        words = {word.rstrip(":") for word in eprof(verb, "--help").stdout.split()[1:]}
        assert not words - {word.rstrip(":") for word in section.split()}


def bash_offers(prefix, *words):
    script = f"""source {shlex.quote(str(prefix))}/share/bash-completion/completions/eprof
        COMP_WORDS=(eprof {shlex.join(words)}) COMP_CWORD={len(words)}
        _eprof; echo "${{COMPREPLY[@]}}" """
    return set(run("bash", "-c", script).stdout.split())


def test_bash_completion(prefix, eprof):
    Path("one.eprof").touch()
    assert bash_offers(prefix, "") == {"help", *verbs_of(eprof)}
    for verb in verbs_of(eprof):
        assert bash_offers(prefix, verb, "--") == {"--help", *options_of(eprof, verb)}
    assert bash_offers(prefix, "--dur") == {"--duration"}
    assert bash_offers(prefix, "report", "o") == {"one.eprof"}
    assert bash_offers(prefix, "export", "--format", "fol") == {"folded"}
    assert bash_offers(prefix, "export", "--format", "=", "fol") == {"folded"}
    assert "sha256sum" in bash_offers(prefix, "-F", "99", "--", "sha2")


def test_zsh_completion_names_every_option(prefix, eprof):
    completion = shlex.quote(str(prefix / "share/zsh/site-functions/_eprof"))
    for verb in verbs_of(eprof):
        specs = run(require("zsh"), "-fc", f"""_arguments() {{ print -rl -- "$@" }}
            words=(eprof {verb} -) CURRENT=3; source {completion}""").stdout
        assert set(re.findall(r"(?m)^\*(--[\w-]+)", specs)) == options_of(eprof, verb)


def test_demo_shows_the_hot_function():
    assert "find_entry" in build_sh("demo").stdout
