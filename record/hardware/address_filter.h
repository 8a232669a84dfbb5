/* Turns the text of --filter into the kernel's address filters.
 *
 *     item  = ["filter" | "start" | "stop"] place ["@" FILE]  |  FILE
 *     place = FUNCTION | "*" | ADDRESS "-" ADDRESS | (FUNCTION | OFFSET) ["/" (FUNCTION | SIZE)]
 *
 * Commas separate items. FILE may be "[kernel]". A zeroed filter is empty. */
#pragma once

#include "base/buffer.h"
#include "base/vec.h"
#include "decode/elf/image.h"

struct address_filter {
    struct buffer text;
    size_t comparators; /* that it takes */
    VEC(int) files;     /* the text names them by descriptor, since it cannot hold a space or a comma */
};

/* `program` stands in for a missing FILE, and is NULL for a recording of whole CPUs. `images` names the
 * running kernel's functions. */
enum status address_filter_add(struct address_filter *filter, const char *text, const char *program,
                               struct image_set *images, struct error *error);
enum status address_filter_apply(struct address_filter *filter, int event_fd, struct error *error);
void address_filter_free(struct address_filter *filter);
