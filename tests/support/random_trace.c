#include "support/random_trace.h"

#include "arch/list.h"
#include "base/file.h"
#include "decode/trace/fields.h"
#include "decode/trace/reader.h"
#include "decode/trace/writer.h"

#include <inttypes.h>
#include <stdio.h>
#include <sys/mman.h>
#include <unistd.h>

struct generator {
    uint64_t state;
    struct catalog catalog;
    uint64_t noise[16];
    struct branch branches[4];
    struct counter_value counters[2];
    struct mapping mapping;
    struct address_space space;
    struct failed_unwind failed;
    struct sample_detail detail;
};

static uint64_t below(struct generator *random, uint64_t bound)
{
    return hash_mix(++random->state) % bound;
}

/* Of any magnitude, the extremes included. */
static uint64_t any_number(struct generator *random)
{
    const uint64_t value = hash_mix(++random->state) >> below(random, 64);
    return below(random, 4) ? value : ~value;
}

static struct bytes any_bytes(struct generator *random, size_t size)
{
    for (size_t i = 0; i < COUNT_OF(random->noise); i++)
        random->noise[i] = any_number(random);
    return (struct bytes){(const uint8_t *)random->noise, size};
}

static string_id any_name(struct generator *random, uint64_t number)
{
    char name[32];
    snprintf(name, sizeof name, "name\xff%" PRIu64, number);
    return catalog_string(&random->catalog, bytes_of_string(name));
}

static struct image *any_image(struct generator *random)
{
    static const char *const paths[] = {"/absent/a", "/absent/b.so", "[absent]"};
    const uint8_t which = below(random, COUNT_OF(paths));
    const struct image_identity identity = {.kind = which == 2 ? IMAGE_MODULE : IMAGE_FILE,
                                            .path = paths[which],
                                            .build_id = {3, {1, 2, which + 1}},
                                            .arch = arm64_arch.id};
    return image_set_intern(random->catalog.images, &identity);
}

static frame_id any_frame(struct generator *random)
{
    const uint64_t number = below(random, 12);
    struct frame frame = {
        .offset = any_number(random), .is_return = below(random, 2), .kind = below(random, FRAME_KIND_COUNT)};
    if (number > 0)
        frame.image = any_image(random)->id;
    if (number > 1) {
        const struct function function = {frame.image, number > 2 ? any_name(random, number) : 0,
                                          number << 12, 64};
        frame.function = catalog_function(&random->catalog, &function);
        frame.offset = function.start + 1 + below(random, 2);
    } else {
        frame.offset |= BIT(40);
    }
    return catalog_frame(&random->catalog, &frame);
}

static stack_id any_stack(struct generator *random)
{
    stack_id stack = below(random, random->catalog.stacks.count);
    if (stack == CUT_DAMAGED_TRACE || random->catalog.stacks.items[stack].depth > 12)
        stack = 0;
    for (uint64_t added = below(random, 4); added; added--)
        stack = catalog_stack(&random->catalog, stack, any_frame(random));
    return stack;
}

static const struct sample_detail *any_detail(struct generator *random)
{
    struct sample_detail *detail = &random->detail;
    *detail = (struct sample_detail){.field_mask = below(random, BIT(FIELD_COUNT)),
                                     .branches = random->branches,
                                     .branch_count = below(random, COUNT_OF(random->branches)),
                                     .counters = random->counters,
                                     .counter_count = below(random, COUNT_OF(random->counters))};
    for (size_t i = 0; i < FIELD_COUNT; i++)
        detail->fields[i] = detail->field_mask & BIT(i) ? any_number(random) : 0;
    for (size_t i = 0; i < detail->branch_count; i++)
        random->branches[i] = (struct branch){any_number(random), any_number(random), any_frame(random),
                                              any_frame(random), any_number(random)};
    random->counters[0] = (struct counter_value){below(random, 2), any_number(random)};
    if (below(random, 2))
        detail->user_registers = (struct register_set){0x8001, any_bytes(random, 16), below(random, 2)};
    if (below(random, 2))
        detail->interrupt_registers = (struct register_set){BIT(63), any_bytes(random, 8), false};
    detail->raw = any_bytes(random, below(random, 20));
    detail->aux = any_bytes(random, below(random, 3));
    if (below(random, 3) == 0) {
        random->mapping =
            (struct mapping){0x1000, 0x2000 + below(random, 99), any_number(random), any_image(random)};
        random->space.mappings.items = &random->mapping;
        random->space.mappings.count = 1;
        random->failed = (struct failed_unwind){&arm64_arch,
                                                &random->space,
                                                {3, any_bytes(random, 16), false},
                                                any_bytes(random, 64),
                                                any_bytes(random, 16),
                                                true,
                                                false,
                                                any_number(random),
                                                below(random, 9)};
        detail->failed_unwind = &random->failed;
    }
    return detail;
}

