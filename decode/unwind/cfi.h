/* DWARF call frame information, in .eh_frame or .debug_frame form. Addresses are the ELF file's own.
 * Failures are STATUS_NOT_FOUND, STATUS_CORRUPT, STATUS_UNSUPPORTED, STATUS_LIMIT or STATUS_NO_MEMORY. */
#pragma once

#include "base/address_directory.h"
#include "base/vec.h"
#include "decode/elf/image.h"
#include "decode/unwind/row.h"

enum {
    CFI_MAX_REMEMBERED_STATES = 16,
    CFI_MAX_EXPRESSION_DEPTH = 64,
    CFI_MAX_EXPRESSION_STEPS = 1024
};

struct cfi_index_entry {
    uint32_t start; /* from the table's index_base */
    uint32_t entry; /* the FDE's offset */
};

/* What a CIE says for its FDEs. */
struct cfi_common {
    uint64_t place; /* its offset plus 1; 0 for none */
    uint64_t code_alignment;
    int64_t data_alignment;
    uint64_t return_register;
    uint8_t pointer_encoding;
    bool has_augmentation_data;
    bool is_signal_frame;
    struct cursor initial_instructions; /* it stands in the table, and ends where the CIE does */
};

/* The row that a CIE's instructions leave. */
struct cfi_initial_row {
    uint64_t place; /* as in cfi_common */
    struct row row;
};

/* Fill in the first four fields and zero the rest. A usable header is searched in place; without one, the
 * first look-up builds an index of eight bytes a function. */
struct cfi_table {
    const struct frame_abi *abi;
    struct image_section frames;
    struct image_section header; /* may be empty */
    bool is_debug_frame;

    struct bytes header_entries;
    size_t searches;
    struct address_directory directory; /* of the header, once that has been searched often */
    struct cfi_common recent[2];        /* a file has few CIEs; the newer is first */
    struct cfi_initial_row initial_rows[2];
    size_t initial_row_count; /* that have been made; they take turns in the two places */
    bool is_indexed;
    uint64_t index_base;
    VEC(struct cfi_index_entry) index;
};

/* An FDE. */
struct cfi_entry {
    struct extent extent;
    struct cfi_common common;
    struct cursor instructions; /* it stands in the table, and ends where the FDE does */
};

void cfi_table_free(struct cfi_table *table);
enum status cfi_find(struct cfi_table *table, uint64_t address, struct cfi_entry *entry);

/* Reads the FDE at `offset`. Gives STATUS_NOT_FOUND for a CIE and STATUS_END at the table's end. Unless it
 * ends, `next` is the following entry's offset. */
enum status cfi_read_entry(struct cfi_table *table, uint64_t offset, struct cfi_entry *entry, uint64_t *next);

/* A pointer in one of the DW_EH_PE encodings, from a cursor over `section`. Fails the cursor for others. */
uint64_t cfi_read_pointer(struct cursor *cursor, const struct image_section *section, uint8_t encoding,
                          unsigned word_size);

enum status cfi_row(struct cfi_table *table, const struct cfi_entry *entry, uint64_t address,
                    struct row *row);

/* What an expression may look at. */
struct cfi_machine {
    const struct frame_abi *abi;
    const uint64_t *registers;
    uint64_t known; /* a bit for each register that has a value */
    bool (*read_word)(void *context, uint64_t address, uint64_t *value);
    void *context;
};

/* Runs the counted expression at `offset`, with `initial` on its stack unless that is NULL. Gives
 * STATUS_NOT_FOUND when it reads memory that is not there. */
enum status cfi_evaluate(const struct cfi_machine *machine, struct bytes table, uint64_t offset,
                         const uint64_t *initial, uint64_t *result);
