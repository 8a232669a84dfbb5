/* Usage: make_trace < SCRIPT > TRACE
 *
 * Writes the trace that a script describes, one command a line. In any text, %XX stands for a byte.
 *
 * These hold until they are changed:
 *     event NAME [KIND]       the samples' event, at first cycles; KIND is time, wait or wall
 *     format TEXT             the next new event's tracepoint format
 *     thread PID TID NAME     at first, 100 100 app
 *     cpu N, period N         at first, 0 and 1000
 *     time NS, step NS        the clock, and its advance after each sample; at first, 1 s and 1 ms
 * These give events:
 *     sample COUNT STACK      STACK is [cut:REASON;]ROOT;...;LEAF, and each frame is [LIBRARY!]NAME[@OFFSET].
 *                             NAME may be ? (unknown) or 0xSTART (bounds only). LIBRARY is /bin/app unless
 *                             given; it may be `kernel`, `jit` or `none`
 *     random COUNT N DEPTH    COUNT samples spread over N stacks of DEPTH frames
 *     emit KIND A B C D TEXT  any other event, by its number in enum event_kind; TEXT is also its data
 *     fact KEY VALUE
 *     unfinished              leaves out the trace's end
 * These add to the next `sample` line:
 *     field INDEX VALUE, branch FROM TO FLAGS, counter EVENT VALUE, registers MASK VALUE..., raw TEXT */
#include "arch/list.h"
#include "base/file.h"
#include "base/parse.h"
#include "decode/trace/fields.h"
#include "decode/trace/writer.h"

#include <stdio.h>
#include <unistd.h>

enum {
    MAX_ITEMS = 64,
    GIVEN_NUMBERS = 4,
    RANDOM_FUNCTIONS = 5000
};

static struct catalog catalog;
static struct arena memory;
static struct error error;
static struct trace_writer *writer;
static struct event current = {.time = NS_PER_SECOND, .sample.period = 1000};
static uint64_t step = NS_PER_MS;
static const char *format = "";
static bool finishes = true;
static struct sample_detail detail;
static struct branch branches[MAX_ITEMS];
static struct counter_value counters[MAX_ITEMS];
static uint64_t registers[MAX_ITEMS];

static _Noreturn void fail(const char *problem)
{
    fprintf(stderr, "make_trace: %s\n", problem);
    exit(1);
}

static void check(bool ok, const char *problem)
{
    if (!ok)
        fail(problem);
}

static struct bytes decode(struct bytes text)
{
    uint8_t *out = arena_alloc(&memory, text.size + 1);
    if (!out)
        fail("out of memory");
    size_t size = 0;
    for (struct cursor cursor = cursor_over(text); cursor_left(&cursor);) {
        uint64_t byte = cursor_u8(&cursor);
        check(byte != '%' || parse_hex(cursor_bytes(&cursor, 2), &byte), "% needs two hex digits");
        out[size++] = byte;
    }
    return (struct bytes){out, size};
}

static const char *string_of(struct bytes text)
{
    return (const char *)decode(text).data;
}

static struct bytes rest(struct cursor *line)
{
    return text_trim(cursor_bytes(line, cursor_left(line)));
}

static uint64_t number(struct cursor *line)
{
    uint64_t value = 0;
    const struct bytes word = text_word(line);
    check(!word.size || parse_number(word, &value), "bad number");
    return value;
}

static uint32_t image_named(const char *library)
{
    struct image_identity identity = {.path = library, .arch = arm64_arch.id};
    if (!strcmp(library, "none"))
        return 0;
    if (!strcmp(library, "kernel"))
        identity = (struct image_identity){.kind = IMAGE_KERNEL, .path = "[kernel.kallsyms]"};
    if (!strcmp(library, "jit"))
        identity.kind = IMAGE_JIT;
    const struct image *image = image_set_intern(catalog.images, &identity);
    check(image != NULL, "out of memory");
    return image ? image->id : 0;
}