static struct event any_event(struct generator *random)
{
    const uint32_t tid = below(random, 3) ? 100 + below(random, 3) : UINT32_MAX;
    const struct thread thread = {100, tid, any_name(random, tid), any_name(random, 100), below(random, 2)};
    struct event event = {.thread = catalog_thread(&random->catalog, &thread),
                          .cpu = below(random, 300) - 1,
                          .time = any_number(random)};
    if (below(random, 4)) {
        event.sample = (struct sample){below(random, 2), any_stack(random), any_number(random),
                                       any_number(random), .detail = NULL};
        event.sample.detail = below(random, 4) ? NULL : any_detail(random);
        return event;
    }
    event.kind = 1 + below(random, EVENT_KIND_COUNT - 1);
    struct stored_event stored = {.text = below(random, 2) ? "text" : "",
                                  .data = any_bytes(random, below(random, 9))};
    for (size_t i = 0; i < MAX_STORED_NUMBERS; i++)
        stored.numbers[i] = below(random, 4) ? any_number(random) : 0;
    event_from_stored(&event, &stored);
    uint32_t *image = event_image_field(&event);
    if (image)
        *image = any_image(random)->id;
    stack_id *stack = event_stack_field(&event);
    if (stack)
        *stack = any_stack(random);
    if (event.kind == EVENT_WAKEUP) {
        event.wakeup.waker = event.thread;
        event.wakeup.displacer = 0;
    }
    return event;
}

struct describer {
    const struct catalog *catalog;
    struct buffer *out;
};

static void describe_bytes(const struct describer *to, struct bytes bytes)
{
    buffer_printf(to->out, " %zu:%" PRIx64, bytes.size, hash_bytes(bytes));
}

static void describe_image(const struct describer *to, uint32_t id)
{
    const struct image *image = image_set_get(to->catalog->images, id);
    if (image)
        buffer_printf(to->out, " %d/%d/%d", image->identity.kind, image->identity.arch,
                      image->identity.build_id.bytes[2]);
}

static void describe_frame(const struct describer *to, frame_id id)
{
    const struct frame *frame = &to->catalog->frames.items[id];
    const struct function *function = &to->catalog->functions.items[frame->function];
    const struct image *image = image_set_get(to->catalog->images, function->image);
    const bool is_sized_by_file = image && image->identity.kind == IMAGE_FILE;
    buffer_printf(to->out, " %" PRIx64 ",%d,%d,%" PRIx64 ",%" PRIu64, frame->offset, frame->is_return,
                  frame->kind, function->start, is_sized_by_file ? 0 : function->size);
    describe_bytes(to, bytes_of_string(catalog_text(to->catalog, function->name)));
    describe_image(to, frame->image);
}

static void describe_registers(const struct describer *to, const struct register_set *registers)
{
    buffer_printf(to->out, " %" PRIx64 ",%d", registers->mask, registers->is_32_bit);
    describe_bytes(to, registers->values);
}

static void describe_failure(const struct describer *to, const struct failed_unwind *failed)
{
    buffer_printf(to->out, " %zu,%s,%" PRIx64 ",%d,%d", failed->user_frames, failed->kernel->name,
                  failed->pac_mask, failed->stack_requested, failed->chain_is_full);
    describe_registers(to, &failed->registers);
    describe_bytes(to, failed->stack);
    describe_bytes(to, failed->chain);
    VEC_EACH (mapping, &failed->space->mappings) {
        buffer_printf(to->out, " %" PRIx64 "-%" PRIx64 "@%" PRIx64, mapping->start, mapping->end,
                      mapping->offset);
        describe_image(to, mapping->image->id);
    }
}

static void describe_detail(const struct describer *to, const struct sample_detail *detail)
{
    buffer_printf(to->out, " %x", detail->field_mask);
    describe_bytes(to, (struct bytes){(const uint8_t *)detail->fields, sizeof detail->fields});
    for (size_t i = 0; i < detail->branch_count; i++) {
        const struct branch *branch = &detail->branches[i];
        buffer_printf(to->out, " %" PRIx64 ">%" PRIx64 "/%" PRIx64, branch->from_address, branch->to_address,
                      branch->flags);
        describe_frame(to, branch->from);
        describe_frame(to, branch->to);
    }
    for (size_t i = 0; i < detail->counter_count; i++)
        buffer_printf(to->out, " %c=%" PRIu64,
                      to->catalog->event_types.items[detail->counters[i].event_type].name[0],
                      detail->counters[i].value);
    describe_registers(to, &detail->user_registers);
    describe_registers(to, &detail->interrupt_registers);
    describe_bytes(to, detail->raw);
    describe_bytes(to, detail->aux);
    if (detail->failed_unwind)
        describe_failure(to, detail->failed_unwind);
}

