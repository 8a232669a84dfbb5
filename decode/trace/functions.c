/* The functions of a chunk of tables. They are stored by address, where neighbours have close starts and like
 * names, and mostly call each other. */
#include "decode/elf/symbol_table.h"
#include "decode/trace/names.h"
#include "decode/trace/tables.h"

/* Sorts by image and then by start. Each entry's `name` is a function's id. */
static struct table_symbol *sort_new_functions(const struct catalog *catalog, size_t first)
{
    const struct function *functions = catalog->functions.items;
    const size_t count = catalog->functions.count - first;
    struct table_symbol *order = calloc(count + 1, sizeof *order);
    for (size_t i = 0; order && i < count; i++)
        order[i] = (struct table_symbol){.address = functions[first + i].start, .name = first + i};
    const bool is_by_start = order && sort_symbols(order, count);
    for (size_t i = 0; is_by_start && i < count; i++)
        order[i].address = functions[order[i].name].image;
    if (is_by_start && sort_symbols(order, count))
        return order;
    free(order);
    return NULL;
}

/* Only those who have the code need a function's size, and its file tells them that. Instruction trace brings
 * code without the file. */
static bool needs_size(const struct catalog *catalog, uint32_t id)
{
    const struct image *image = image_set_get(catalog->images, id);
    return !image || image->identity.kind != IMAGE_FILE || image->is_bytecode ||
           catalog_fact(catalog, FACT_INSTRUCTION_TRACE);
}

/* Gives how many of the `count` it has stored: those of the first one's image. */
static size_t encode_image_of_first(struct table_encoder *encoder, struct catalog *catalog,
                                    const struct table_symbol *order, size_t count,
                                    struct name_encoder *names, struct buffer *columns)
{
    const uint32_t image = order->address;
    const bool keeps_sizes = needs_size(catalog, image);
    uint64_t last_start = 0;
    size_t stored = 0;
    for (; stored < count && order[stored].address == image; stored++) {
        const struct function *function = &catalog->functions.items[order[stored].name];
        name_encode(names, catalog_text(catalog, function->name));
        buffer_uleb(&columns[TABLES_FUNCTION_STARTS], function->start - last_start);
        buffer_uleb(&columns[TABLES_FUNCTION_SIZES], keeps_sizes ? function->size : 0);
        last_start = function->start;
    }
    table_encoder_need_image(encoder, catalog, image);
    buffer_uleb(&columns[TABLES_FUNCTION_IMAGES], image);
    buffer_uleb(&columns[TABLES_FUNCTION_IMAGES], stored);
    return stored;
}

void functions_encode(struct table_encoder *encoder, struct catalog *catalog, struct buffer *columns)
{
    const size_t count = catalog->functions.count - encoder->functions;
    struct table_symbol *order = sort_new_functions(catalog, encoder->functions);
    const bool has_memory = order && VEC_EXTEND_TO(&encoder->function_ids, catalog->functions.count);
    struct name_encoder names = {.shapes = &columns[TABLES_FUNCTION_NAMES], .words = &columns[TABLES_WORDS]};
    catalog->failed |= !has_memory;
    for (size_t i = 0; has_memory && i < count; i++)
        encoder->function_ids.items[order[i].name] = encoder->functions + i;
    for (size_t i = 0; has_memory && i < count;)
        i += encode_image_of_first(encoder, catalog, order + i, count - i, &names, columns);
    catalog->failed |= names.known.failed;
    string_table_free(&names.known);
    free(order);
}

void functions_decode(struct chunk *chunk, uint64_t id, struct id_maps *ids)
{
    struct cursor *columns = chunk->columns;
    struct name_decoder names = {.shapes = &columns[TABLES_FUNCTION_NAMES], .words = &columns[TABLES_WORDS]};
    while (cursor_left(&columns[TABLES_FUNCTION_IMAGES])) {
        struct function function = {.image =
                                        id_maps_image(ids, cursor_uleb(&columns[TABLES_FUNCTION_IMAGES]))};
        for (uint64_t left = cursor_uleb(&columns[TABLES_FUNCTION_IMAGES]); left; left--) {
            function.name = catalog_string(ids->catalog, name_decode(&names));
            function.start += cursor_uleb(&columns[TABLES_FUNCTION_STARTS]);
            function.size = cursor_uleb(&columns[TABLES_FUNCTION_SIZES]);
            if (chunk_failed(chunk) || names.text.failed)
                break;
            id_maps_define_function(ids, id++, &function);
        }
    }
    ids->catalog->failed |= names.text.failed;
    name_decoder_free(&names);
}
