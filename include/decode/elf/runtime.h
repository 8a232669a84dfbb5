/* How a language runtime tells images and the unwinder what ELF files do not. decode/runtime has the
 * runtimes. */
#pragma once

#include "decode/elf/added_names.h"
#include "decode/elf/lines.h"

/* decode/unwind/runtime_frames.h defines these. */
struct jit_table;
struct frame_query;
struct runtime_rule;
struct frame_view;
struct found_frame;
struct stack_change;
struct stopped_stack;
struct interpreted_frames;

/* Each function may be NULL. It is called for every image, and gives false or 0 for those that are not its
 * own. */
struct runtime {
    /* Whether the file holds code that the runtime interprets. */
    bool (*is_bytecode)(const char *path);
    /* Gives the path, as "ARCHIVE!/MEMBER", of the bytecode that was extracted into a mapping of this name.
     */
    bool (*find_extracted)(const char *name, char *path, size_t size);
    /* These two override the image's files. */
    bool (*find_symbol)(struct image *image, uint64_t offset, struct symbol *symbol);
    size_t (*find_lines)(struct image *image, uint64_t offset, struct source_frame frames[MAX_INLINE_DEPTH]);
    /* A process has mapped the file. Gives false when memory runs out. */
    bool (*notice_mapping)(struct image *file, const struct mapped_file *mapped);
    /* A fork has given `child` its parent. Gives false when memory runs out. */
    bool (*notice_fork)(struct image *child);

    /* The unwind table of the JIT code at an address, valid until the image's next look-up. */
    bool (*find_table)(struct image *image, uint64_t address, struct jit_table *table);
    /* What holds for every frame at one address. The unwinder caches it. */
    bool (*describe_frame)(const struct frame_query *query, struct runtime_rule *rule);
    /* Finds one frame that no rule leads to. */
    bool (*find_frame)(const struct frame_view *view, struct found_frame *found);
    /* Whether a function that changes stacks can have this caller. */
    bool (*confirm_caller)(struct stack_change *change);
    /* Adds the frames that an interpreter keeps outside the stack. */
    void (*add_frames)(const struct stopped_stack *stack, struct interpreted_frames *frames);
    /* A rule for register 0 whose expression starts with this gives the address of the running bytecode. */
    const char *bytecode_marker;
};

#define EACH_RUNTIME(each, set) \
    for (const struct runtime *const *(each) = image_set_search(set)->runtimes; (each) && *(each); (each)++)

/* A runtime's zeroed data about an image, made at the first call; NULL if memory runs out.
 * `release` frees it with the image. */
void *image_runtime_data(struct image *image, const struct runtime *owner, size_t size,
                         void (*release)(void *data));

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