static void describe_other(const struct describer *to, struct event event)
{
    uint32_t *image = event_image_field(&event);
    if (image) {
        describe_image(to, *image);
        *image = 0;
    }
    if (event_stack_field(&event))
        *event_stack_field(&event) = 0;
    if (event.kind == EVENT_WAKEUP)
        event.wakeup.waker = to->catalog->threads.items[event.wakeup.waker].tid;
    const struct stored_event stored = event_to_stored(&event);
    describe_bytes(to, (struct bytes){(const uint8_t *)stored.numbers, sizeof stored.numbers});
    describe_bytes(to, bytes_of_string(stored.text));
    describe_bytes(to, stored.data);
}

/* "KIND CPU TIME|OFFSETS, LEAF FIRST|ROOT|THE REST" */
static enum status describe(void *context, const struct event *event, struct error *error)
{
    (void)error;
    const struct describer *to = context;
    const struct catalog *catalog = to->catalog;
    const struct thread *thread = &catalog->threads.items[event->thread];
    struct event copy = *event;
    const stack_id leaf = event_stack_field(&copy) ? *event_stack_field(&copy) : 0;
    stack_id stack = leaf;
    buffer_printf(to->out, "%d %u %" PRIu64 "|", event->kind, event->cpu, event->time);
    for (unsigned depth = 0; stack >= CUT_LIMIT && depth < 32;
         stack = catalog->stacks.items[stack].parent, depth++)
        buffer_printf(to->out, "%" PRIx64 " ",
                      catalog->frames.items[catalog->stacks.items[stack].frame].offset);
    buffer_printf(to->out, "|%u|%u:%u/%u", stack, thread->input, thread->pid, thread->tid);
    for (stack_id node = leaf; node != stack; node = catalog->stacks.items[node].parent)
        describe_frame(to, catalog->stacks.items[node].frame);
    describe_bytes(to, bytes_of_string(catalog_text(catalog, thread->name)));
    describe_bytes(to, bytes_of_string(catalog_text(catalog, thread->process_name)));
    if (event->kind == EVENT_SAMPLE) {
        buffer_printf(to->out, " %c %" PRIx64 " %" PRIu64,
                      catalog->event_types.items[event->sample.event_type].name[0], event->sample.address,
                      event->sample.period);
        if (event->sample.detail)
            describe_detail(to, event->sample.detail);
    } else {
        describe_other(to, *event);
    }
    buffer_u8(to->out, '\n');
    return STATUS_OK;
}

static void must(enum status status)
{
    if (status != STATUS_OK)
        abort();
}

void random_trace_write(uint64_t seed, size_t count, struct buffer *trace, struct buffer *expected)
{
    struct generator random = {.state = seed << 32};
    struct trace_writer *writer;
    const int fd = memfd_create("trace", MFD_CLOEXEC);
    must(catalog_init(&random.catalog, &(struct image_search){0}, NULL));
    catalog_event_type(&random.catalog, &(struct event_type){.name = "a"});
    catalog_event_type(&random.catalog, &(struct event_type){.name = "b", .format = "field:int x;"});
    catalog_set_number(&random.catalog, "seed", seed);
    must(trace_writer_create(&writer, fd, "trace", &random.catalog, NULL));
    const struct event_sink sink = trace_writer_sink(writer);
    for (size_t i = 1; i <= count; i++) {
        const struct event event = any_event(&random);
        must(describe(&(struct describer){&random.catalog, expected}, &event, NULL));
        must(sink_accept(&sink, &event, NULL));
        if (i % (count / 6 + 1) == 0)
            must(trace_writer_flush(writer, NULL));
        if (i == 4 * (count / 6 + 1))
            catalog_next_segment(&random.catalog);
    }
    must(trace_writer_finish(writer, NULL));
    trace_writer_destroy(writer);
    catalog_free(&random.catalog);
    lseek(fd, 0, SEEK_SET);
    must(file_read_fd(fd, "trace", SIZE_MAX, trace, NULL));
    close(fd);
}

enum status random_trace_read(struct bytes trace, struct buffer *described, struct source_summary *summary)
{
    struct catalog catalog;
    struct describer to = {&catalog, described};
    struct source source = {"trace", .catalog = &catalog};
    enum status status = catalog_init(&catalog, &(struct image_search){0}, NULL);
    if (status == STATUS_OK)
        status = trace_read(trace, &source, &(struct event_sink){describe, &to}, NULL);
    *summary = source.summary;
    catalog_free(&catalog);
    return status;
}
