/* A file of JIT names that its process may still be writing. Each update reads only what is new, and starts
 * again if the file was rewritten. */
#pragma once

#include "decode/runtime/jit_list.h"

#include <sys/stat.h>

typedef size_t growing_file_reader(struct jit_list *list, struct bytes content, size_t done);

/* Zeroed until a file is adopted. */
struct growing_file {
    char *path;
    uint32_t pid; /* whose root the path is in; 0 for ours */
    bool is_held;
    int fd;
    struct stat seen;
    size_t done;
    uint64_t tail_hash; /* of the bytes just before `done` */
};

/* Takes over the descriptor, which came from image_set_open. */
void growing_file_adopt(struct growing_file *file, int fd, uint32_t pid, const char *path);
void growing_file_update(struct growing_file *file, const struct image_set *set,
                         growing_file_reader *read_names, struct jit_list *list);
void growing_file_close(struct growing_file *file);
