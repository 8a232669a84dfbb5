#include "record/heap/heap_recorder.h" /* HOT FILE: the build compiles it for speed. */

#include "arch/frames.h"
#include "base/clock.h"
#include "record/heap/library.h"
#include "record/heap/live_blocks.h"
#include "record/heap/resident.h"
#include "record/heap/shared_ring.h"

#include <stdio.h>

enum {
    PATIENCE_MS = 100,
    FIRST_READING_MS = 5,
    LONGEST_READING_GAP_MS = 500,
    READING_COST_FACTOR = 200, /* reading smaps takes at most half a percent of a core */
    MAX_READ_PROCESSES = 32
};

struct heap_process {
    struct live_blocks live;
    uint32_t threads;
    bool awaits_library; /* it has run exec, and the library has not spoken since */
    char name[KERNEL_NAME_SIZE];
};

struct heap_recorder {
    struct side_source source;
    struct shared_ring ring;
    struct heap_library library;
    struct buffer preload;
    uint32_t interval;
    struct machine *machine;
    struct catalog *catalog;
    VEC(struct heap_process) processes;
    struct map by_pid; /* to an index, plus 1 */
    uint32_t segment;
    uint64_t last_time;
    uint64_t fetched_at;
    uint64_t first_fetch;
    uint64_t next_reading;
    uint64_t lost; /* beside those that the library counts */
};

static struct heap_process *find_process(const struct heap_recorder *heap, uint32_t pid)
{
    const uint32_t place = map_get(&heap->by_pid, pid);
    return place ? &heap->processes.items[place - 1] : NULL;
}

/* NULL when memory runs out. */
static struct heap_process *get_process(struct heap_recorder *heap, uint32_t pid)
{
    const size_t count = heap->processes.count;
    if (map_get(&heap->by_pid, pid))
        return find_process(heap, pid);
    if (!VEC_RESERVE(&heap->processes, 1) || !heap->processes.items ||
        !map_add(&heap->by_pid, pid, count + 1))
        return NULL;
    heap->processes.count++;
    heap->processes.items[count] = (struct heap_process){{heap->machine, .pid = pid}, .threads = 1};
    return &heap->processes.items[count];
}

static void note_unseen(struct heap_recorder *heap, struct heap_process *process)
{
    if (!process->awaits_library)
        return;
    process->awaits_library = false;
    catalog_set_fact(heap->catalog, FACT_HEAP_UNSEEN, process->name);
    catalog_set_number(heap->catalog, FACT_HEAP_UNSEEN_COUNT,
                       catalog_number(heap->catalog, FACT_HEAP_UNSEEN_COUNT) + 1);
}

/* Pins have new stack ids in each segment. */
static enum status follow_segment(struct heap_recorder *heap, struct error *error)
{
    if (heap->segment == heap->catalog->segment)
        return STATUS_OK;
    heap->segment = heap->catalog->segment;
    VEC_EACH (process, &heap->processes)
        TRY(live_blocks_restate(&process->live, MAX_OF(heap->last_time, heap->fetched_at), error));
    return STATUS_OK;
}

static enum status end_program(struct heap_recorder *heap, struct heap_process *process,
                               const struct event *cause, struct error *error)
{
    const struct event event = {EVENT_HEAP, cause->thread, NO_CPU, cause->time,
                                .heap.action = cause->kind == EVENT_EXEC ? HEAP_REPLACES : HEAP_EXITS};
    const bool had_blocks = process->live.sites.count;
    note_unseen(heap, process);
    live_blocks_release(&process->live);
    return had_blocks ? machine_emit(heap->machine, &event, error) : STATUS_OK;
}

enum status heap_recorder_note_event(struct heap_recorder *heap, const struct event *event,
                                     struct error *error)
{
    if (!heap || !heap->machine ||
        (event->kind != EVENT_FORK && event->kind != EVENT_EXEC && event->kind != EVENT_EXIT))
        return STATUS_OK;
    const struct thread thread = heap->catalog->threads.items[event->thread];
    const bool is_ours = find_process(heap, event->kind == EVENT_FORK ? event->fork.parent_pid : thread.pid);
    if (!is_ours)
        return STATUS_OK;
    struct heap_process *process = get_process(heap, thread.pid);
    if (!process)
        return FAIL_NO_MEMORY(error);
    process->threads += event->kind == EVENT_FORK && thread.tid != thread.pid;
    if (event->kind == EVENT_FORK || (event->kind == EVENT_EXIT && --process->threads))
        return STATUS_OK;
    TRY(end_program(heap, process, event, error));
    if (event->kind == EVENT_EXEC) {
        process->threads = 1;
        process->awaits_library = true;
        snprintf(process->name, sizeof process->name, "%s", catalog_text(heap->catalog, thread.name));
        return STATUS_OK;
    }
    map_remove(&heap->by_pid, thread.pid);
    *process = heap->processes.items[--heap->processes.count];
    if (process < heap->processes.items + heap->processes.count)
        map_set(&heap->by_pid, process->live.pid,
                process - heap->processes.items + 1); /* replaces a value, so it cannot fail */
    return STATUS_OK;
}

