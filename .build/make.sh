#!/usr/bin/env bash
# make.sh VARIANT MAKE-ARGUMENTS...: provides what VARIANT needs, then makes files under build/VARIANT.
# VARIANT is a CPU (static), "system" (the host's libraries) or "sanitize" (those, with sanitizers).
set -euo pipefail
source .build/common.sh

variant=$1
settings=("VARIANT=$variant")
case $variant in
system)
    # Packagers bring their own dependencies, perhaps under other names.
    packages_in system | need_packages || say "trying without them"
    ;;
sanitize) packages_in system sanitize | need_packages ;;
*)
    sysroot=$(.build/sysroot.sh "$variant")
    [[ $variant != arm64 ]] || command -v arm-linux-gnueabihf-gcc >/dev/null ||
        echo gcc-arm-linux-gnueabihf | need_packages
    settings+=("SYSROOT=$sysroot" "TRIPLE=$(triple_of "$variant")")
    ;;
esac
locked "build/$variant/lock" make -f .build/Makefile -j "$jobs" "${settings[@]}" "${@:2}"
