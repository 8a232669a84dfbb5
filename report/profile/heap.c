#include "base/parse.h" /* HOT FILE: the build compiles it for speed. */
#include "report/profile/profile.h"

#include <inttypes.h>

enum {
    MAX_STEPS = 512
};

struct heap_process {
    uint32_t newest_site; /* an index plus 1 */
    uint64_t bytes;       /* live in the heap, without mappings */
    struct resident_size reading;
};

struct follower {
    struct stage_link link;
    struct profile *profile;
    struct heap *heap;
    size_t first_site; /* of this recording */
    VEC(struct heap_process) processes;
    struct map by_pid;
    struct interval range;
    bool has_started;
    bool is_in_range;
    bool has_moved;      /* there has been a change other than HEAP_HOLDS */
    uint64_t first_time; /* of the first change */
    uint64_t now;
    uint64_t live; /* in the processes that are running */
    uint64_t peak;
    uint64_t doubted; /* the bytes whose frees may have been lost */
    uint32_t peak_number;
    bool failed;
};

static uint64_t key_of(task_key task, stack_id stack, bool is_mapping)
{
    return hash_pair(task, (uint64_t)stack << 1 | is_mapping);
}

void heap_free(struct heap *heap)
{
    VEC_FREE(&heap->sites);
    VEC_FREE(&heap->steps);
    map_free(&heap->site_index);
}

/* NULL when memory runs out. */
static struct heap_process *process_of(struct follower *follower, thread_id thread)
{
    const uint32_t pid = follower->link.source->catalog->threads.items[thread].pid;
    if (!map_get(&follower->by_pid, pid) && (!VEC_PUSH(&follower->processes, (struct heap_process){0}) ||
                                             !map_add(&follower->by_pid, pid, follower->processes.count)))
        follower->failed = true;
    return follower->failed ? NULL : &follower->processes.items[map_get(&follower->by_pid, pid) - 1];
}

/* The caller of `new` is the one that allocates. */
static stack_id without_new(const struct catalog *catalog, stack_id stack)
{
    while (catalog->stacks.items[stack].depth > 1) {
        const struct frame *leaf = &catalog->frames.items[catalog->stacks.items[stack].frame];
        const char *name = catalog_text(catalog, catalog->functions.items[leaf->function].name);
        if (!text_starts_with(name, "_Znw") && !text_starts_with(name, "_Zna"))
            break;
        stack = catalog->stacks.items[stack].parent;
    }
    return stack;
}

static struct allocation_site *site_of(struct follower *follower, struct heap_process *process,
                                       const struct event *event)
{
    struct heap *heap = follower->heap;
    const struct catalog *catalog = follower->link.source->catalog;
    const stack_id stack = without_new(catalog, event->heap.stack);
    const uint64_t key = key_of(task_key_of(catalog, event->thread), stack, event->heap.is_mapping);
    const uint32_t place = map_get(&heap->site_index, key);
    if (place && !heap->sites.items[place - 1].has_exited)
        return &heap->sites.items[place - 1];
    const struct allocation_site site = {event->thread, stack, event->heap.is_mapping,
                                         .peak_number = follower->peak_number,
                                         .next_of_process = process->newest_site};
    follower->failed |= !VEC_PUSH(&heap->sites, site) || !map_set(&heap->site_index, key, heap->sites.count);
    if (follower->failed)
        return NULL;
    process->newest_site = heap->sites.count;
    return &heap->sites.items[heap->sites.count - 1];
}

/* A site that has not changed since the last peak still has what it had then. So this comes before each
 * change. */
static void remember_peak(const struct follower *follower, struct allocation_site *site)
{
    if (site->peak_number != follower->peak_number)
        site->amounts[HEAP_PEAK] = site->has_exited ? (struct heap_amount){0} : site->amounts[HEAP_LIVE];
    site->peak_number = follower->peak_number;
}

static void put_step(struct heap *heap, struct heap_step step)
{
    struct allocation_site *site = &heap->sites.items[step.site];
    if (!site->last_step || heap->steps.items[site->last_step - 1].number != step.number)
        site->last_step = ++heap->steps.count;
    heap->steps.items[site->last_step - 1] = step;
}

static void double_steps(struct heap *heap)
{
    const size_t count = heap->steps.count;
    heap->step_length *= 2;
    heap->steps.count = 0;
    for (size_t i = 0; i < count; i++)
        heap->sites.items[heap->steps.items[i].site].last_step = 0;
    for (size_t i = 0; i < count; i++) {
        struct heap_step step = heap->steps.items[i];
        step.number /= 2;
        put_step(heap, step);
    }
}

static void note_step(struct follower *follower, const struct allocation_site *site)
{
    struct heap *heap = follower->heap;
    const uint64_t elapsed = inputs_elapsed(&follower->profile->inputs, follower->now);
    while (elapsed / heap->step_length >= MAX_STEPS)
        double_steps(heap);
    follower->failed |= !VEC_RESERVE(&heap->steps, 1);
    if (!follower->failed && !site->is_mapping)
        put_step(heap, (struct heap_step){elapsed / heap->step_length, site - heap->sites.items,
                                          site->amounts[HEAP_LIVE].bytes, site->amounts[HEAP_TOTAL].bytes,
                                          site->has_exited});
}

