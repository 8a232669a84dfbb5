#include "base/escape.h"
#include "base/parse.h"
#include "decode/kernel/abi.h"
#include "decode/kernel/tracepoint.h"
#include "report/profile/profile.h"
#include "report/text/sample_text.h"
#include "report/text/script.h"

#include <inttypes.h>

enum {
    SHOW_COUNT = SHOW_SAMPLE_FIELDS + FIELD_COUNT,
    MOST_BYTES_SHOWN = 256
};

static const char *const field_names[SHOW_COUNT] = {"comm",
                                                    "pid",
                                                    "tid",
                                                    "cpu",
                                                    "time",
                                                    "period",
                                                    "event",
                                                    "ip",
                                                    "sym",
                                                    "symoff",
                                                    "dso",
                                                    "srcline",
                                                    "trace",
                                                    "counters",
                                                    "brstack",
                                                    "brstacksym",
                                                    "uregs",
                                                    "iregs",
                                                    "aux",
                                                    "records",
                                                    "addr",
                                                    "phys_addr",
                                                    "weight",
                                                    "ins_lat",
                                                    "retire_lat",
                                                    "data_src",
                                                    "transaction",
                                                    "cgroup",
                                                    "data_page_size",
                                                    "code_page_size"};

static enum status refuse_field(struct bytes name, struct error *error)
{
    error_format(error, "-F has no field '%.*s'; choose from", (int)name.size, (const char *)name.data);
    for (size_t i = 0; i < SHOW_COUNT; i++)
        error_format(error, "%s%s %s", error->message, i ? "," : "", field_names[i]);
    return STATUS_USAGE;
}

enum status script_parse_fields(const char *text, uint64_t *fields, struct error *error)
{
    const bool adjusts = !text || *text == '+' || *text == '-';
    *fields = adjusts ? (BIT(SHOW_COUNT) - 1) & ~(BIT(SHOW_SOURCE_LINE) | BIT(SHOW_BRANCH_NAMES)) : 0;
    for (struct cursor list = cursor_over(bytes_of_string(text ? text : "")); cursor_left(&list);) {
        struct cursor item = cursor_over(text_trim(cursor_until(&list, ',')));
        const uint8_t sign = cursor_peek(&item);
        cursor_skip(&item, sign == '+' || sign == '-');
        const struct bytes name = cursor_bytes(&item, cursor_left(&item));
        unsigned field = 0;
        while (field < SHOW_COUNT && !text_is(name, field_names[field]))
            field++;
        if (field == SHOW_COUNT)
            return refuse_field(name.size ? name : bytes_of_string(""), error);
        *fields = sign == '-' ? *fields & ~BIT(field) : *fields | BIT(field);
    }
    return *fields ? STATUS_OK : refuse_field(bytes_of_string(""), error);
}

static bool shows(const struct script *script, unsigned field)
{
    return script->fields & BIT(field);
}

static void put_text(struct script *script, const char *before, const char *text, const char *after)
{
    buffer_text(&script->text, before);
    escape_append(&script->text, text, ESCAPE_TERMINAL);
    buffer_text(&script->text, after);
}

void script_bytes(struct script *script, struct bytes bytes)
{
    for (size_t i = 0; i < MIN_OF(bytes.size, MOST_BYTES_SHOWN); i++)
        buffer_printf(&script->text, "%02x", bytes.data[i]);
    if (bytes.size > MOST_BYTES_SHOWN)
        buffer_printf(&script->text, "...(%zu bytes)", bytes.size);
}

void script_heading(struct script *script, const struct event *event)
{
    const struct catalog *catalog = script->labels->catalog;
    const struct thread *thread = &catalog->threads.items[event->thread];
    struct buffer *out = &script->text;
    if (shows(script, SHOW_COMM))
        put_text(script, "",
                 event->thread || event->kind == EVENT_SAMPLE ? thread_name(catalog, event->thread) : "-",
                 " ");
    if (shows(script, SHOW_PID) && shows(script, SHOW_TID))
        buffer_printf(out, "%5d/%-5d ", (int32_t)thread->pid, (int32_t)thread->tid);
    else if (shows(script, SHOW_PID) || shows(script, SHOW_TID))
        buffer_printf(out, "%5d ", (int32_t)(shows(script, SHOW_PID) ? thread->pid : thread->tid));
    if (shows(script, SHOW_CPU) && event->cpu != NO_CPU)
        buffer_printf(out, "[%03u] ", event->cpu);
    if (shows(script, SHOW_TIME))
        buffer_printf(out, "%5" PRIu64 ".%0*" PRIu64 ": ", event->time / NS_PER_SECOND,
                      script->shows_nanoseconds ? 9 : 6,
                      event->time % NS_PER_SECOND / (script->shows_nanoseconds ? 1 : 1000));
}