/* The unwinder takes registers as the kernel samples them. */
static struct register_set arrange_registers(const struct arch *kernel, const struct heap_message *message,
                                             uint64_t values[64])
{
    const bool is_32_bit = message->word_size == sizeof(uint32_t);
    const struct register_order *order =
        is_32_bit && kernel->word_size != message->word_size ? &kernel->sampled_compat : &kernel->sampled;
    struct register_set set = {.is_32_bit = is_32_bit};
    size_t count = 0;
    for (unsigned bit = 0; bit < order->count; bit++) {
        struct cursor value =
            cursor_at(message->registers, (uint64_t)order->numbers[bit] * message->word_size);
        values[count] = cursor_uint(&value, message->word_size);
        count += !value.failed;
        set.mask |= value.failed ? 0 : BIT(bit);
    }
    set.values = (struct bytes){(const uint8_t *)values, count * sizeof *values};
    return set;
}

/* jemalloc and tcmalloc map the heap itself through the same function. */
static bool is_allocators(const struct catalog *catalog, stack_id stack)
{
    return strstr(library_name(catalog, catalog->frames.items[catalog->stacks.items[stack].frame].image),
                  "malloc") != NULL;
}

static enum status add_block(struct heap_recorder *heap, struct heap_process *process,
                             const struct heap_message *message, struct error *error)
{
    struct task *task = tasks_get(machine_tasks(heap->machine), message->pid, message->tid);
    if (!task)
        return FAIL_NO_MEMORY(error);
    uint64_t values[64];
    stack_id stack;
    TRY(machine_unwind_copy(heap->machine, task, heap->last_time,
                            arrange_registers(machine_config(heap->machine)->kernel, message, values),
                            message->stack, &stack, error));
    const struct heap_site site = {message->tid, .is_mapping = message->kind == HEAP_MAPPING};
    if (site.is_mapping && is_allocators(heap->catalog, stack))
        return STATUS_OK;
    return live_blocks_add(
        &process->live,
        (struct live_block){message->address, MIN_OF(message->bytes, BIT(48)), 0, message->interval}, &site,
        stack, heap->last_time, error);
}

static enum status take_message(struct heap_recorder *heap, const struct heap_message *message,
                                struct error *error)
{
    if (message->kind == HEAP_NOTHING)
        return STATUS_OK;
    /* The record of its fork may have been lost. One in a pid namespace of its own cannot be placed at all.
     */
    const struct task *task = tasks_find(machine_tasks(heap->machine), message->pid);
    struct heap_process *process = find_process(heap, message->pid);
    if (!process && task && !task->has_exited && !(process = get_process(heap, message->pid)))
        return FAIL_NO_MEMORY(error);
    if (!process) {
        heap->lost += message->kind == HEAP_ALLOCATION;
        return STATUS_OK;
    }
    process->awaits_library = false;
    if (message->kind == HEAP_FREE)
        return live_blocks_free(&process->live, message->address, heap->last_time, error);
    if (message->kind == HEAP_UNMAPPING)
        return live_blocks_unmap(&process->live, message->address, MIN_OF(message->bytes, BIT(48)),
                                 heap->last_time, error);
    return message->kind == HEAP_ALLOCATION || message->kind == HEAP_MAPPING
               ? add_block(heap, process, message, error)
               : STATUS_OK;
}

static enum status feed(struct side_source *source, uint64_t time, struct error *error)
{
    struct heap_recorder *heap = (struct heap_recorder *)source;
    TRY(follow_segment(heap, error));
    struct heap_message message;
    for (enum ring_news news; (news = ring_reader_peek(&heap->ring.reader, &message)) != RING_EMPTY;) {
        heap->ring.visits++;
        if (news == RING_LOSS)
            VEC_EACH (process, &heap->processes)
                TRY(live_blocks_doubt(&process->live, heap->last_time, error));
        if (news != RING_MESSAGE)
            continue;
        /* In a time namespace the program's clock may be anywhere. */
        if (message.time > time && message.time <= clock_now())
            break;
        heap->last_time = MAX_OF(heap->last_time, message.time > time ? time : message.time);
        TRY(take_message(heap, &message, error));
        ring_reader_consume(&heap->ring.reader, &message);
    }
    if (time == UINT64_MAX)
        VEC_EACH (process, &heap->processes)
            note_unseen(heap, process);
    return STATUS_OK;
}

