/* A unit of split DWARF, in a .dwo file, in an object file or in a .dwp package. libdw knows no packages, and
 * would open whatever path the skeleton names. So it gets a copy of just the unit's entries to walk, and the
 * strings, addresses and ranges that those refer to by index are read here. */
#pragma once

#include "decode/elf/dwarf_file.h"
#include "decode/elf/image_state.h"

struct split_unit {
    struct dwarf_file entries;
    Dwarf_Die root;
    unsigned version;
    unsigned address_size;
    unsigned offset_size;
    struct bytes strings, string_offsets, range_lists, addresses;
    uint64_t base_address;
};

/* The files that an image's split units came from. A zeroed list is empty. */
struct split_files {
    VEC(struct split_file *);
    bool is_lack_told;
};

/* Finds the unit that goes with a skeleton, whose file is `owner`. NULL for an ordinary unit, or when its
 * file is missing, which the notifier hears once. */
struct split_unit *split_unit_open(struct split_files *files, struct image *image,
                                   const struct found_file *owner, const struct dwarf_file *main,
                                   Dwarf_Die *skeleton);
/* Takes NULL. */
void split_unit_close(struct split_unit *unit);
void split_files_free(struct split_files *files);

/* NULL when the attribute is NULL or no string. */
const char *split_unit_string(const struct split_unit *unit, Dwarf_Attribute *attribute);
/* Calls `visit` for each range of code that an entry covers. */
void split_unit_each_range(const struct split_unit *unit, Dwarf_Die *entry,
                           void (*visit)(void *context, uint64_t start, uint64_t end), void *context);
