#include "base/file.h"
#include "decode/elf/lines.h"
#include "decode/machine/naming.h"
#include "report/annotate/annotate.h"
#include "report/annotate/disassembler.h"

#include <inttypes.h>

enum {
    /* An inlined function has a copy in each of its callers. */
    MOST_COPIES = 3,
    OFFSET_ROWS = 20,
    LONGEST_INSTRUCTION = 16,
    SHORT_FUNCTION = 40
};
/* In a longer function, instructions below this share are shown only as context. */
#define HOT_PERCENT 0.5

static void add_source_line(struct table *table, struct image *image, uint64_t offset)
{
    struct source_frame sources[MAX_INLINE_DEPTH];
    if (image_source_frames(image, offset, sources) && sources[0].file && sources[0].line)
        table_cell(table, "%s:%u", file_base_name(sources[0].file), sources[0].line);
    else
        table_text(table, "");
    table_tint(table, TINT_DIM);
}

/* Each sample goes to the instruction that holds its address. */
static uint64_t *periods_of_instructions(const struct annotation *annotation, function_id function,
                                         const struct disassembly *code)
{
    const struct catalog *catalog = &annotation->profile->inputs.catalog;
    uint64_t *periods = calloc(code->instructions.count, sizeof *periods);
    for (size_t i = 0; periods && i < annotation->frames.count; i++) {
        const struct frame *frame = &catalog->frames.items[annotation->frames.items[i].key[0]];
        const size_t after = UPPER_BOUND(k, code->instructions.count,
                                         code->instructions.items[k].offset > frame_lookup_offset(frame));
        const size_t low = after ? after - 1 : 0;
        periods[low] += frame->function == function ? annotation->frames.items[i].sums[0] : 0;
    }
    return periods;
}

static void add_instructions(struct table *table, const struct annotation *annotation, struct image *image,
                             const struct disassembly *code, const uint64_t *periods, uint64_t context)
{
    const size_t count = code->instructions.count;
    size_t next = 0; /* the first that is not yet shown or passed over */
    if (count <= SHORT_FUNCTION)
        context = count;
    for (size_t hot = 0; hot < count; hot++) {
        if (percent_of(periods[hot], annotation->self) < HOT_PERCENT)
            continue;
        const size_t first = hot > context ? hot - context : 0;
        for (size_t cell = 0; next && first > next && cell < table->columns.count; cell++)
            table_text(table, cell == 1 ? "..." : "");
        for (next = MAX_OF(next, first); next < count && next <= hot + context; next++) {
            const struct assembly_line *instruction = &code->instructions.items[next];
            table_percent(table, periods[next], annotation->total);
            table_cell(table, "%" PRIx64, instruction->address);
            add_source_line(table, image, instruction->offset);
            table_code(table, instruction->text);
        }
    }
}

static enum status print_code(const struct terminal *terminal, const struct annotation *annotation,
                              function_id function, const struct disassembly *code, size_t context,
                              struct error *error)
{
    const struct catalog *catalog = &annotation->profile->inputs.catalog;
    struct image *image = image_set_get(catalog->images, catalog->functions.items[function].image);
    uint64_t *periods = periods_of_instructions(annotation, function, code);
    struct table table = {.failed = !periods};
    TABLE_COLUMNS(&table, COLUMN_NUMBER, "Self", "Address");
    TABLE_COLUMNS(&table, COLUMN_TEXT, "Line", "Instruction");
    if (periods)
        add_instructions(&table, annotation, image, code, periods, context);
    free(periods);
    return table_print(&table, terminal,
                       "Instructions (a sample often lands just after the one that was slow)", error);
}

static enum status print_offsets(const struct terminal *terminal, struct annotation *annotation,
                                 const char *reason, struct error *error)
{
    const struct catalog *catalog = &annotation->profile->inputs.catalog;
    struct table table = {0};
    keyed_sums_sort(&annotation->frames, 0);
    TABLE_COLUMNS(&table, COLUMN_NUMBER, "Self", "In file", "In function");
    for (size_t i = 0; i < MIN_OF(annotation->frames.count, OFFSET_ROWS); i++) {
        const struct frame *frame = &catalog->frames.items[annotation->frames.items[i].key[0]];
        table_percent(&table, annotation->frames.items[i].sums[0], annotation->total);
        table_cell(&table, "0x%" PRIx64, frame->offset);
        table_cell(&table, "+0x%" PRIx64, frame->offset - catalog->functions.items[frame->function].start);
    }
    TRY(table_print(&table, terminal, "Hot offsets", error));
    terminal_line(terminal, TINT_NONE, 2, "  No instructions: %s.", reason);
    return STATUS_OK;
}

/* Where this machine's file has neither a symbol nor an unwind entry, the function reaches at least to its
 * last sample. */
static uint64_t size_to_show(const struct annotation *annotation, function_id id)
{
    const struct catalog *catalog = &annotation->profile->inputs.catalog;
    const uint64_t known = catalog_function_size(catalog, id);
    uint64_t sampled = 0;
    VEC_EACH (row, &annotation->frames) {
        const struct frame *frame = &catalog->frames.items[row->key[0]];
        if (frame->function == id)
            sampled =
                MAX_OF(sampled, frame->offset - catalog->functions.items[id].start + LONGEST_INSTRUCTION);
    }
    return known ? known : sampled;
}

static enum status print_copy(const struct terminal *terminal, const struct annotation *annotation,
                              function_id id, size_t context, const char *objdump, struct error *error)
{
    const struct catalog *catalog = &annotation->profile->inputs.catalog;
    const struct function *function = &catalog->functions.items[id];
    struct image *image = image_set_get(catalog->images, function->image);
    if (!image)
        return FAIL(error, STATUS_NOT_FOUND,
                    "the function's bounds are not known; see `eprof info --missing`");
    struct disassembly code = {0};
    enum status status =
        disassemble(&code, image, function->start, size_to_show(annotation, id), objdump, error);
    if (status == STATUS_OK)
        status = print_code(terminal, annotation, id, &code, context, error);
    disassembly_free(&code);
    return status;
}

enum status annotation_print_instructions(const struct terminal *terminal, struct annotation *annotation,
                                          size_t context, const char *objdump, struct error *error)
{
    const struct catalog *catalog = &annotation->profile->inputs.catalog;
    struct keyed_sums copies = {0};
    VEC_EACH (row, &annotation->frames)
        KEYED_SUMS_ADD(&copies, {catalog->frames.items[row->key[0]].function}, {row->sums[0]});
    keyed_sums_sort(&copies, 0);
    enum status status = copies.failed ? FAIL_NO_MEMORY(error) : STATUS_OK;
    for (size_t i = 0; status == STATUS_OK && i < MIN_OF(copies.count, MOST_COPIES); i++)
        if (i == 0 || percent_of(copies.items[i].sums[0], annotation->self) >= 10 * HOT_PERCENT)
            status = print_copy(terminal, annotation, copies.items[i].key[0], context, objdump, error);
    keyed_sums_free(&copies);
    if (status != STATUS_NOT_FOUND)
        return status;
    const struct error reason = *error;
    return print_offsets(terminal, annotation, reason.message, error);
}