static void check_peak(struct follower *follower)
{
    if (!follower->is_in_range || (follower->live <= follower->peak && follower->peak_number))
        return;
    follower->peak = follower->live;
    follower->peak_number++;
    follower->heap->peak_time =
        inputs_elapsed(&follower->profile->inputs, MAX_OF(follower->now, follower->range.start));
}

static void set_live(struct follower *follower, struct heap_process *process, struct allocation_site *site,
                     struct heap_amount amount)
{
    const uint64_t increase = amount.bytes - site->amounts[HEAP_LIVE].bytes;
    remember_peak(follower, site);
    process->bytes += site->is_mapping ? 0 : increase;
    follower->live += site->is_mapping ? 0 : increase;
    site->amounts[HEAP_LIVE] = amount.bytes ? amount : (struct heap_amount){0};
}

static struct heap_amount sum_of(struct heap_amount a, struct heap_amount b)
{
    return (struct heap_amount){a.bytes + b.bytes, a.blocks + b.blocks, a.variance + b.variance};
}

static void change_site(struct follower *follower, struct heap_process *process, struct allocation_site *site,
                        const struct event *event)
{
    const struct heap_change *change = &event->heap;
    const uint64_t bytes = MIN_OF(change->size, BIT(48)) + MIN_OF(change->excess, BIT(48));
    const struct heap_amount amount = {bytes, change->size ? (double)bytes / (double)change->size : 1,
                                       change->action == HEAP_HOLDS
                                           ? (double)change->deviation * (double)change->deviation
                                           : (double)bytes * (double)change->excess};
    const struct heap_amount live = site->amounts[HEAP_LIVE];
    struct interval moment = {follower->now, follower->now};
    if (change->action == HEAP_ALLOCATES &&
        filter_narrow(&follower->profile->filter, event->thread, &moment.start, &moment.end))
        site->amounts[HEAP_TOTAL] = sum_of(site->amounts[HEAP_TOTAL], amount);
    if (change->action == HEAP_ALLOCATES || change->action == HEAP_HOLDS)
        set_live(follower, process, site, sum_of(live, amount));
    else
        set_live(follower, process, site,
                 (struct heap_amount){live.bytes - MIN_OF(bytes, live.bytes),
                                      MAX_OF(live.blocks - amount.blocks, 0),
                                      MAX_OF(live.variance - amount.variance, 0)});
    follower->doubted += change->action == HEAP_DOUBTS ? bytes : 0;
    note_step(follower, site);
}

static void end_process(struct follower *follower, struct heap_process *process, bool keeps_leaks)
{
    for (uint32_t place = process->newest_site; place;) {
        struct allocation_site *site = &follower->heap->sites.items[place - 1];
        const struct heap_amount leaked = site->amounts[HEAP_LIVE];
        set_live(follower, process, site, (struct heap_amount){0});
        site->amounts[HEAP_LIVE] = keeps_leaks ? leaked : (struct heap_amount){0};
        site->has_exited = true;
        if (leaked.bytes)
            note_step(follower, site);
        place = site->next_of_process;
    }
    *process = (struct heap_process){0};
}

/* What a segment restates is news only if the recording starts there. */
static void apply(struct follower *follower, const struct event *event)
{
    const enum heap_action action = event->heap.action;
    const bool is_ending = action == HEAP_EXITS || action == HEAP_REPLACES;
    follower->has_moved |= action != HEAP_HOLDS;
    follower->first_time = follower->first_time ? follower->first_time : event->time;
    if (action > HEAP_REPLACES ||
        (action == HEAP_HOLDS && (follower->has_moved || event->time != follower->first_time)) ||
        !(is_ending || filter_passes_thread(&follower->profile->filter, event->thread)))
        return;
    struct heap_process *process = process_of(follower, event->thread);
    struct allocation_site *site = process && !is_ending ? site_of(follower, process, event) : NULL;
    if (site)
        change_site(follower, process, site, event);
    else if (process && is_ending)
        end_process(follower, process, action == HEAP_EXITS);
    check_peak(follower);
}

static void note_resident(struct follower *follower, const struct event *event)
{
    struct heap_process *process = process_of(follower, event->thread);
    if (!process || event->time < follower->range.start ||
        !filter_passes_thread(&follower->profile->filter, event->thread))
        return;
    struct resident_size *size = &process->reading;
    const char *part = event->gauge.sensor;
    const bool is_last = strcmp(part, RESIDENT_FILES) == 0;
    *(is_last                              ? &size->files
      : strcmp(part, RESIDENT_STACKS) == 0 ? &size->stacks
                                           : &size->anonymous) = event->gauge.reading;
    const struct resident_size *largest = &follower->heap->resident;
    if (is_last &&
        size->anonymous + size->stacks + size->files >= largest->anonymous + largest->stacks + largest->files)
        follower->heap->resident =
            (struct resident_size){event->thread,   inputs_elapsed(&follower->profile->inputs, event->time),
                                   size->anonymous, size->stacks,
                                   size->files,     process->bytes};
}

