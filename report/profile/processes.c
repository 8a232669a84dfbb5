#include "report/profile/profile.h"

struct collector {
    struct stage_link link;
    struct profile *profile;
    struct map by_pid; /* to the process's latest run, plus 1 */
    size_t first;      /* of this recording's runs */
    uint32_t cpu_type;
    struct amount on_cpu;
};

static enum status start(void *state, struct error *error)
{
    (void)error;
    struct collector *collector = state;
    collector->profile = collector->link.settings;
    collector->first = collector->profile->processes.count;
    collector->cpu_type = NO_EVENT;
    return STATUS_OK;
}

/* These two give NULL when memory runs out. */
static struct program_run *add_run(struct collector *collector, uint32_t pid, struct program_run run)
{
    struct process_list *list = &collector->profile->processes;
    return VEC_PUSH(list, run) && map_set(&collector->by_pid, pid, list->count)
               ? &list->items[list->count - 1]
               : NULL;
}

static struct program_run *run_of(struct collector *collector, const struct event *event)
{
    const struct inputs *inputs = &collector->profile->inputs;
    const uint32_t pid = inputs->catalog.threads.items[event->thread].pid;
    const uint32_t place = map_get(&collector->by_pid, pid);
    if (place)
        return &collector->profile->processes.items[place - 1];
    return add_run(collector, pid,
                   (struct program_run){.thread = event->thread,
                                        .time.start = inputs->files.items[inputs->current].start});
}

static struct program_run *note_fork(struct collector *collector, const struct event *event, uint32_t pid)
{
    const uint32_t parent = map_get(&collector->by_pid, event->fork.parent_pid);
    const uint32_t arguments = parent ? collector->profile->processes.items[parent - 1].arguments : 0;
    return add_run(
        collector, pid,
        (struct program_run){parent, 0, event->thread, arguments, {event->time, 0}, .is_copy = true});
}

static struct program_run *note_exec(struct collector *collector, const struct event *event, uint32_t pid)
{
    const uint32_t earlier = map_get(&collector->by_pid, pid);
    struct program_run *run = run_of(collector, event);
    const struct thread *threads = collector->profile->inputs.catalog.threads.items;
    /* The recorder's own child has the command's name before its exec, and no arguments of its own. */
    const bool is_launch = run && earlier == collector->first + 1 && !run->has_exec &&
                           threads[run->thread].process_name == threads[event->thread].process_name;
    if (run && earlier && !run->is_copy && !is_launch) {
        run->time.end = event->time;
        run->has_ended = true;
        run = add_run(collector, pid, (struct program_run){earlier, .time.start = event->time});
    }
    if (run)
        *run = (struct program_run){run->parent,          run->parent_pid, event->thread,   0,
                                    {run->time.start, 0}, run->period,     .has_exec = true};
    return run;
}

static void note_sample(struct collector *collector, struct program_run *run, const struct event *event)
{
    struct profile *profile = collector->profile;
    const uint32_t type = event->sample.event_type;
    if (collector->cpu_type == NO_EVENT && profile_event(profile, type)->kind == TYPE_ON_CPU)
        collector->cpu_type = type;
    if (type != collector->cpu_type)
        return;
    struct interval moment = {event->time, event->time};
    amount_add(&collector->on_cpu, (struct amount){1, event->sample.period});
    if (filter_narrow(&profile->filter, event->thread, &moment.start, &moment.end))
        run->period += event->sample.period;
}

static bool follow(struct collector *collector, const struct event *event)
{
    struct process_list *list = &collector->profile->processes;
    const struct thread thread = collector->profile->inputs.catalog.threads.items[event->thread];
    if (event->kind == EVENT_FORK && thread.pid == thread.tid)
        return note_fork(collector, event, thread.pid) != NULL;
    struct program_run *run =
        event->kind == EVENT_EXEC ? note_exec(collector, event, thread.pid) : run_of(collector, event);
    if (!run)
        return false;
    if (event->kind == EVENT_SAMPLE)
        note_sample(collector, run, event);
    if (event->kind == EVENT_COMMAND) {
        run->parent_pid = event->command.parent_pid;
        if (event->command.arguments.size && !run->arguments)
            run->arguments = string_table_add_bytes(&list->arguments, event->command.arguments) + 1;
    }
    /* The main thread need not be the last to end. */
    run->has_ended |= event->kind == EVENT_EXIT && thread.pid == thread.tid;
    run->time.end = event->kind == EVENT_EXIT ? event->time : run->time.end;
    return !list->arguments.failed;
}

/* The filter has the event first, since it learns from it whose descendant the process is. */
static enum status accept_event(void *state, const struct event *event, struct error *error)
{
    struct collector *collector = state;
    TRY(sink_accept(&collector->link.next, event, error));
    const bool matters = event->kind == EVENT_SAMPLE || event->kind == EVENT_FORK ||
                         event->kind == EVENT_EXEC || event->kind == EVENT_EXIT ||
                         event->kind == EVENT_COMMAND;
    const bool is_task = collector->link.source->catalog->threads.items[event->thread].pid != 0;
    return !matters || !is_task || follow(collector, event) ? STATUS_OK : FAIL_NO_MEMORY(error);
}

static double nanoseconds_per_unit(const struct collector *collector)
{
    const struct catalog *catalog = collector->link.source->catalog;
    if (!collector->on_cpu.period || catalog->event_types.items[collector->cpu_type].unit == UNIT_NANOSECONDS)
        return 1;
    const uint64_t frequency = catalog->event_types.items[collector->cpu_type].frequency;
    const uint64_t counted = catalog_number(catalog, FACT_SAMPLED_TIME);
    const uint64_t time =
        counted || !frequency ? counted : collector->on_cpu.samples * (NS_PER_SECOND / frequency);
    return (double)time / (double)collector->on_cpu.period;
}

static enum status finish(void *state, struct error *error)
{
    (void)error;
    struct collector *collector = state;
    struct profile *profile = collector->profile;
    const struct input *input = &profile->inputs.files.items[profile->inputs.current];
    const uint64_t end =
        MAX_OF(input->end, input->start + catalog_number(&profile->inputs.catalog, FACT_WALL_TIME));
    const double scale = nanoseconds_per_unit(collector);
    for (size_t i = collector->first; i < profile->processes.count; i++) {
        struct program_run *run = &profile->processes.items[i];
        run->cpu_time = (uint64_t)((double)run->period * scale);
        run->time.end = MAX_OF(run->has_ended ? run->time.end : end, run->time.start);
        run->is_selected = filter_narrow(&profile->filter, run->thread, &run->time.start, &run->time.end);
        if (!run->parent && run->parent_pid)
            run->parent = map_get(&collector->by_pid, run->parent_pid);
    }
    return STATUS_OK;
}

static void release(void *state)
{
    struct collector *collector = state;
    map_free(&collector->by_pid);
}

const struct stage process_stage = {sizeof(struct collector), start, accept_event, finish, release};

void process_list_free(struct process_list *list)
{
    VEC_FREE(list);
    string_table_free(&list->arguments);
}
