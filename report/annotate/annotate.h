/* One function's samples, beside its source and its instructions. */
#pragma once

#include "report/views/views.h"

struct annotation {
    const struct profile *profile; /* loaded by address, with lines and inlined frames */
    struct measure measure;
    const struct label *function;
    const char *rival; /* another function that the pattern matches, or NULL */
    uint64_t self;     /* with the code that was inlined into it */
    uint64_t total;
    struct keyed_sums lines;   /* sums: total, self, and a label that has the line */
    struct keyed_sums inlined; /* by the label of the innermost inlined line */
    struct keyed_sums frames;  /* by sampled frame */
};

enum {
    ANNOTATED_TOTAL,
    ANNOTATED_SELF,
    ANNOTATED_LABEL
};

/* Takes the hottest function that `pattern` matches, or the hottest of all for NULL. Call annotation_free
 * even when it fails. */
enum status annotation_gather(struct annotation *annotation, const struct profile *profile,
                              const char *pattern, struct error *error);
void annotation_free(struct annotation *annotation);

/* `context` is the number of cold lines or instructions to show on each side of a hot one. */
enum status annotation_print_source(const struct terminal *terminal, struct annotation *annotation,
                                    size_t context, struct error *error);
/* `objdump` is the program to run, or NULL to look for one that knows the CPU. */
enum status annotation_print_instructions(const struct terminal *terminal, struct annotation *annotation,
                                          size_t context, const char *objdump, struct error *error);

/* Adds a cell with a line of code: tabs become spaces, and trailing white space goes. */
void table_code(struct table *table, struct bytes line);