static void begin(struct follower *follower)
{
    if (follower->has_started)
        return;
    follower->has_started = true;
    follower->profile = follower->link.settings;
    follower->heap = &follower->profile->heap;
    follower->first_site = follower->heap->sites.count;
    follower->range = filter_time_range(&follower->profile->filter);
    follower->heap->steps.count = 0;
    follower->heap->step_length = NS_PER_MS / 4;
}

static enum status accept_event(void *state, const struct event *event, struct error *error)
{
    struct follower *follower = state;
    const bool is_change = event->kind == EVENT_HEAP;
    if (is_change || (event->kind == EVENT_GAUGE && event->gauge.kind == GAUGE_RESIDENT_BYTES)) {
        begin(follower);
        follower->heap->has_changes |= is_change;
        const struct input *input = &follower->profile->inputs.files.items[follower->profile->inputs.current];
        if (is_change)
            follower->now = MAX_OF(MAX_OF(follower->now, event->time), input->start);
        if (!follower->is_in_range && follower->now >= follower->range.start) {
            follower->is_in_range = true;
            const uint64_t now = follower->now;
            follower->now = follower->range.start;
            check_peak(follower);
            follower->now = now;
        }
        if (MAX_OF(follower->now, event->time) < follower->range.end)
            (is_change ? apply : note_resident)(follower, event);
    }
    return follower->failed ? FAIL_NO_MEMORY(error) : sink_accept(&follower->link.next, event, error);
}

static enum status give_samples(struct follower *follower, struct allocation_site *site, uint64_t time,
                                struct error *error)
{
    for (enum heap_measure measure = 0; measure < HEAP_MEASURE_COUNT; measure++) {
        const struct event event = {EVENT_SAMPLE, site->thread, NO_CPU, time,
                                    .sample = {follower->heap->event_types[measure], site->stack,
                                               .period = site->amounts[measure].bytes}};
        if (event.sample.period && !site->is_mapping)
            TRY(sink_accept(&follower->link.next, &event, error));
    }
    return STATUS_OK;
}

static enum status finish(void *state, struct error *error)
{
    static const char *const names[HEAP_MEASURE_COUNT] = {HEAP_LIVE_EVENT, HEAP_PEAK_EVENT, HEAP_TOTAL_EVENT};
    struct follower *follower = state;
    struct catalog *catalog = follower->link.source->catalog;
    const uint64_t interval = catalog_number(catalog, FACT_HEAP_INTERVAL);
    if (!interval)
        return STATUS_OK;
    begin(follower);
    struct heap *heap = follower->heap;
    struct profile *profile = follower->profile;
    const struct input *input = &profile->inputs.files.items[profile->inputs.current];
    heap->interval = MAX_OF(heap->interval, interval);
    for (enum heap_measure measure = 0; measure < HEAP_MEASURE_COUNT; measure++)
        heap->event_types[measure] =
            catalog_event_type(catalog, &(struct event_type){names[measure], "", TYPE_ALLOCATION, UNIT_BYTES,
                                                             .period = interval});
    follower->is_in_range = true;
    check_peak(follower);
    const bool is_at_end = follower->range.end > input->end;
    for (size_t i = follower->first_site; i < heap->sites.count && !catalog->failed; i++) {
        struct allocation_site *site = &heap->sites.items[i];
        remember_peak(follower, site);
        if (site->has_exited && !is_at_end)
            site->amounts[HEAP_LIVE] = (struct heap_amount){0};
        TRY(give_samples(follower, site, MIN_OF(input->end, follower->range.end), error));
    }
    if (follower->doubted)
        findings_add(&profile->quality.findings, FINDING_HEAP, NULL,
                     "some frees were lost while the recorder was held up, so %" PRIu64
                     " bytes that were live then are uncertain, and "
                     "do not count as live",
                     follower->doubted);
    return catalog->failed ? FAIL_NO_MEMORY(error) : STATUS_OK;
}

static void release(void *state)
{
    struct follower *follower = state;
    VEC_FREE(&follower->processes);
    map_free(&follower->by_pid);
}

const struct stage heap_stage = {sizeof(struct follower), .accept = accept_event, .finish = finish,
                                 .release = release};

struct heap_amount weight_heap_amount(const struct profile *profile, const struct weight *weight)
{
    const struct heap *heap = &profile->heap;
    const struct catalog *catalog = &profile->inputs.catalog;
    const uint32_t place =
        map_get(&heap->site_index, key_of(task_key_of(catalog, weight->thread), weight->stack, false));
    for (enum heap_measure measure = 0; place && measure < HEAP_MEASURE_COUNT; measure++) {
        const struct heap_amount own = heap->sites.items[place - 1].amounts[measure];
        const double scale = own.bytes ? (double)weight->amount.period / (double)own.bytes : 0;
        if (heap->event_types[measure] == weight->event_type)
            return (struct heap_amount){weight->amount.period, own.blocks * scale, own.variance * scale};
    }
    return (struct heap_amount){0};
}
