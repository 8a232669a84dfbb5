/* Where a verb's result goes. A file is written under another name and put in place only when it is
 * whole, so a failure loses nothing, even when the output is also an input. */
#pragma once

#include "base/buffer.h"
#include "base/error.h"

#include <stdio.h>

enum output_kind {
    OUTPUT_TEXT,
    OUTPUT_BINARY, /* refused on a terminal */
    OUTPUT_TRACE,  /* the same, and readable only by its owner */
};

struct output {
    FILE *file;
    const char *path; /* for messages */
    struct buffer temporary_path;
};

/* NULL and "-" mean standard output. Call output_close even when it fails. */
enum status output_open(struct output *output, const char *path, enum output_kind kind, struct error *error);
/* Keeps the file if `status` is STATUS_OK and every write worked; gives the first failure. */
enum status output_close(struct output *output, enum status status, struct error *error);
