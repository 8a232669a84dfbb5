#include "decode/unwind/tables.h" /* HOT FILE: the build compiles it for speed. */

#include "base/macros.h"
#include "decode/unwind/cfi.h"
#include "decode/unwind/exidx.h"
#include "decode/unwind/runtime_frames.h"

static const enum image_table cfi_sources[] = {TABLE_EH_FRAME, TABLE_DEBUG_FRAME, TABLE_MINI_DEBUG_FRAME,
                                               TABLE_MINI_EH_FRAME};

struct image_tables {
    size_t loaded;
    struct cfi_table cfi[COUNT_OF(cfi_sources)];
};

static void release_tables(void *data)
{
    struct image_tables *tables = data;
    for (size_t i = 0; i < tables->loaded; i++)
        cfi_table_free(&tables->cfi[i]);
    free(tables);
}

static struct image_tables *tables_of(struct image *image)
{
    struct image_attachment *attachment = &image->unwind_data;
    if (!attachment->data) {
        attachment->data = calloc(1, sizeof(struct image_tables));
        attachment->release = attachment->data ? release_tables : NULL;
    }
    return attachment->data;
}

static void load_next(struct image_tables *tables, struct image *image, const struct frame_abi *abi)
{
    const enum image_table source = cfi_sources[tables->loaded];
    struct cfi_table *table = &tables->cfi[tables->loaded++];
    table->abi = abi;
    table->frames = image_table(image, source);
    table->is_debug_frame = source == TABLE_DEBUG_FRAME || source == TABLE_MINI_DEBUG_FRAME;
    if (source == TABLE_EH_FRAME)
        table->header = image_table(image, TABLE_EH_FRAME_HDR);
}

static enum status find_in_exidx(struct image *image, const struct frame_abi *abi, uint64_t address,
                                 struct extent *extent, struct row *row)
{
    const struct image_section index = image_table(image, TABLE_ARM_EXIDX);
    struct exidx_entry entry;
    if (!exidx_find(&index, address, &entry))
        return STATUS_NOT_FOUND;
    *extent = entry.extent;
    struct image_section extab = {.address = entry.address};
    uint64_t offset;
    if (!entry.is_inline && image_offset_of(image, entry.address, &offset))
        extab.bytes = image_code(image, offset);
    return row ? exidx_row(abi, &entry, &extab, row) : STATUS_OK;
}

enum status tables_find(struct image *image, const struct frame_abi *abi, uint64_t address,
                        struct extent *extent, struct row *row)
{
    struct image_tables *tables = tables_of(image);
    if (!tables)
        return STATUS_NO_MEMORY;
    for (size_t i = 0; i < COUNT_OF(cfi_sources); i++) {
        if (i == tables->loaded)
            load_next(tables, image, abi);
        struct cfi_entry entry;
        const uint64_t bias = tables->cfi[i].frames.bias;
        if (tables->cfi[i].abi != abi || cfi_find(&tables->cfi[i], address - bias, &entry) != STATUS_OK)
            continue;
        *extent = (struct extent){entry.extent.start + bias, entry.extent.end + bias};
        return row ? cfi_row(&tables->cfi[i], &entry, address - bias, row) : STATUS_OK;
    }
    return abi->has_exidx ? find_in_exidx(image, abi, address, extent, row) : STATUS_NOT_FOUND;
}

enum status tables_find_jit(struct image *image, const struct frame_abi *abi, uint64_t address,
                            struct extent *extent, struct row *row)
{
    struct jit_table found = {0};
    EACH_RUNTIME (runtime, image->set)
        if ((*runtime)->find_table && (*runtime)->find_table(image, address, &found))
            break;
    /* The table is of one function, or of a few, and so is not worth an index. */
    struct cfi_table table = {abi, found.frames, .is_debug_frame = found.is_debug_frame};
    struct cfi_entry entry;
    enum status status;
    for (uint64_t offset = 0; (status = cfi_read_entry(&table, offset, &entry, &offset)) != STATUS_END;) {
        if (status != STATUS_OK || address < entry.extent.start || address >= entry.extent.end)
            continue;
        *extent = entry.extent;
        return cfi_row(&table, &entry, address, row);
    }
    return STATUS_NOT_FOUND;
}

bool unwind_function_bounds(struct image *image, uint64_t offset, uint64_t *start, uint64_t *size)
{
    const struct image_section segment = image_segment(image, offset);
    const struct frame_abi *abi = arch_by_id(image->identity.arch)->frames;
    uint64_t address;
    struct extent extent;
    if (!abi || !image_address_of(image, offset, &address) ||
        tables_find(image, abi, address, &extent, NULL) != STATUS_OK || extent.start < segment.address)
        return false;
    *start = offset - (address - extent.start);
    *size = MIN_OF(extent.end, segment.address + segment.bytes.size) - extent.start;
    return true;
}
