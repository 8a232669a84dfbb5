/* The strings, addresses and ranges that a split unit's entries refer to by index. */
#include "decode/elf/split_unit.h"

#include <dwarf.h>

typedef void range_visitor(void *context, uint64_t start, uint64_t end);

/* False for a form that is no index. */
static bool read_index(const struct split_unit *unit, const Dwarf_Attribute *attribute, uint64_t *index)
{
    const struct bytes copy = buffer_bytes(&unit->entries.copy);
    struct cursor value = cursor_at(copy, attribute->valp - copy.data);
    const unsigned form = attribute->form;
    if (form >= DW_FORM_strx1 && form <= DW_FORM_addrx4)
        *index = cursor_uint(&value, (form - DW_FORM_strx1) % 4 + 1);
    else if (form == DW_FORM_strx || form == DW_FORM_addrx || form == DW_FORM_rnglistx ||
             form == DW_FORM_GNU_str_index || form == DW_FORM_GNU_addr_index)
        *index = cursor_uleb(&value);
    else if (form == DW_FORM_sec_offset)
        *index = cursor_uint(&value, unit->offset_size);
    else
        return false;
    return !value.failed;
}

static uint64_t entry_of(struct bytes table, size_t header_size, uint64_t index, size_t size)
{
    struct cursor cursor = cursor_at(table, header_size);
    cursor_array(&cursor, index, size);
    const uint64_t value = cursor_uint(&cursor, size);
    return cursor.failed ? UINT64_MAX : value;
}

static uint64_t address_at(const struct split_unit *unit, uint64_t index)
{
    return entry_of(unit->addresses, 0, index, unit->address_size);
}

const char *split_unit_string(const struct split_unit *unit, Dwarf_Attribute *attribute)
{
    uint64_t index;
    if (!attribute || !read_index(unit, attribute, &index))
        return attribute && attribute->form == DW_FORM_string ? dwarf_formstring(attribute) : NULL;
    const size_t header_size = unit->version < 5 ? 0 : 2 * unit->offset_size;
    struct cursor text =
        cursor_at(unit->strings, entry_of(unit->string_offsets, header_size, index, unit->offset_size));
    const char *string = cursor_string(&text);
    return text.failed ? NULL : string;
}

static void visit_older_list(const struct split_unit *unit, struct cursor list, range_visitor *visit,
                             void *context)
{
    const uint64_t selects_base = unit->address_size == 4 ? UINT32_MAX : UINT64_MAX;
    for (uint64_t base = unit->base_address;;) {
        const uint64_t start = cursor_uint(&list, unit->address_size);
        const uint64_t end = cursor_uint(&list, unit->address_size);
        if (list.failed || !(start | end))
            return;
        if (start == selects_base)
            base = end;
        else
            visit(context, base + start, base + end);
    }
}

static void visit_list(const struct split_unit *unit, struct cursor list, range_visitor *visit, void *context)
{
    uint64_t base = unit->base_address;
    for (uint8_t kind; (kind = cursor_u8(&list)) != DW_RLE_end_of_list && kind <= DW_RLE_start_length;) {
        uint64_t start =
            kind >= DW_RLE_base_address ? cursor_uint(&list, unit->address_size) : cursor_uleb(&list);
        if (kind < DW_RLE_offset_pair)
            start = address_at(unit, start);
        if (kind == DW_RLE_base_addressx || kind == DW_RLE_base_address) {
            base = start;
            continue;
        }
        const uint64_t second =
            kind == DW_RLE_start_end ? cursor_uint(&list, unit->address_size) : cursor_uleb(&list);
        if (kind == DW_RLE_offset_pair)
            visit(context, base + start, base + second);
        else if (kind == DW_RLE_startx_endx || kind == DW_RLE_start_end)
            visit(context, start, kind == DW_RLE_start_end ? second : address_at(unit, second));
        else
            visit(context, start, start + second);
    }
}

void split_unit_each_range(const struct split_unit *unit, Dwarf_Die *entry, range_visitor *visit,
                           void *context)
{
    Dwarf_Attribute attribute;
    Dwarf_Word size;
    uint64_t index;
    if (dwarf_attr(entry, DW_AT_ranges, &attribute) && read_index(unit, &attribute, &index)) {
        const size_t header_size = unit->offset_size == 4 ? 12 : 20;
        if (attribute.form == DW_FORM_rnglistx)
            index = header_size + entry_of(unit->range_lists, header_size, index, unit->offset_size);
        (unit->version < 5 ? visit_older_list : visit_list)(unit, cursor_at(unit->range_lists, index), visit,
                                                            context);
    } else if (dwarf_attr(entry, DW_AT_low_pc, &attribute) && read_index(unit, &attribute, &index) &&
               dwarf_formudata(dwarf_attr(entry, DW_AT_high_pc, &attribute), &size) == 0) {
        visit(context, address_at(unit, index), address_at(unit, index) + size);
    }
}
