/* The names of a process's JIT code. They are gathered into its image's added names from perf-PID.map, a
 * jitdump file and ART's debug descriptor, all of which grow while the process runs. */
#pragma once

#include "decode/elf/added_names.h"

bool jit_find_symbol(struct image *image, uint64_t address, struct symbol *symbol);
/* Notes a mapping that leads to names: a jitdump file or libart. These two give false when memory runs out.
 */
bool jit_notice_mapping(struct image *file, const struct mapped_file *mapped);
bool jit_inherit(struct image *child, struct image *parent);
/* Frees the image's added names and closes its files. */
void jit_release(struct image *image);

/* These two add the names in a file's `content` after the first `done` bytes, and give the number of bytes
 * that need not be read again. */
size_t perf_map_read(struct added_names *names, struct bytes content, size_t done);
size_t jitdump_read(struct added_names *names, struct bytes content, size_t done);

enum {
    MAX_ART_ENTRIES = 1 << 18,
    MAX_ART_SYMBOL_FILE = 16 << 20
};

/* Where a process has libart, and how much of its list is known. Zeroed but for the first three to start. */
struct art_reader {
    struct image *library;
    uint64_t mapping_start;
    uint64_t mapping_offset;
    bool was_located;
    uint64_t descriptor; /* its address; 0 when the library has none */
    uint32_t sequence;
    uint64_t newest_time;
};

/* Adds the methods that were compiled since the last call. */
void art_read(struct art_reader *reader, const struct live_system *live, uint32_t pid,
              struct added_names *names);
