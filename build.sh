#!/usr/bin/env bash
# Usage: ./build.sh [COMMAND]
#
#   [x86_64|arm64|arm]...      build the static build/ARCH/eprof (default: this machine's CPU)
#   --system                   build build/system/eprof with the host's compiler and libraries
#   demo                       profile a small example and show the report
#   install PREFIX             install eprof, the device executables, the man page and completions
#   dist [FOLDER]              make a release (default: in build/dist)
#
#   test [FILTER...]           run the tests; FILTER is part of a path, or of FILE::NAME
#   lint [PATH...]             check the format and run the linters
#   format [PATH...]           reformat C sources in place
#   fuzz [NAME...] [SECONDS]   run the fuzz targets, each for SECONDS (default: all, 60)
#   bench [NAME...]            run the benchmarks
#   board [KERNEL] [COMMAND]   boot an emulated arm64 board, and run COMMAND or a shell with adb set up
#
# docs/building.md has the details.
set -euo pipefail
caller=$PWD
[[ ! ${EPROF_SOURCES:-} ]] || EPROF_SOURCES=$(realpath -m "$EPROF_SOURCES")
cd "$(dirname "$(readlink -f "$0")")"
source .build/common.sh

usage() {
    sed -n '2,/^[^#]/s/^# \?//p' build.sh
}

refuse() {
    say "$1"
    usage >&2
    exit 2
}

from_caller() {
    (cd "$caller" && realpath -ms -- "$1")
}

build() {
    local variant
    for variant; do
        .build/make.sh "$variant" "build/$variant/eprof"
        echo "build/$variant/eprof: $(stat -c %s "build/$variant/eprof") bytes"
    done
}

lint() {
    packages_in lint system sanitize | need_packages
    EPROF_CACHE=$cache JOBS=$jobs exec "$python" .build/lint.py "$@"
}

# run_support MODULE ARGUMENTS...: a module of tests/support, as a program.
run_support() {
    packages_in runner | need_packages
    export PYTHONPATH=$PWD/tests PYTHONPYCACHEPREFIX=$PWD/build/pycache
    cd "$caller"
    exec "$python" -m "support.$1" "${@:2}"
}

case ${1:-$host_arch} in
x86_64 | arm64 | arm) build "${@:-$host_arch}" ;;
--system) build system ;;
demo | test) exec ".build/$1.sh" "${@:2}" ;;
install)
    [[ $# == 2 && $2 == [^-]* ]] || refuse "install takes one PREFIX, such as ~/.local or /usr/local"
    exec .build/install.sh "$(from_caller "$2")"
    ;;
dist) exec .build/dist.sh "$(from_caller "${2:-$PWD/build/dist}")" ;;
lint) lint "${@:2}" ;;
format) lint --format "${@:2}" ;;
fuzz | board) run_support "$@" ;;
bench)
    packages_except 'lint|board' | need_packages || say "some benchmarks will be skipped"
    run_support bench_runner "${@:2}"
    ;;
help | -h | --help) usage ;;
*) refuse "unknown command or CPU '${1:-$host_arch}'" ;;
esac