static frame_id parse_frame(struct bytes text, bool is_return)
{
    struct cursor cursor = cursor_over(text);
    const char *library =
        memchr(text.data, '!', text.size) ? string_of(cursor_until(&cursor, '!')) : "/bin/app";
    const struct bytes name = cursor_until(&cursor, '@');
    struct function function = {.image = image_named(library), .size = 0x1000};
    if (!parse_number(name, &function.start)) {
        function.name = catalog_string(&catalog, decode(name));
        function.start = (uint64_t)function.name << 12;
    }
    const struct frame frame = {
        function.start + number(&cursor) + is_return, function.image,
        text_is(name, "?") ? 0 : catalog_function(&catalog, &function), is_return,
        frame_kind_of(image_set_get(catalog.images, function.image), !strcmp(library, "kernel"))};
    return catalog_frame(&catalog, &frame);
}

static stack_id parse_stack(struct bytes text)
{
    stack_id stack = 0;
    for (struct cursor cursor = cursor_over(text); cursor_left(&cursor);) {
        const struct bytes frame = cursor_until(&cursor, ';');
        struct cursor reason = cursor_over(frame);
        if (text_is(cursor_until(&reason, ':'), "cut"))
            stack = number(&reason) % CUT_LIMIT;
        else
            stack = catalog_stack(&catalog, stack, parse_frame(frame, cursor_left(&cursor) != 0));
    }
    return stack;
}

static void give(const struct event *event)
{
    const struct event_sink sink = trace_writer_sink(writer);
    check(sink_accept(&sink, event, &error) == STATUS_OK, error.message);
}

static void give_sample(stack_id stack)
{
    if (!catalog.event_types.count)
        catalog_event_type(&catalog, &(struct event_type){.name = "cycles", .kind = TYPE_ON_CPU});
    current.sample.stack = stack;
    current.sample.address = catalog.frames.items[catalog.stacks.items[stack].frame].offset;
    give(&current);
    current.time += step;
}

static void give_samples(struct cursor *line)
{
    const uint64_t count = number(line);
    const stack_id stack = parse_stack(rest(line));
    for (uint64_t i = 0; i < count; i++)
        give_sample(stack);
    current.sample.detail = NULL;
    detail = (struct sample_detail){0};
}

static void give_random(struct cursor *line)
{
    const uint64_t count = number(line);
    const uint64_t distinct = number(line);
    const uint64_t depth = number(line);
    static frame_id frames[RANDOM_FUNCTIONS];
    for (unsigned i = 0; i < RANDOM_FUNCTIONS; i++) {
        char name[32];
        snprintf(name, sizeof name, "function_%u", i);
        frames[i] = parse_frame(bytes_of_string(name), false);
    }
    stack_id *stacks = distinct ? calloc(distinct, sizeof *stacks) : NULL;
    check(stacks != NULL, "random needs some stacks");
    /* Stacks whose numbers share their upper bits share their outer frames. */
    for (uint64_t i = 0; i < distinct; i++)
        for (uint64_t left = depth; left-- > 0;)
            stacks[i] = catalog_stack(
                &catalog, stacks[i],
                frames[hash_mix(hash_pair(left, i >> MIN_OF(2 * left, 63))) % RANDOM_FUNCTIONS]);
    for (uint64_t i = 0; i < count; i++)
        give_sample(stacks[hash_mix(i) % distinct]);
    free(stacks);
}

static void give_other(struct cursor *line)
{
    struct event event = {
        .kind = number(line), .thread = current.thread, .cpu = current.cpu, .time = current.time};
    struct stored_event stored = {0};
    for (size_t i = 0; i < GIVEN_NUMBERS; i++)
        stored.numbers[i] = number(line);
    stored.data = decode(rest(line));
    stored.text = (const char *)stored.data.data;
    event_from_stored(&event, &stored);
    give(&event);
}

static uint32_t event_named(struct bytes name, struct bytes kind)
{
    struct event_type type = {string_of(name), format, .unit = kind.size ? UNIT_NANOSECONDS : UNIT_EVENTS};
    if (kind.size || text_is(name, "cycles"))
        type.kind = text_is(kind, "wait") ? TYPE_WAIT : text_is(kind, "wall") ? TYPE_WALL : TYPE_ON_CPU;
    if (text_starts_with(type.name, "arm_spe"))
        type.origin = ORIGIN_SPE;
    format = "";
    return catalog_event_type(&catalog, &type);
}

