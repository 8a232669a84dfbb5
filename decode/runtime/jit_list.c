#include "decode/runtime/jit_list.h"

#include "base/macros.h"

enum {
    MAX_TABLE_BYTES = 32 << 20,
    CODE_ALIGNMENT = 8
};

struct jit_code jit_list_code(const struct jit_list *list, uint32_t id)
{
    return id && id <= list->codes.count ? list->codes.items[id - 1] : (struct jit_code){0};
}

void jit_list_add(struct jit_list *list, const struct symbol *symbol, struct bytes name, struct jit_code code)
{
    const size_t before = list->names->names.count;
    code.since = MAX_OF(code.since, jit_list_code(list, list->codes.count).since);
    if (!name.size || !added_names_add(list->names, symbol->start, symbol->size, name) ||
        list->names->names.count == before)
        return;
    if ((code.since || code.line_count || code.table) && VEC_EXTEND_TO(&list->codes, before + 1))
        list->codes.items[before] = code;
}

uint32_t jit_list_keep_table(struct jit_list *list, struct bytes table, bool is_debug_frame)
{
    struct kept_table kept = {.is_debug_frame = is_debug_frame};
    if (!table.size || table.size > MAX_TABLE_BYTES - list->table_bytes)
        return 0;
    buffer_put(&kept.bytes, table.data, table.size);
    if (kept.bytes.failed || !VEC_PUSH(&list->tables, kept)) {
        buffer_free(&kept.bytes);
        return 0;
    }
    list->table_bytes += table.size;
    return list->tables.count;
}

uint32_t jit_list_find(const struct jit_list *list, size_t count, uint64_t address, uint64_t time)
{
    const size_t by_then = UPPER_BOUND(i, list->codes.count, time && list->codes.items[i].since > time);
    const uint32_t id = added_names_newest(
        list->names, by_then < list->codes.count ? MIN_OF(count, by_then) : count, address);
    if (id || by_then == list->codes.count)
        return id;
    uint32_t first = added_names_newest(list->names, count, address);
    for (uint32_t older; first && (older = added_names_newest(list->names, first - 1, address));)
        first = older;
    return first;
}

bool jit_list_table(const struct jit_list *list, uint32_t id, struct jit_table *table)
{
    const uint32_t number = jit_list_code(list, id).table;
    if (!number)
        return false;
    const struct added_name *name = &list->names->names.items[id - 1];
    const struct kept_table *kept = &list->tables.items[number - 1];
    *table = (struct jit_table){
        {buffer_bytes(&kept->bytes), name->start + align_up(name->size, CODE_ALIGNMENT), 0},
        kept->is_debug_frame};
    return true;
}

bool jit_list_line(const struct jit_list *list, uint32_t id, uint64_t address, struct source_frame *frame)
{
    const struct jit_code code = jit_list_code(list, id);
    const struct jit_line *best = NULL;
    for (uint32_t i = 0; i < code.line_count; i++) {
        const struct jit_line *line = &list->lines.items[code.first_line + i];
        if (line->offset <= address - list->names->names.items[id - 1].start &&
            (!best || line->offset >= best->offset))
            best = line;
    }
    if (best)
        *frame = (struct source_frame){.file = best->file, .line = best->line};
    return best && best->file;
}

void jit_list_free(struct jit_list *list)
{
    VEC_EACH (table, &list->tables)
        buffer_free(&table->bytes);
    VEC_FREE(&list->tables);
    VEC_FREE(&list->codes);
    VEC_FREE(&list->lines);
    arena_free(&list->files);
}
