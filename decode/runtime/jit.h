/* The names of a process's JIT code. They are gathered into its image's added names from perf-PID.map, a
 * jitdump file and ART's debug descriptor, all of which grow while the process runs. */
#pragma once

#include "decode/runtime/jit_list.h"
#include "decode/runtime/modules.h"

/* These two add the names in a file's `content` after the first `done` bytes, and give the number of bytes
 * that need not be read again. */
size_t perf_map_read(struct jit_list *list, struct bytes content, size_t done);
size_t jitdump_read(struct jit_list *list, struct bytes content, size_t done);

/* Reads a list of JIT code that a runtime keeps in its process's memory. A forked child gets a copy. */
struct list_reader {
    /* Adds the code that was compiled since the last call to the names of the JIT image. */
    void (*read)(struct list_reader *reader, struct image *image);
    uint32_t library; /* the id of the runtime's image */
    uint64_t base;    /* its mapping's start, less the offset */
    bool was_located;
    uint64_t descriptor; /* the address of the list's head; 0 when the library has none */
    uint32_t sequence;
    uint64_t newest_time;
    uint64_t newest_entry;
};

/* Gives the mapping's process a reader for the list of `library`. False when memory runs out. */
bool jit_follow_list(struct image *library, const struct mapped_file *mapped,
                     void (*read)(struct list_reader *, struct image *));
/* NULL when memory runs out. */
struct jit_list *jit_list_of(struct image *image);
/* Whether a runtime lists the image's code in its memory. */
bool jit_follows_list(struct image *image);
void art_read(struct list_reader *reader, struct image *image);
/* Whether the path is that of ART's own library. */
bool art_is_library(const char *path);
