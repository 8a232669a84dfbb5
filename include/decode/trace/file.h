/* Where a recording goes. The file is made under a temporary name, readable only by its owner, and takes its
 * place once the recording has started; what was there is kept as PATH.old. A symbolic link is never
 * followed. */
#pragma once

#include "base/buffer.h"
#include "base/error.h"

struct trace_file {
    int fd;
    bool is_regular;
    struct buffer path;           /* in full, for messages */
    struct buffer temporary_path; /* empty once the file is in place */
};

/* `path` is NULL for the default, or "-" for standard output. Close the file even when it fails. */
enum status trace_file_open(struct trace_file *file, const char *path, struct error *error);
enum status trace_file_commit(struct trace_file *file, struct error *error);
/* Removes a file that was never committed. */
void trace_file_close(struct trace_file *file);
