/* Places in the programs that users name for probes and filters. */
#pragma once

#include "base/error.h"

#include <stdint.h>

/* A stretch of a file. */
struct program_range {
    uint64_t offset;
    uint64_t size;
};

/* The full path, to be freed; or NULL with errno set. A name without a slash is in the working directory or
 * else, as a command is, on PATH. */
char *program_find(const char *name);
/* The same, but a name without a slash is only on PATH. */
char *program_find_command(const char *name);

/* These fail with STATUS_USAGE when the file has no such place. */
enum status program_function(const char *path, const char *name, struct program_range *range,
                             struct error *error);
/* Finds the file's executable segment. */
enum status program_code(const char *path, struct program_range *range, struct error *error);
/* Turns a virtual address, as nm prints it, into a file offset. */
enum status program_offset_of(const char *path, uint64_t address, uint64_t *offset, struct error *error);
