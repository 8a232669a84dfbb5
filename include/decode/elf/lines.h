/* Source lines and inlined calls, from the DWARF in an image's file or its debug file. The units' address
 * ranges are indexed at the first look-up, and each unit's own tables at the first look-up inside it.
 * Strings last as long as the image set. Its notifier hears once of DWARF that cannot be opened or held. */
#pragma once

#include "decode/elf/image.h"

enum {
    MAX_INLINE_DEPTH = 128
};

struct source_frame {
    const char *function; /* mangled where DWARF has that name; NULL when unknown */
    const char *file;     /* joined to the compiler's directory; NULL when unknown */
    uint32_t line;        /* 0 when unknown */
    uint32_t column;
    uint32_t discriminator;
    uint32_t function_line; /* where the function is declared; 0 when unknown */
};

/* Fills `frames`, innermost first: the last is the function that was not inlined, and each but the first
 * stands at the call of the one before it. Gives their number, which is 0 without debug information. For a
 * return address, pass the offset less one. */
size_t image_source_frames(struct image *image, uint64_t offset,
                           struct source_frame frames[MAX_INLINE_DEPTH]);

/* The code of one row of a line table. */
struct line_row {
    uint64_t offset;
    uint64_t size;
    const char *file;
    uint32_t line;
};

/* Visits each row that has code and a line, unit by unit, until `visit` gives false. Gives false when the
 * image has no line tables. `visit` must not call this header's functions. */
bool image_each_line(struct image *image, bool (*visit)(void *context, const struct line_row *row),
                     void *context);

/* Whether a source file of the image was modified after the image was built or recorded, so that its lines
 * may have moved. */
bool image_source_is_newer(const struct image *image, const char *path);
/* Tells the notifier if so, once for each path. */
void image_check_source(const struct image *image, const char *path);
