/* Prints the events of any input, one JSON object a line, and then its summary and facts.
 *
 *     dump_events [--symfs DIR] [--decode-aux] [--hide-art-frames] FILE
 */
#include "base/escape.h"
#include "decode/elf/symbols.h"
#include "decode/etm/stage.h"
#include "decode/input/input.h"
#include "decode/kernel/tracepoint.h"
#include "decode/runtime/java_frames.h"
#include "decode/runtime/runtimes.h"
#include "decode/spe/stage.h"
#include "decode/trace/fields.h"

#include <inttypes.h>

static void print_text(const char *key, const char *text)
{
    printf(",\"%s\":", key);
    escape_print(stdout, text ? text : "", ESCAPE_JSON);
}

static void print_frame(const struct catalog *catalog, frame_id id)
{
    const struct frame *frame = &catalog->frames.items[id];
    const struct image *image = image_set_get(catalog->images, frame->image);
    struct buffer name = {0};
    demangle_append(&name, catalog_text(catalog, catalog->functions.items[frame->function].name));
    printf("{\"offset\":%" PRIu64 ",\"kernel\":%d", frame->offset, frame->kind == FRAME_KERNEL);
    print_text("name", buffer_string(&name));
    print_text("image", image ? image->identity.path : "");
    putchar('}');
    buffer_free(&name);
}

static void print_detail(const struct catalog *catalog, const struct event_type *type,
                         const struct sample_detail *detail)
{
    printf(",\"fields\":[");
    for (unsigned i = 0; i < FIELD_COUNT; i++)
        printf("%s%" PRIu64, i ? "," : "", bit_field(detail->field_mask, i, 1) ? detail->fields[i] : 0);
    printf("],\"branches\":[");
    for (size_t i = 0; i < detail->branch_count; i++)
        printf("%s[%" PRIu64 ",%" PRIu64 ",%" PRIu64 "]", i ? "," : "", detail->branches[i].from_address,
               detail->branches[i].to_address, detail->branches[i].flags);
    printf("],\"counters\":[");
    for (size_t i = 0; i < detail->counter_count; i++) {
        printf("%s{\"value\":%" PRIu64, i ? "," : "", detail->counters[i].value);
        print_text("event", catalog->event_types.items[detail->counters[i].event_type].name);
        putchar('}');
    }
    putchar(']');
    struct buffer fields = {0};
    tracepoint_append_fields(&fields, type->format, detail->raw);
    print_text("tracepoint", buffer_string(&fields));
    buffer_free(&fields);
}

static void print_sample(const struct catalog *catalog, const struct sample *sample)
{
    const struct event_type *type = &catalog->event_types.items[sample->event_type];
    print_text("event", type->name);
    print_text("cut", cut_describe(catalog->stacks.items[sample->stack].cut)->key);
    printf(",\"ip\":%" PRIu64 ",\"period\":%" PRIu64 ",\"frames\":[", sample->address, sample->period);
    for (stack_id stack = sample->stack; stack >= CUT_LIMIT; stack = catalog->stacks.items[stack].parent) {
        if (stack != sample->stack)
            putchar(',');
        print_frame(catalog, catalog->stacks.items[stack].frame);
    }
    putchar(']');
    if (sample->detail)
        print_detail(catalog, type, sample->detail);
}

static enum status print_event(void *context, const struct event *event, struct error *error)
{
    struct catalog *catalog = context;
    const struct thread *thread = &catalog->threads.items[event->thread];
    printf("{\"kind\":%d,\"time\":%" PRIu64 ",\"cpu\":%" PRIu32 ",\"pid\":%" PRIu32 ",\"tid\":%" PRIu32,
           event->kind, event->time, event->cpu, thread->pid, thread->tid);
    print_text("thread", catalog_text(catalog, thread->name));
    if (event->kind == EVENT_SAMPLE) {
        print_sample(catalog, &event->sample);
    } else {
        const struct stored_event stored = event_to_stored(event);
        for (size_t i = 0; i < MAX_STORED_NUMBERS; i++)
            printf("%s%" PRIu64, i ? "," : ",\"values\":[", stored.numbers[i]);
        printf("],\"data\":\"");
        for (size_t i = 0; i < stored.data.size; i++)
            printf("%02x", stored.data.data[i]);
        putchar('"');
    }
    return puts("}") < 0 ? FAIL(error, STATUS_SYSTEM, "cannot write") : STATUS_OK;
}

static void print_summary(const struct catalog *catalog, const struct source_summary *summary)
{
    printf("{\"finished\":%d,\"samples\":%" PRIu64 ",\"unknown\":%" PRIu64 ",\"damaged\":%" PRIu64,
           summary->finished, summary->sample_records, summary->unknown_records, summary->damaged_bytes);
    print_text("format", summary->format);
    VEC_EACH (fact, &catalog->facts)
        print_text(fact->key, fact->value);
    puts("}");
}

static void print_note(void *context, const char *text)
{
    fprintf(context, "%s\n", text);
}

int main(int argc, char **argv)
{
    const struct notifier notifier = {print_note, stderr};
    struct stage_use stages[] = {{0}, {0}, {&symbolize_stage, NULL}, {0}};
    struct image_search search = {.notifier = &notifier, .runtimes = all_runtimes};
    for (int i = 1; i < argc - 1; i++) {
        if (strcmp(argv[i], "--symfs") == 0)
            search.symfs = argv[++i];
        else if (strcmp(argv[i], "--hide-art-frames") == 0)
            stages[3].stage = &java_frames_stage;
        else
            stages[0].stage = &etm_stage, stages[1].stage = &spe_stage;
    }
    struct catalog catalog;
    struct source source = {argv[argc - 1], &catalog, .notifier = &notifier};
    struct error error;
    enum status status = catalog_init(&catalog, &search, &error);
    if (status == STATUS_OK)
        status = source_read(&source, stages, COUNT_OF(stages), &(struct event_sink){print_event, &catalog},
                             &error);
    if (status == STATUS_OK)
        print_summary(&catalog, &source.summary);
    else
        fprintf(stderr, "%s\n", error.message);
    catalog_free(&catalog);
    return status != STATUS_OK;
}