static enum status read_resident_sizes(struct heap_recorder *heap, struct error *error)
{
    const uint64_t start = clock_now();
    for (size_t i = 0; i < MIN_OF(heap->processes.count, MAX_READ_PROCESSES); i++)
        if (heap->processes.items[i].live.sites.count)
            TRY(resident_read(heap->machine, heap->processes.items[i].live.pid, error));
    const uint64_t end = clock_now();
    const uint64_t gap = MIN_OF(FIRST_READING_MS * NS_PER_MS + (end - heap->first_fetch) / 4,
                                LONGEST_READING_GAP_MS * NS_PER_MS);
    heap->next_reading =
        end + MAX_OF(gap, MIN_OF(READING_COST_FACTOR * (end - start), (end - heap->first_fetch) / 4));
    heap->source.patience = MIN_OF(gap, PATIENCE_MS * NS_PER_MS);
    return STATUS_OK;
}

static enum status fetch(struct side_source *source, struct error *error)
{
    struct heap_recorder *heap = (struct heap_recorder *)source;
    const uint64_t lost = heap->ring.reader.header->lost_allocations + heap->lost;
    heap->ring.visits++;
    TRY(follow_segment(heap, error));
    heap->fetched_at = clock_now();
    heap->first_fetch = heap->first_fetch ? heap->first_fetch : heap->fetched_at;
    if (lost)
        catalog_set_number(heap->catalog, FACT_HEAP_LOST, lost);
    return STATUS_OK;
}

static enum status settle(struct side_source *source, struct error *error)
{
    struct heap_recorder *heap = (struct heap_recorder *)source;
    return heap->fetched_at >= heap->next_reading ? read_resident_sizes(heap, error) : STATUS_OK;
}

static void stop(struct side_source *source)
{
    shared_ring_close(&((struct heap_recorder *)source)->ring);
}

enum status heap_recorder_create(struct heap_recorder **made, const char *command, uint32_t interval,
                                 struct error *error)
{
    struct heap_recorder *heap = *made = calloc(1, sizeof *heap);
    if (!heap)
        return FAIL_NO_MEMORY(error);
    heap->source = (struct side_source){FIRST_READING_MS * NS_PER_MS, fetch, feed, settle, stop};
    heap->interval = interval;
    struct heap_setup setup;
    TRY(shared_ring_create(&heap->ring, interval, &setup, error));
    TRY(heap_library_write(&heap->library, command, &setup, error));
    /* The user's own preloads come later, so that an allocator among them is the one that is called. */
    const char *others = getenv("LD_PRELOAD");
    buffer_printf(&heap->preload, "%s%s%s", heap->library.path, others && *others ? ":" : "",
                  others ? others : "");
    return *buffer_string(&heap->preload) ? STATUS_OK : FAIL_NO_MEMORY(error);
}

const char *heap_recorder_preload(const struct heap_recorder *heap)
{
    return heap ? (const char *)heap->preload.data : NULL;
}

enum status heap_recorder_attach(struct heap_recorder *heap, struct machine *machine, uint32_t pid,
                                 int wake_fd, struct side_source **source, struct error *error)
{
    *source = &heap->source;
    heap->machine = machine;
    heap->catalog = machine_config(machine)->catalog;
    machine_config(machine)->hidden_path = heap->library.path;
    catalog_set_number(heap->catalog, FACT_HEAP_INTERVAL, heap->interval);
    heap->last_time = clock_now();
    return get_process(heap, pid) ? shared_ring_listen(&heap->ring, wake_fd, error) : FAIL_NO_MEMORY(error);
}

void heap_recorder_destroy(struct heap_recorder *heap)
{
    if (!heap)
        return;
    shared_ring_close(&heap->ring);
    heap_library_remove(&heap->library);
    VEC_EACH (process, &heap->processes)
        live_blocks_release(&process->live);
    VEC_FREE(&heap->processes);
    map_free(&heap->by_pid);
    buffer_free(&heap->preload);
    free(heap);
}
