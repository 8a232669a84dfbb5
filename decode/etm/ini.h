/* The .ini files of a trace folder, as debuggers write them and people then save them: any line ends, a byte
 * order mark, spaces, quotes, any letter case, and comments after ; or #. UTF-16 is refused. */
#pragma once

#include "base/buffer.h"
#include "base/error.h"
#include "base/vec.h"

enum {
    INI_MAX_SIZE = 1 << 20
};

struct ini_entry {
    struct bytes section;
    struct bytes key; /* without a note in parentheses, as in TRCIDR0(0x78) */
    struct bytes value;
};

/* A zeroed one is empty. The entries of one section header share the pointer in `section`. */
struct ini {
    struct buffer text;
    VEC(struct ini_entry) entries;
};

/* Call ini_free even when it fails. */
enum status ini_read(struct ini *ini, const char *path, struct error *error);
void ini_free(struct ini *ini);

/* These ignore letter case. */
bool ini_equal(struct bytes a, struct bytes b);
bool ini_is(struct bytes text, const char *word);
bool ini_starts_with(struct bytes text, const char *prefix);
/* The first such value; none when it is missing. */
struct bytes ini_value(const struct ini *ini, struct bytes section, const char *key);
