/* The directory of a zip archive, such as an APK. Only members stored without compression can be mapped,
 * so only those are found. ZIP64 is not read: Android installs no such package. */
#pragma once

#include "base/cursor.h"

struct zip_member {
    struct bytes name;
    struct bytes content;
    uint64_t offset; /* of the content, in the archive */
};

bool zip_find_named(struct bytes archive, const char *name, struct zip_member *member);
/* The member whose content holds the archive's byte at `offset`. */
bool zip_find_at(struct bytes archive, uint64_t offset, struct zip_member *member);