static void set_thread(struct cursor *line)
{
    struct thread thread = {.pid = number(line)};
    thread.tid = number(line);
    thread.name = thread.process_name = catalog_string(&catalog, decode(rest(line)));
    VEC_EACH (known, &catalog.threads)
        if (thread.tid != thread.pid && known->tid == thread.pid)
            thread.process_name = known->name;
    current.thread = catalog_thread(&catalog, &thread);
}

static void add_detail(struct bytes command, struct cursor *line)
{
    current.sample.detail = &detail;
    if (text_is(command, "field")) {
        const uint64_t index = number(line) % FIELD_COUNT;
        detail.field_mask |= 1U << index;
        detail.fields[index] = number(line);
    } else if (text_is(command, "branch") && detail.branch_count < MAX_ITEMS) {
        struct branch *branch = &branches[detail.branch_count++];
        branch->from = parse_frame(text_word(line), false);
        branch->to = parse_frame(text_word(line), false);
        branch->from_address = catalog.frames.items[branch->from].offset;
        branch->to_address = catalog.frames.items[branch->to].offset;
        branch->flags = number(line);
        detail.branches = branches;
    } else if (text_is(command, "counter") && detail.counter_count < MAX_ITEMS) {
        struct counter_value *counter = &counters[detail.counter_count++];
        counter->event_type = event_named(text_word(line), (struct bytes){0});
        counter->value = number(line);
        detail.counters = counters;
    } else if (text_is(command, "registers")) {
        detail.user_registers.mask = number(line);
        const size_t count = __builtin_popcountll(detail.user_registers.mask);
        for (size_t i = 0; i < count; i++)
            registers[i] = number(line);
        detail.user_registers.values = (struct bytes){(const uint8_t *)registers, count * sizeof *registers};
    } else {
        check(text_is(command, "raw"), "unknown command");
        detail.raw = decode(rest(line));
    }
}

static void run_line(struct cursor line)
{
    const struct bytes command = text_word(&line);
    if (text_is(command, "event")) {
        const struct bytes name = text_word(&line);
        current.sample.event_type = event_named(name, text_word(&line));
    } else if (text_is(command, "fact")) {
        const char *key = string_of(text_word(&line));
        catalog_set_fact(&catalog, key, string_of(rest(&line)));
    } else if (text_is(command, "format")) {
        format = string_of(rest(&line));
    } else if (text_is(command, "thread")) {
        set_thread(&line);
    } else if (text_is(command, "cpu")) {
        current.cpu = number(&line);
    } else if (text_is(command, "period")) {
        current.sample.period = number(&line);
    } else if (text_is(command, "time")) {
        current.time = number(&line);
    } else if (text_is(command, "step")) {
        step = number(&line);
    } else if (text_is(command, "sample")) {
        give_samples(&line);
    } else if (text_is(command, "random")) {
        give_random(&line);
    } else if (text_is(command, "emit")) {
        give_other(&line);
    } else if (text_is(command, "unfinished")) {
        finishes = false;
    } else if (command.size) {
        add_detail(command, &line);
    }
}

int main(void)
{
    static const struct image_search search;
    struct buffer script = {0};
    check(file_read_fd(STDIN_FILENO, "the script", 256 * MIB, &script, &error) == STATUS_OK &&
              catalog_init(&catalog, &search, &error) == STATUS_OK &&
              trace_writer_create(&writer, STDOUT_FILENO, "the trace", &catalog, &error) == STATUS_OK,
          error.message);
    run_line(cursor_over(bytes_of_string("fact arch arm64")));
    run_line(cursor_over(bytes_of_string("thread 100 100 app")));
    for (struct cursor lines = cursor_over(buffer_bytes(&script)); cursor_left(&lines);)
        run_line(cursor_over(cursor_until(&lines, '\n')));
    check((finishes ? trace_writer_finish : trace_writer_flush)(writer, &error) == STATUS_OK, error.message);
    buffer_free(&script);
    return 0;
}
