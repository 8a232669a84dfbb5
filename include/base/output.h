/* The one way in which a verb writes a file. The file is made under a temporary name and then renamed, so a
 * failure loses nothing. What cannot be replaced is added to, and
 * never emptied: a pipe, a device, or the file that standard output or error is redirected to. A file that
 * another eprof is still recording to is refused. */
#pragma once

#include "base/error.h"

#include <limits.h>
#include <stdbool.h>
#include <stdio.h>

/* Each kind adds to the rules of the one before it. */
enum output_kind {
    OUTPUT_TEXT,      /* keeps the earlier file's mode and owner, and follows a symbolic link */
    OUTPUT_BINARY,    /* is refused on a terminal */
    OUTPUT_TRACE,     /* only its owner may read it, and a symbolic link to a file is refused */
    OUTPUT_RECORDING, /* keeps the earlier file as PATH.old, and refuses every link and named pipe */
};

/* A zeroed output is closed. */
struct output {
    FILE *file;
    bool is_regular;     /* it is a file of our own making, which can be synced and read back */
    char path[PATH_MAX]; /* for messages; a recording's is absolute */

    enum output_kind kind;
    bool needs_trimming; /* it is written over an earlier file, whose tail must go */
    bool is_claimed;
    int folder_lock;          /* while it is claimed; may be -1 */
    char target[PATH_MAX];    /* `path`, with its links followed */
    char temporary[PATH_MAX]; /* "" once the file is in place */
};

/* "-" means standard output. So does NULL, except for a recording, which then goes to trace.eprof, here or
 * else in a temporary folder. Close or abandon the output even when this fails. */
enum status output_open(struct output *output, const char *path, enum output_kind kind, struct error *error);
/* Fails if the output `path`, which may be NULL, is the file `input` under any name. */
enum status output_check_spares(const char *path, const char *input, struct error *error);
/* Keeps any other eprof from taking the name until the commit. Fails if one has it already. */
enum status output_claim(struct output *output, struct error *error);
/* Puts the file in place now, for a verb that goes on writing to it. */
enum status output_commit(struct output *output, struct error *error);
/* Puts the file in place if `status` is STATUS_OK and every write worked. Gives the first failure. */
enum status output_close(struct output *output, enum status status, struct error *error);
/* Fails when the --html page `path` could not be written, or would replace the trace. */
enum status output_check_page(const char *path, const char *trace, struct error *error);
/* Closes the file, and removes it unless it was committed. */
void output_abandon(struct output *output);