static void put_data_source(struct script *script, uint64_t source)
{
    for (enum access_aspect aspect = 0; aspect < ACCESS_ASPECT_COUNT; aspect++) {
        script->scratch.size = 0;
        access_append(&script->scratch, source, aspect);
        if (script->scratch.size)
            buffer_printf(&script->text, "|%s: %s", access_aspect_name(aspect),
                          buffer_string(&script->scratch));
    }
    buffer_printf(&script->text, "| ");
}

/* The meaning of a weight's second and third parts depends on the PMU. */
static const char *label_of(enum sample_field field, const struct event_type *type)
{
    if (type->origin == ORIGIN_SPE && field == FIELD_INSTRUCTION_LATENCY)
        return "issue_lat";
    if (type->origin == ORIGIN_SPE && field == FIELD_THIRD_LATENCY)
        return "translation_lat";
    return field_names[SHOW_SAMPLE_FIELDS + field];
}

static void put_numbers(struct script *script, const struct sample_detail *detail,
                        const struct event_type *type)
{
    const uint32_t hexadecimal =
        BIT(FIELD_ADDRESS) | BIT(FIELD_PHYSICAL_ADDRESS) | BIT(FIELD_DATA_SOURCE) | BIT(FIELD_TRANSACTION);
    for (unsigned field = 0; field < FIELD_COUNT; field++) {
        if (!(detail->field_mask & BIT(field)) || !shows(script, SHOW_SAMPLE_FIELDS + field))
            continue;
        buffer_printf(&script->text, hexadecimal & BIT(field) ? "%s=0x%" PRIx64 " " : "%s=%" PRIu64 " ",
                      label_of(field, type), detail->fields[field]);
        if (field == FIELD_DATA_SOURCE)
            put_data_source(script, detail->fields[field]);
    }
}

static void put_registers(struct script *script, enum script_field field,
                          const struct register_set *registers)
{
    if (!shows(script, field) || !registers->values.size)
        return;
    const char *name = catalog_fact(script->labels->catalog, FACT_ARCH);
    const struct arch *arch = arch_by_name(name ? name : "");
    struct cursor contents = cursor_over(registers->values);
    buffer_printf(&script->text, "%s: ABI:%d ", field_names[field], registers->is_32_bit ? 32 : 64);
    for (unsigned bit = 0; bit < 64 && cursor_left(&contents); bit++) {
        if (!(registers->mask & BIT(bit)))
            continue;
        if (arch->register_names[bit])
            buffer_text(&script->text, arch->register_names[bit]);
        else
            buffer_printf(&script->text, "reg%u", bit);
        buffer_printf(&script->text, ":0x%" PRIx64 " ", cursor_u64(&contents));
    }
}

static void put_branch_end(struct script *script, frame_id frame, uint64_t address)
{
    if (shows(script, SHOW_BRANCH_NAMES) && script->labels->catalog->frames.items[frame].image) {
        script->scratch.size = 0;
        labels_append_place(script->labels, &script->scratch, frame);
        put_text(script, "", buffer_string(&script->scratch), "/");
    } else {
        buffer_printf(&script->text, "0x%" PRIx64 "/", address);
    }
}

/* FROM/TO/M|P[N]/X/A/CYCLES/TYPE/SPECULATION as in perf, then the privilege. */
static void put_branch(struct script *script, const struct branch *branch)
{
    const uint64_t flags = branch->flags;
    put_branch_end(script, branch->from, branch->from_address);
    put_branch_end(script, branch->to, branch->to_address);
    buffer_printf(&script->text, "%s%s/%s/%s/%" PRIu64,
                  flags & BRANCH_MISPREDICTED ? "M"
                  : flags & BRANCH_PREDICTED  ? "P"
                                              : "-",
                  flags & BRANCH_NOT_TAKEN ? "N" : "", flags & BRANCH_IN_TRANSACTION ? "X" : "-",
                  flags & BRANCH_ABORTED ? "A" : "-", branch_cycles(flags));
    for (enum branch_aspect aspect = 0; aspect < BRANCH_ASPECT_COUNT; aspect++) {
        const char *text = branch_aspect_text(flags, aspect);
        buffer_printf(&script->text, "/%s", *text ? text : "-");
    }
    buffer_u8(&script->text, ' ');
}

static void put_raw(struct script *script, const struct event *event)
{
    const char *format = script->labels->catalog->event_types.items[event->sample.event_type].format;
    script->scratch.size = 0;
    tracepoint_append_fields(&script->scratch, format, event->sample.detail->raw);
    put_text(script, "", *format ? buffer_string(&script->scratch) : "raw=", "");
    if (!*format)
        script_bytes(script, event->sample.detail->raw);
    buffer_u8(&script->text, ' ');
}

