/* A short command is gone before its samples are read, and with it the way to its files, if it ran in a
 * chroot or was deleted. So a thread hears of each exec at once, and notes the process's root and holds its
 * program for a moment. Only root may watch all CPUs, and for others these functions find nothing. */
#pragma once

#include "decode/elf/image.h"

void exec_watch_start(void);
void exec_watch_stop(void);

/* These two give a descriptor, or -1. */
int exec_watch_open_root(uint32_t pid);
int exec_watch_open_program(const struct mapped_file *mapped);
