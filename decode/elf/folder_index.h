/* The files at any depth below the user's debug folders, by name and by build ID, so that a build tree can
 * be given as it is. A member of a zip archive is listed as "ARCHIVE!/MEMBER". Listed once, when a search has
 * failed in the usual places. */
#pragma once

#include "base/arena.h"
#include "base/map.h"
#include "base/vec.h"
#include "decode/elf/image.h"

/* A zeroed index is empty. */
struct folder_index {
    VEC(const char *) paths;
    struct map by_stem;
    struct map by_build_id; /* read at the first need */
    bool has_build_ids;
    struct arena memory;
    size_t entries_seen;
};

/* `folder` may also be one file. Follows no link to a folder, and stops when memory runs out. */
void folder_index_add(struct folder_index *index, const char *folder);
void folder_index_free(struct folder_index *index);

/* Visits each file whose name agrees with `name` up to the first dot, until `visit` gives true: libx.so.1
 * finds libx.so.1.2, libx.so.debug and libx.sym. */
bool folder_index_visit(const struct folder_index *index, const char *name,
                        bool (*visit)(void *context, const char *path), void *context);
/* The same for each ELF file, whatever its name, that may have this build ID. */
bool folder_index_visit_build(struct folder_index *index, const struct build_id *id,
                              bool (*visit)(void *context, const char *path), void *context);