static void put_detail(struct script *script, const struct event *event)
{
    const struct sample_detail *detail = event->sample.detail;
    if (shows(script, SHOW_TRACEPOINT) && detail->raw.size)
        put_raw(script, event);
    put_numbers(script, detail, &script->labels->catalog->event_types.items[event->sample.event_type]);
    for (size_t i = 0; shows(script, SHOW_COUNTERS) && i < detail->counter_count; i++) {
        put_text(script, "", script->labels->catalog->event_types.items[detail->counters[i].event_type].name,
                 "=");
        buffer_printf(&script->text, "%" PRIu64 " ", detail->counters[i].value);
    }
    put_registers(script, SHOW_USER_REGISTERS, &detail->user_registers);
    put_registers(script, SHOW_INTERRUPT_REGISTERS, &detail->interrupt_registers);
    if (shows(script, SHOW_AUX) && detail->aux.size)
        buffer_printf(&script->text, "aux_bytes=%zu ", detail->aux.size);
    if (shows(script, SHOW_BRANCHES) || shows(script, SHOW_BRANCH_NAMES))
        for (size_t i = 0; i < detail->branch_count; i++)
            put_branch(script, &detail->branches[i]);
}

static void end_line(struct script *script)
{
    while (script->text.size && script->text.data[script->text.size - 1] == ' ')
        script->text.size--;
    buffer_u8(&script->text, '\n');
}

static void put_place(struct script *script, const struct frame *frame, uint64_t address,
                      const struct label *label)
{
    const struct catalog *catalog = script->labels->catalog;
    const struct image *image = image_set_get(catalog->images, frame->image);
    if (shows(script, SHOW_IP))
        buffer_printf(&script->text, "%16" PRIx64 " ", address);
    if (shows(script, SHOW_SYMBOL)) {
        put_text(script, "", label->kind == LABEL_UNKNOWN ? "[unknown]" : label->name, "");
        if (shows(script, SHOW_SYMBOL_OFFSET) && label->kind == LABEL_NAMED && !label->is_inlined)
            buffer_printf(&script->text, "+0x%" PRIx64,
                          frame->offset - catalog->functions.items[frame->function].start);
        buffer_u8(&script->text, ' ');
    }
    if (shows(script, SHOW_LIBRARY))
        put_text(script, "(",
                 label->is_inlined ? "inlined"
                 : image           ? image->identity.path
                                   : "[unknown]",
                 ") ");
    if (label->line) {
        end_line(script);
        put_text(script, "  ", label->file, "");
        buffer_printf(&script->text, ":%u", label->line);
    }
}

/* The innermost first. As in perf, the number before a frame is its offset in its file. */
static void put_stack(struct script *script, stack_id id)
{
    const struct catalog *catalog = script->labels->catalog;
    uint64_t left = script->most_frames;
    for (; id >= CUT_LIMIT && left; id = catalog->stacks.items[id].parent, left--) {
        const frame_id frame = catalog->stacks.items[id].frame;
        const struct label_run run = labels_of_frame(script->labels, frame);
        for (size_t i = run.count; i-- > 0;) {
            buffer_u8(&script->text, '\t');
            put_place(script, &catalog->frames.items[frame], catalog->frames.items[frame].offset,
                      &script->labels->items[run.ids[i]]);
            end_line(script);
        }
    }
    if (id && id < CUT_LIMIT && left)
        buffer_printf(&script->text, "\t%16d [truncated] (%s)\n", 0, cut_describe(id)->key);
}

void script_sample(struct script *script, const struct event *event)
{
    const struct catalog *catalog = script->labels->catalog;
    const struct sample *sample = &event->sample;
    const struct stack *stack = &catalog->stacks.items[sample->stack];
    const bool shows_place =
        script->fields & (BIT(SHOW_IP) | BIT(SHOW_SYMBOL) | BIT(SHOW_LIBRARY) | BIT(SHOW_SOURCE_LINE));
    const bool shows_stack = shows_place && !script->hides_stacks && (stack->depth > 1 || stack->cut);
    script_heading(script, event);
    if (shows(script, SHOW_PERIOD))
        buffer_printf(&script->text, "%10" PRIu64 " ", sample->period);
    if (shows(script, SHOW_EVENT))
        put_text(script, "", catalog->event_types.items[sample->event_type].name, ": ");
    if (sample->detail)
        put_detail(script, event);
    if (shows_place && !shows_stack) {
        const label_id leaf = label_of_frame(script->labels, stack->frame);
        put_place(script, &catalog->frames.items[stack->frame], sample->address,
                  &script->labels->items[leaf]);
    }
    end_line(script);
    if (shows_stack) {
        put_stack(script, sample->stack);
        buffer_u8(&script->text, '\n');
    }
}
