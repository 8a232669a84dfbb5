/* The layout of CIEs and FDEs. */
#include "base/macros.h" /* HOT FILE: the build compiles it for speed. */
#include "decode/unwind/cfi.h"

#include <dwarf.h>

static uint64_t read_number(struct cursor *cursor, uint8_t format, unsigned word_size)
{
    switch (format) {
    case DW_EH_PE_absptr:
        return cursor_uint(cursor, word_size);
    case DW_EH_PE_uleb128:
        return cursor_uleb(cursor);
    case DW_EH_PE_sleb128:
        return cursor_sleb(cursor);
    case DW_EH_PE_udata2:
        return cursor_u16(cursor);
    case DW_EH_PE_sdata2:
        return sign_extend(cursor_u16(cursor), 16);
    case DW_EH_PE_udata4:
        return cursor_u32(cursor);
    case DW_EH_PE_sdata4:
        return sign_extend(cursor_u32(cursor), 32);
    case DW_EH_PE_udata8:
    case DW_EH_PE_sdata8:
        return cursor_u64(cursor);
    default:
        cursor_fail(cursor);
        return 0;
    }
}

uint64_t cfi_read_pointer(struct cursor *cursor, const struct image_section *section, uint8_t encoding,
                          unsigned word_size)
{
    const uint64_t place = section->address + cursor->at;
    const unsigned relation = encoding & 0x70;
    uint64_t base = 0;
    if (relation == DW_EH_PE_pcrel)
        base = place;
    else if (relation == DW_EH_PE_datarel)
        base = section->address;
    else if (relation == DW_EH_PE_aligned)
        cursor_skip(cursor, align_up(place, word_size) - place);
    else if (relation != DW_EH_PE_absptr)
        cursor_fail(cursor);
    const uint64_t pointer = base + read_number(cursor, encoding & 0x0f, word_size);
    return word_size == sizeof(uint32_t) ? (uint32_t)pointer : pointer;
}

/* What every entry starts with. */
struct entry_head {
    struct cursor body;
    bool is_cie;
    uint64_t cie_offset;
};

static enum status read_head(const struct cfi_table *table, uint64_t offset, struct entry_head *head)
{
    struct cursor cursor = cursor_at(table->frames.bytes, offset);
    uint64_t length = cursor_u32(&cursor);
    const bool is_64_bit = length == UINT32_MAX;
    if (is_64_bit)
        length = cursor_u64(&cursor);
    if (cursor.failed || length > cursor_left(&cursor) || (length == 0 && !table->is_debug_frame))
        return STATUS_END;
    cursor.size = cursor.at + length;
    const uint64_t id_offset = cursor.at;
    const unsigned id_size = is_64_bit && table->is_debug_frame ? 8 : 4;
    const uint64_t id = cursor_uint(&cursor, id_size);
    head->is_cie = length == 0 || id == (table->is_debug_frame ? bit_field(UINT64_MAX, 0, 8 * id_size) : 0);
    head->cie_offset = table->is_debug_frame ? id : id_offset - id;
    head->body = cursor;
    return STATUS_OK;
}

/* B (the second authentication key) and G (tagged stack memory) change nothing for us. */
static enum status read_augmentation(const struct cfi_table *table, const char *letters, struct cursor *body,
                                     struct cfi_common *common)
{
    common->has_augmentation_data = *letters == 'z';
    common->is_signal_frame = false;
    struct cursor data = *body;
    if (common->has_augmentation_data) {
        const uint64_t size = cursor_uleb(body);
        data = *body;
        cursor_skip(body, size);
        letters++;
    }
    for (; *letters; letters++) {
        const bool has_encoding =
            common->has_augmentation_data && (*letters == 'R' || *letters == 'P' || *letters == 'L');
        if (!has_encoding && *letters != 'S' && *letters != 'B' && *letters != 'G')
            break;
        const uint8_t encoding = has_encoding ? cursor_u8(&data) : 0;
        if (*letters == 'R')
            common->pointer_encoding = encoding;
        else if (*letters == 'P')
            cfi_read_pointer(&data, &table->frames, encoding, table->abi->word_size);
        common->is_signal_frame |= *letters == 'S';
    }
    /* The data of an unknown letter hides that of the later ones. */
    if (*letters && (!common->has_augmentation_data || strchr(letters, 'R')))
        return STATUS_UNSUPPORTED;
    common->is_signal_frame |= *letters && strchr(letters, 'S');
    return data.failed ? STATUS_CORRUPT : STATUS_OK;
}

static enum status read_cie(const struct cfi_table *table, uint64_t offset, struct cfi_common *common)
{
    struct entry_head head;
    if (read_head(table, offset, &head) != STATUS_OK || !head.is_cie)
        return STATUS_CORRUPT;
    struct cursor *body = &head.body;
    const uint8_t version = cursor_u8(body);
    const char *augmentation = cursor_string(body);
    if (version != 1 && version != 3 && version != 4)
        return STATUS_UNSUPPORTED;
    if (version == 4 && cursor_u16(body) != table->abi->word_size) /* the address's size, then no segment */
        return STATUS_UNSUPPORTED;
    common->code_alignment = cursor_uleb(body);
    common->data_alignment = cursor_sleb(body);
    common->return_register = version == 1 ? cursor_u8(body) : cursor_uleb(body);
    common->pointer_encoding = DW_EH_PE_absptr;
    TRY(read_augmentation(table, augmentation, body, common));
    common->initial_instructions = *body;
    return body->failed ? STATUS_CORRUPT : STATUS_OK;
}

static enum status find_cie(struct cfi_table *table, uint64_t offset, struct cfi_common *common)
{
    const struct cfi_common *known = &table->recent[table->recent[0].place != offset + 1];
    if (known->place == offset + 1 && known->place) {
        *common = *known;
        return STATUS_OK;
    }
    TRY(read_cie(table, offset, common));
    common->place = offset + 1;
    table->recent[1] = table->recent[0];
    table->recent[0] = *common;
    return STATUS_OK;
}

enum status cfi_read_entry(struct cfi_table *table, uint64_t offset, struct cfi_entry *entry, uint64_t *next)
{
    struct entry_head head;
    TRY(read_head(table, offset, &head));
    struct cursor *body = &head.body;
    *next = body->size;
    if (head.is_cie)
        return STATUS_NOT_FOUND;
    TRY(find_cie(table, head.cie_offset, &entry->common));
    const unsigned word_size = table->abi->word_size;
    const uint64_t start = cfi_read_pointer(body, &table->frames, entry->common.pointer_encoding, word_size);
    entry->extent.start = without_mode(table->abi, start);
    entry->extent.end =
        entry->extent.start + read_number(body, entry->common.pointer_encoding & 0x0f, word_size);
    if (entry->common.has_augmentation_data)
        cursor_skip(body, cursor_uleb(body));
    entry->instructions = *body;
    return body->failed ? STATUS_CORRUPT : STATUS_OK;
}
