/* The directory of a zip archive, such as an APK. Members that are stored or deflated are found, and only
 * the stored ones can be mapped. ZIP64 is not read: Android installs no such package. */
#pragma once

#include "base/cursor.h"

struct zip_member {
    struct bytes name;
    struct bytes content; /* as it lies in the archive */
    uint64_t offset;      /* of the content */
    bool is_deflated;
};

/* Empty for anything but an archive. */
struct cursor zip_directory(struct bytes archive);
/* False after the last member. */
bool zip_next(struct bytes archive, struct cursor *directory, struct zip_member *member);

bool zip_find_named(struct bytes archive, const char *name, struct zip_member *member);
/* The stored member whose content holds the archive's byte at `offset`. */
bool zip_find_at(struct bytes archive, uint64_t offset, struct zip_member *member);
