/* query_tables TABLE FILE: answers each hexadecimal address on stdin with a line, for comparison with
 * binutils.
 *
 * For eh-frame, eh-frame-alone (without its header), debug-frame and exidx, the line is the entry's start and
 * the row in readelf's notation: "START CFA REGISTER=RULE...". For "sizes" it is the size of the instruction.
 */
#include "arch/list.h"
#include "decode/unwind/cfi.h"
#include "decode/unwind/exidx.h"
#include "support/unwind_rig.h"

#include <inttypes.h>
#include <stdio.h>

static void print_row(uint64_t start, const struct row *row)
{
    printf("%" PRIx64 " ", start);
    if (row->cfa_is_expression)
        printf("exp");
    else
        printf("%u%+d", row->cfa_register, row->cfa_offset);
    for (unsigned reg = 0; reg < FRAME_REGISTERS; reg++) {
        const struct recovery recovery = row->registers[reg];
        if (recovery.kind == RECOVER_AT_OFFSET || recovery.kind == RECOVER_IS_OFFSET)
            printf(" %u=%c%+d", reg, recovery.kind == RECOVER_AT_OFFSET ? 'c' : 'v', recovery.value);
        else if (recovery.kind == RECOVER_REGISTER)
            printf(" %u=r%d", reg, recovery.value);
        else if (recovery.kind == RECOVER_AT_EXPRESSION || recovery.kind == RECOVER_IS_EXPRESSION)
            printf(" %u=%s", reg, recovery.kind == RECOVER_AT_EXPRESSION ? "exp" : "vexp");
    }
    putchar('\n');
}

static void query_cfi(struct cfi_table *table, uint64_t address)
{
    struct cfi_entry entry;
    struct row row;
    if (cfi_find(table, address, &entry) == STATUS_OK && cfi_row(table, &entry, address, &row) == STATUS_OK)
        print_row(entry.extent.start, &row);
    else
        puts("none");
}

static struct image_section segment_at(struct image *image, uint64_t address)
{
    uint64_t offset;
    return image_offset_of(image, address, &offset) ? image_segment(image, offset)
                                                    : (struct image_section){0};
}

static void query_exidx(struct image *image, uint64_t address)
{
    const struct image_section index = image_table(image, TABLE_ARM_EXIDX);
    struct exidx_entry entry = {0};
    struct row row;
    const bool found = exidx_find(&index, address, &entry);
    const struct image_section extab = segment_at(image, entry.address);
    if (found && exidx_row(arch_by_id(image->identity.arch)->frames, &entry, &extab, &row) == STATUS_OK)
        print_row(entry.extent.start, &row);
    else
        puts("none");
}

static void query_size(struct image *image, const struct frame_abi *abi, uint64_t address)
{
    const struct image_section segment = segment_at(image, address);
    struct instruction instruction;
    abi->decode(&(struct code){segment.bytes, segment.address}, address, &instruction);
    printf("%u\n", instruction.size);
}

int main(int argc, char **argv)
{
    if (argc != 3)
        return 2;
    struct rig rig;
    rig_begin(&rig, ARCH_UNKNOWN);
    struct image *image = rig_map_program(&rig, argv[2], 0);
    if (!image_find_file(image))
        return 1;
    struct cfi_table table = {.abi = arch_by_id(image->identity.arch)->frames,
                              .is_debug_frame = strcmp(argv[1], "debug-frame") == 0};
    table.frames = image_table(image, table.is_debug_frame ? TABLE_DEBUG_FRAME : TABLE_EH_FRAME);
    if (strcmp(argv[1], "eh-frame") == 0)
        table.header = image_table(image, TABLE_EH_FRAME_HDR);
    for (char line[32]; fgets(line, sizeof line, stdin);) {
        const uint64_t address = strtoull(line, NULL, 16);
        if (strcmp(argv[1], "exidx") == 0)
            query_exidx(image, address);
        else if (strcmp(argv[1], "sizes") == 0)
            query_size(image, table.abi, address);
        else
            query_cfi(&table, address);
    }
    fprintf(stderr, "%s\n", table.is_indexed ? "indexed" : "searched in place");
    cfi_table_free(&table);
    rig_end(&rig);
    return 0;
}
