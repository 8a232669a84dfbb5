/* What is known of each piece of a process's JIT code, besides its name: when it came, and its lines and
 * rules. */
#pragma once

#include "decode/unwind/runtime_frames.h"

struct jit_line {
    uint32_t offset; /* from the start of the code */
    uint32_t line;
    const char *file;
};

struct jit_code {
    uint64_t since; /* on the samples' clock; 0 when unknown */
    uint32_t first_line;
    uint32_t line_count;
    uint32_t table; /* an index in `tables`, plus 1; or 0 */
};

struct kept_table {
    struct buffer bytes;
    bool is_debug_frame; /* or else it is an .eh_frame that lies just after the code */
};

/* The caller sets `names`, and zeroes the rest. */
struct jit_list {
    struct added_names *names;
    VEC(struct jit_code) codes; /* by the index of the name; it may be shorter */
    VEC(struct jit_line) lines;
    VEC(struct kept_table) tables;
    struct arena files;
    size_t table_bytes;

    /* These are for the readers of files. */
    uint64_t read_before;      /* when the file was last read: what is new came after that */
    struct sample_time mapped; /* when the process mapped its jitdump; 0 if that was before the recording */
    uint64_t clock_offset;     /* from the dump's times to the samples' */
    bool has_times;
    uint32_t line_bias;
    struct jit_code pending; /* what the records before a load have told */
    uint64_t pending_address;
};

/* A piece never counts as older than one that was added before it. */
void jit_list_add(struct jit_list *list, const struct symbol *symbol, struct bytes name,
                  struct jit_code code);
/* Gives the table's number for struct jit_code, or 0 when there is no room. */
uint32_t jit_list_keep_table(struct jit_list *list, struct bytes table, bool is_debug_frame);
/* The id of the name, among the first `count`, that the address had at `time`; or else of the first that it
 * got later; or 0. A time of 0 stands for the end. */
uint32_t jit_list_find(const struct jit_list *list, size_t count, uint64_t address, uint64_t time);
struct jit_code jit_list_code(const struct jit_list *list, uint32_t id);
bool jit_list_table(const struct jit_list *list, uint32_t id, struct jit_table *table);
bool jit_list_line(const struct jit_list *list, uint32_t id, uint64_t address, struct source_frame *frame);
/* Leaves the names alone. */
void jit_list_free(struct jit_list *list);
