/* The kernel's small text files in /sys and /proc. Paths are printf formats. Any of them may be missing
 * or forbidden, as most are on Android, so every caller has an answer for a failure. */
#pragma once

#include "arch/arch.h"
#include "base/arena.h"
#include "base/buffer.h"
#include "base/error.h"
#include "base/vec.h"

#define PMU_FOLDER "/sys/bus/event_source/devices"
#define SYSCTL_FOLDER "/proc/sys/kernel"

struct sysfs_line {
    char text[512];
};

struct name_list {
    const char **items;
    size_t count;
    size_t capacity;
};

/* Appends a whole file. Fails as file_read does. */
enum status sysfs_read(struct buffer *content, const char *path, ...) __attribute__((format(printf, 2, 3)));
/* The content without the white space around it; "" on failure. */
bool sysfs_line(struct sysfs_line *line, const char *path, ...) __attribute__((format(printf, 2, 3)));
/* A decimal or 0x number, perhaps negative; `otherwise` on failure. */
int64_t sysfs_number(int64_t otherwise, const char *path, ...) __attribute__((format(printf, 2, 3)));
/* Fills an empty list with a folder's entries, in natural order. The list and its names live in `memory`.
 * Fails with STATUS_NOT_FOUND, STATUS_DENIED or STATUS_NO_MEMORY. */
enum status sysfs_list(struct name_list *names, struct arena *memory, const char *path, ...)
    __attribute__((format(printf, 3, 4)));
bool sysfs_exists(const char *path, ...) __attribute__((format(printf, 1, 2)));

/* The kernel's architecture, which for a 32-bit eprof may differ from its own. */
const struct arch *kernel_arch(void);
