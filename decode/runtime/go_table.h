/* Go's table of functions, .gopclntab, which stripping leaves alone. The formats of Go 1.18 and later are
 * read. Addresses are the ELF file's own. */
#pragma once

#include "decode/elf/elf_file.h"
#include "decode/elf/lines.h"

struct go_table {
    const struct elf_file *file;
    unsigned quantum;     /* the size of the smallest instruction */
    bool has_start_lines; /* from Go 1.20 */
    uint64_t function_count;
    uint64_t text;
    uint64_t function_data; /* 0 when unknown */
    struct bytes names, unit_files, files, values, functions;
};

enum {
    GO_TOP_FRAME = 1,
    GO_WRITES_SP = 2
};

struct go_function {
    size_t index;
    uint64_t entry;
    uint64_t end;
    const char *name;
    uint8_t flags;
    uint32_t frame_sizes, file_numbers, line_numbers; /* offsets of tables of values */
    uint32_t unit;
    uint32_t start_line;
    struct bytes other_values, data;
};

/* False for a file that has no such table. */
bool go_table_open(struct go_table *table, const struct elf_file *file);
bool go_function_numbered(const struct go_table *table, size_t index, struct go_function *function);
bool go_function_at(const struct go_table *table, uint64_t address, struct go_function *function);
/* How far the stack pointer is below where it was at the function's entry; negative when unknown. */
int32_t go_frame_size(const struct go_table *table, const struct go_function *function, uint64_t address);
/* As image_source_frames. */
size_t go_source_frames(const struct go_table *table, uint64_t address,
                        struct source_frame frames[MAX_INLINE_DEPTH]);
