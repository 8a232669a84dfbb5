/* The CPUs, each with its table. Traces store their numbers, so a new one goes at the end. */
#pragma once

#include "arch/arch.h"

#define EACH_ARCH(X)            \
    X(ARCH_ARM64, arm64_arch)   \
    X(ARCH_ARM, arm_arch)       \
    X(ARCH_X86_64, x86_64_arch) \
    X(ARCH_X86, x86_arch)

#define ARCH_NUMBER(id, table) id,
#define ARCH_TABLE(id, table) table,
enum {
    ARCH_BEFORE_FIRST, /* ARCH_UNKNOWN */
    EACH_ARCH(ARCH_NUMBER) ARCH_COUNT
};
extern const struct arch EACH_ARCH(ARCH_TABLE) unknown_arch;

extern const char arm64_syscalls[], arm_syscalls[], x86_64_syscalls[], x86_syscalls[];
