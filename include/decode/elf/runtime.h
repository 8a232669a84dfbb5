/* How a language runtime tells images what their ELF files do not. decode/runtime has the runtimes. */
#pragma once

#include "decode/elf/added_names.h"

/* Each function may be NULL. It is called for every image, and passes over those that are not its own. */
struct runtime {
    /* Whether the file holds code that the runtime interprets. */
    bool (*is_bytecode)(const char *path);
    /* Gives a name that overrides those in the image's files, or false. */
    bool (*find_symbol)(struct image *image, uint64_t offset, struct symbol *symbol);
    /* A process has mapped the file. Gives false when memory runs out. */
    bool (*notice_mapping)(struct image *file, const struct mapped_file *mapped);
    /* A fork has given `child` its parent. Gives false when memory runs out. */
    bool (*notice_fork)(struct image *child);
};

/* Opens a path as `pid` sees it, or, for pid 0, as we do. Gives a descriptor or -1. */
int image_set_open(const struct image_set *set, uint32_t pid, const char *path);
/* Appends a small file of /proc or /sys. */
void image_set_read(const struct image_set *set, const char *path, struct buffer *content);
/* On a host: whether the open file is the very one that was mapped, and has not changed since the recording.
 */
bool image_is_recorded_file(const struct image *image, const struct mapped_file *mapped, int fd);
/* The JIT image of a process, made if need be; NULL when memory runs out. */
struct image *image_set_jit_image(struct image_set *set, uint32_t pid, enum arch_id arch);
struct added_names *image_added_names(struct image *image);
