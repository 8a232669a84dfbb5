/* A source file on this machine, and the lines of it that are worth showing. */
#pragma once

#include "report/profile/keyed_sums.h"
#include "report/profile/profile.h"

struct source_file {
    struct bytes content;
    bool is_found;
    bool is_newer; /* than the program */
};

/* The file of a label with a line, at its own path or under --symfs. Close it even if it was not found. */
struct source_file source_file_open(const struct profile *profile, const struct label *line);
void source_file_close(struct source_file *file);

/* Visits the lines of `rows`, whose second keys are line numbers in order, and `context` lines around each.
 * `row` is NULL for those. Gives the first row that is past the end of the file. */
const struct keyed_row *source_file_visit(const struct source_file *file, const struct keyed_row *rows,
                                          const struct keyed_row *end, uint64_t context,
                                          void (*visit)(void *state, const struct keyed_row *row,
                                                        uint64_t number, struct bytes text),
                                          void *state);
/* A sentence on why the text may not be what was compiled; "" if nothing says so. */
const char *source_file_doubt(const struct source_file *file, bool is_short);

/* Puts a line of code into an empty buffer: tabs become spaces, and trailing white space goes. */
void source_append_line(struct buffer *out, struct bytes line);
