/* `eprof etm ranges` and `eprof etm count`. */
#include "report/etm/etm.h"

#include "base/escape.h"
#include "decode/machine/naming.h"
#include "report/profile/labels.h"

#include <inttypes.h>
#include <sched.h>

enum {
    DEFAULT_MAX_THREADS = 8
};

/* A block's line is made once; its note is then the line's index plus 1. */
struct lister {
    FILE *out;
    struct catalog *catalog;
    bool has_symbols;
    VEC(struct line) lines;
    struct buffer texts;
    struct buffer batch;
    struct buffer name;
};

/* The two parts of a line, around its E or N. */
struct line {
    size_t start;
    uint32_t numbers_size;
    uint32_t rest_size;
};

static void append_place(struct lister *lister, struct buffer *out, struct etm_place place, bool is_kernel)
{
    struct catalog *catalog = lister->catalog;
    const struct frame frame = frame_in_image(lister->catalog, place.image, place.offset, false, is_kernel);
    const function_id function = catalog_function_at(catalog, &frame);
    lister->name.size = 0;
    if (catalog->functions.items[function].name) {
        etm_append_function(&lister->name, catalog, place.image, function);
        buffer_printf(&lister->name, "+0x%" PRIx64 " (%s)",
                      place.offset - catalog->functions.items[function].start,
                      library_name(catalog, place.image));
    } else {
        const struct image *image = image_set_get(catalog->images, place.image);
        buffer_printf(&lister->name, "%s+0x%" PRIx64,
                      image ? library_name(catalog, place.image) : "[unknown]",
                      place.offset - (image ? image->identity.load_address : 0));
    }
    buffer_u8(out, ' ');
    escape_append(out, buffer_string(&lister->name), ESCAPE_TERMINAL);
}

static bool make_line(struct lister *lister, struct etm_block *block)
{
    struct buffer *texts = &lister->texts;
    struct line line = {.start = texts->size};
    buffer_printf(texts, " %" PRIx64 " %" PRIx64 " %" PRIu32 " ", block->start, block->start + block->size,
                  block->instructions);
    line.numbers_size = texts->size - line.start;
    if (lister->has_symbols)
        append_place(lister, texts, etm_block_place(block, 0), block->is_kernel);
    buffer_u8(texts, '\n');
    line.rest_size = texts->size - line.start - line.numbers_size;
    if (texts->failed || !VEC_PUSH(&lister->lines, line))
        return false;
    block->note = lister->lines.count;
    return true;
}

static enum status write_batch(struct lister *lister)
{
    if (lister->batch.failed)
        return STATUS_NO_MEMORY;
    fwrite(lister->batch.data, 1, lister->batch.size, lister->out);
    lister->batch.size = 0;
    return ferror(lister->out) ? STATUS_END : STATUS_OK;
}

static enum status list_steps(void *context, struct etm_origin *origin, const struct etm_step *steps,
                              size_t count)
{
    struct lister *lister = context;
    char id[4];
    const size_t id_size = snprintf(id, sizeof id, "%x", origin->trace_id);
    for (const struct etm_step *step = steps; step < steps + count; step++) {
        if (!step->block->note && !make_line(lister, step->block))
            return STATUS_NO_MEMORY;
        const struct line *line = &lister->lines.items[step->block->note - 1];
        const uint8_t *text = lister->texts.data + line->start;
        buffer_put(&lister->batch, id, id_size);
        buffer_put(&lister->batch, text, line->numbers_size);
        buffer_u8(&lister->batch, step->taken ? 'E' : 'N');
        buffer_put(&lister->batch, text + line->numbers_size, line->rest_size);
    }
    return write_batch(lister);
}

static enum status list_element(void *context, struct etm_origin *origin, const struct etm_element *element)
{
    static const struct {
        const char *name;
        bool has_value;
    } kinds[] = {
        [ELEMENT_LOSS] = {"trace lost", false},
        [ELEMENT_RESUME] = {"trace on", false},
        [ELEMENT_GAP] = {"gap at", false},
        [ELEMENT_END] = {"end of buffer", false},
        [ELEMENT_EXCEPTION] = {"exception", true},
        [ELEMENT_PATHLESS] = {"instructions without a path", true},
        [ELEMENT_TIMESTAMP] = {"timestamp", true},
        [ELEMENT_CYCLES] = {"cycles", true},
        [ELEMENT_EVENT] = {"event", true},
        [ELEMENT_INSTRUMENTATION] = {"instrumentation", true},
        [ELEMENT_TRANSACTION_START] = {"transaction start", false},
        [ELEMENT_TRANSACTION_COMMIT] = {"transaction commit", false},
        [ELEMENT_TRANSACTION_FAIL] = {"transaction fail", false},
    };
    struct lister *lister = context;
    buffer_printf(&lister->batch, "# %x %s", origin->trace_id, kinds[element->kind].name);
    if (kinds[element->kind].has_value)
        buffer_printf(&lister->batch, " %" PRIu64, element->value);
    if (element->kind == ELEMENT_GAP || element->kind == ELEMENT_EXCEPTION)
        append_place(lister, &lister->batch, element->place, element->is_kernel);
    buffer_u8(&lister->batch, '\n');
    return write_batch(lister);
}

enum status etm_list_ranges(FILE *out, struct etm_reading *reading, const struct etm_settings *settings,
                            struct error *error)
{
    struct lister lister = {
        .out = out, .catalog = &reading->inputs->catalog, .has_symbols = settings->symbols};
    reading->observer = (struct etm_observer){.steps = list_steps,
                                              .element = settings->symbols ? list_element : NULL,
                                              .is_ordered = true,
                                              .context = &lister};
    const enum status status = etm_read(reading, error);
    VEC_FREE(&lister.lines);
    buffer_free(&lister.texts);
    buffer_free(&lister.batch);
    buffer_free(&lister.name);
    return status;
}

static unsigned usable_cpus(void)
{
    cpu_set_t cpus;
    return sched_getaffinity(0, sizeof cpus, &cpus) == 0 ? CPU_COUNT(&cpus) : 1;
}

enum status etm_show_count(FILE *out, struct etm_reading *reading, const struct etm_settings *settings,
                           struct error *error)
{
    struct counts stored = {0};
    reading->counts = &stored;
    reading->options.threads =
        settings->threads.given ? settings->threads.value : MIN_OF(usable_cpus(), DEFAULT_MAX_THREADS);
    const enum status status = etm_read(reading, error);
    uint64_t ranges = reading->totals.ranges, instructions = reading->totals.instructions;
    VEC_EACH (count, &stored.all) {
        ranges += count->kind == COUNT_RANGE ? count->times : 0;
        instructions += count->times * count->instructions;
    }
    counts_free(&stored);
    if (status == STATUS_OK)
        fprintf(out, "ranges %" PRIu64 "\ninstructions %" PRIu64 "\n", ranges, instructions);
    return status;
}
