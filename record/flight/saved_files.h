/* The numbered files that a flight recorder writes. It never replaces a file, and deletes only its own. */
#pragma once

#include "base/buffer.h"
#include "base/output.h"
#include "base/vec.h"

struct saved_file {
    unsigned number;
    uint64_t size;
};

/* The caller sets `max_size`, to 0 for no limit, and zeroes the rest. */
struct saved_files {
    uint64_t max_size;
    char pattern[PATH_MAX]; /* the path without a number */
    char latest[PATH_MAX + 16];
    unsigned last_number;
    VEC(struct saved_file) kept; /* the oldest first */
};

/* Checks that files can be written there. `path` is that of -o, or NULL. */
enum status saved_files_prepare(struct saved_files *files, const char *path, struct error *error);
/* Writes the parts as one file, which `latest` then names. They must fit within `max_size`. */
enum status saved_files_add(struct saved_files *files, const struct bytes *parts, size_t count,
                            struct error *error);
