/* Asks the kernel to name one of its own addresses. Printing /proc/kallsyms costs it a tenth of a second on
 * a fast machine and many times that on a board, and a profile needs only a few hundred of those names. So a
 * BPF program of one call, attached to nothing, formats each address with %pS. That takes Linux 5.13, and
 * CAP_BPF with CAP_PERFMON. */
#pragma once

#include "decode/elf/image.h"

/* This is a kernel_describer. The program is loaded at the first call, and stays. */
bool kernel_lookup(uint64_t address, char text[KERNEL_DESCRIPTION_SIZE]);
