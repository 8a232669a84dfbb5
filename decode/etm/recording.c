#include "decode/etm/recording.h"

void etm_recording_init(struct etm_recording *recording, struct catalog *catalog)
{
    *recording = (struct etm_recording){.catalog = catalog, .lock = PTHREAD_MUTEX_INITIALIZER};
}

void etm_recording_free(struct etm_recording *recording)
{
    VEC_EACH (cpu, &recording->cpus)
        VEC_FREE(&cpu->switches);
    VEC_FREE(&recording->cpus);
    VEC_FREE(&recording->tasks);
    VEC_FREE(&recording->units.all);
    map_free(&recording->task_index);
    etm_spaces_free(&recording->spaces);
}

static struct etm_task *task_of(const struct etm_recording *recording, uint32_t tid)
{
    const uint32_t id = map_get(&recording->task_index, tid);
    return id ? &recording->tasks.items[id - 1] : NULL;
}

static bool learn_thread(struct etm_recording *recording, thread_id id)
{
    const struct thread *thread = &recording->catalog->threads.items[id];
    const uint32_t known = map_get(&recording->task_index, thread->tid);
    const size_t number = known ? known : recording->tasks.count + 1;
    if (!VEC_EXTEND_TO(&recording->tasks, number) || !map_set(&recording->task_index, thread->tid, number))
        return false;
    recording->tasks.items[number - 1] = (struct etm_task){thread->pid, id};
    return true;
}

/* A thread that was running before the recording began may be in no event. */
static bool learn_threads(struct etm_recording *recording, thread_id current)
{
    const struct catalog *catalog = recording->catalog;
    if (recording->catalog_segment != catalog->segment)
        recording->threads_seen = 0;
    recording->catalog_segment = catalog->segment;
    for (; recording->threads_seen < catalog->threads.count; recording->threads_seen++)
        if (recording->threads_seen && !learn_thread(recording, recording->threads_seen))
            return false;
    return !current || learn_thread(recording, current);
}

static bool learn_switch(struct etm_recording *recording, const struct event *event, uint32_t tid)
{
    if (event->context_switch.kind != SWITCH_IN || event->cpu >= ETM_MAX_CPUS || !recording->units.all.count)
        return true;
    recording->last_switch = event->time;
    return VEC_EXTEND_TO(&recording->cpus, event->cpu + 1) &&
           VEC_PUSH(&recording->cpus.items[event->cpu].switches, (struct etm_switch){event->time, tid});
}

static bool learn_change(struct etm_recording *recording, const struct event *event,
                         const struct thread *thread)
{
    struct etm_spaces *spaces = &recording->spaces;
    const struct image_set *images = recording->catalog->images;
    switch (event->kind) {
    case EVENT_MAP: {
        const struct mapping mapping = {event->map.start, event->map.end, event->map.offset,
                                        image_set_get(images, event->map.image)};
        return !mapping.image ||
               etm_spaces_map(spaces, event->thread ? thread->pid : ETM_KERNEL_PID, event->time, &mapping);
    }
    case EVENT_FORK:
        return etm_spaces_fork(spaces, thread->pid, event->fork.parent_pid, event->time);
    case EVENT_EXEC:
        return !etm_spaces_newest(spaces, thread->pid) || etm_spaces_exec(spaces, thread->pid, event->time);
    case EVENT_SWITCH:
        return learn_switch(recording, event, thread->tid);
    case EVENT_TEXT_POKE: {
        struct cursor data = cursor_over(event->text_poke.old_then_new);
        const struct bytes before = cursor_bytes(&data, event->text_poke.old_size);
        return etm_spaces_poke(spaces, event->time, event->text_poke.address, before,
                               cursor_bytes(&data, cursor_left(&data)));
    }
    case EVENT_CODE: {
        struct image *image = image_set_get(images, event->code.image);
        return !image || etm_code_copy(&spaces->code, image, event->code.offset, event->code.bytes);
    }
    default:
        return true;
    }
}

bool etm_recording_learn(struct etm_recording *recording, const struct event *event)
{
    const struct thread thread = recording->catalog->threads.items[event->thread];
    if (!learn_threads(recording, event->thread) || !learn_change(recording, event, &thread))
        return false;
    struct etm_space *space =
        etm_space_at(&recording->spaces, etm_spaces_newest(&recording->spaces, thread.pid));
    if (space && event->thread && thread.pid == thread.tid)
        space->main_thread = event->thread;
    return true;
}

