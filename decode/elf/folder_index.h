/* The files at any depth below the user's debug folders, by name, so that a build tree can be given as it
 * is. Listed once, when a search has failed in the usual places. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

enum {
    MAX_FOLDER_DEPTH = 32,
    MAX_FOLDER_ENTRIES = 2000000
};

/* NULL when memory runs out. Follows no link to a folder. */
struct folder_index *folder_index_create(const char *const *folders, size_t count);
void folder_index_free(struct folder_index *index);

/* Visits each file whose name agrees with `name` up to the first dot, until `visit` gives true: libx.so.1
 * finds libx.so.1.2, libx.so.debug and libx.sym. */
bool folder_index_visit(const struct folder_index *index, const char *name,
                        bool (*visit)(void *context, const char *path), void *context);