bool etm_recording_needs_time(const struct etm_recording *recording, const struct etm_buffer *buffer)
{
    if (recording->spaces.last_change > (buffer->has_wrapped ? buffer->end : buffer->begin))
        return true;
    for (size_t id = 0; recording->last_switch > buffer->begin && id < COUNT_OF(buffer->routes.units); id++) {
        const unsigned route = buffer->routes.units[id];
        if (route && recording->units.all.items[route - 1].config.task_source == ETM_TASK_UNTRACED)
            return true;
    }
    return false;
}

/* How many of a CPU's switches have happened by `time`. */
static size_t switches_by(const struct etm_cpu *cpu, uint64_t time)
{
    return UPPER_BOUND(i, cpu->switches.count, cpu->switches.items[i].time > time);
}

void etm_recording_forget(struct etm_recording *recording, uint32_t cpu_number, uint64_t time)
{
    struct etm_cpu *cpu = cpu_number < recording->cpus.count ? &recording->cpus.items[cpu_number] : NULL;
    const size_t past = cpu ? switches_by(cpu, time) : 0;
    if (past < 2)
        return;
    cpu->switches.count -= past - 1;
    memmove(cpu->switches.items, cpu->switches.items + past - 1,
            cpu->switches.count * sizeof(struct etm_switch));
}

static uint32_t traced_tid(const struct etm_question *question)
{
    const enum etm_task_source source = question->unit->config.task_source;
    if (source == ETM_TASK_UNTRACED)
        return 0;
    return source == ETM_TASK_IN_VMID ? question->context->vmid : question->context->context_id;
}

/* A kernel without CONFIG_PID_IN_CONTEXTIDR leaves 0 in the trace, and a pid namespace other numbers. */
static uint32_t running_tid(const struct etm_recording *recording, const struct etm_question *question)
{
    const uint32_t traced = traced_tid(question);
    if (traced && task_of(recording, traced))
        return traced;
    if (question->unit->cpu < recording->cpus.count) {
        const struct etm_cpu *cpu = &recording->cpus.items[question->unit->cpu];
        const size_t past = switches_by(cpu, question->moment.estimate);
        if (past)
            return cpu->switches.items[past - 1].tid;
    }
    return question->buffer->tid ? question->buffer->tid : traced;
}

static thread_id thread_of(struct etm_recording *recording, const struct etm_question *question, uint32_t tid,
                           const struct etm_space *space)
{
    const struct etm_task *task = task_of(recording, tid);
    if (task)
        return space && space->main_thread && task->pid == tid ? space->main_thread : task->thread;
    const string_id name = catalog_string(recording->catalog, bytes_of_string(question->unit->name));
    return catalog_thread(recording->catalog, &(struct thread){tid, tid, name, .process_name = name});
}

uint32_t etm_recording_select(struct etm_recording *recording, const struct etm_question *question,
                              struct etm_origin *origin)
{
    const struct etm_context *context = question->context;
    struct etm_spaces *spaces = &recording->spaces;
    pthread_mutex_lock(&recording->lock);
    const uint32_t tid = running_tid(recording, question);
    const struct etm_task *task = task_of(recording, tid);
    const uint32_t pid = task ? task->pid : tid;
    uint32_t id = question->unit->spaces[etm_world(context->level, context->security != ETM_SECURE)];
    const bool is_snapshot = id;
    if (!is_snapshot)
        id = etm_spaces_select(spaces, context->level ? ETM_KERNEL_PID : pid, question->address,
                               &question->moment);
    const struct etm_space *space = is_snapshot || context->level ? NULL : etm_space_at(spaces, id);
    origin->program = space ? space->program : 0;
    if (question->wants_thread)
        origin->thread = thread_of(recording, question, tid, space);
    pthread_mutex_unlock(&recording->lock);
    return id;
}

struct etm_region etm_recording_find(struct etm_recording *recording, uint32_t space, uint64_t address)
{
    pthread_mutex_lock(&recording->lock);
    const struct etm_region region = etm_spaces_find(&recording->spaces, space, address);
    pthread_mutex_unlock(&recording->lock);
    return region;
}
