#include "report/profile/task_table.h" /* HOT FILE: the build compiles it for speed. */

#include <stdio.h>

enum {
    FIRST_IDLE_ID = 9000000,
    REPEAT_STEP = 10000000,
    KERNEL_ID_LIMIT = 1 << 22 /* no task has an id from here to REPEAT_STEP */
};

static uint32_t id_after(const struct task_table *table, const struct task_entry *earlier)
{
    return earlier->distinct_id <= INT32_MAX - REPEAT_STEP ? earlier->distinct_id + REPEAT_STEP
                                                           : KERNEL_ID_LIMIT + table->count;
}

/* The index plus 1 of the event's task; 0 when memory runs out. */
static uint32_t find_or_add(struct task_table *table, const struct catalog *catalog,
                            const struct event *event, enum task_level level)
{
    const struct thread *thread = &catalog->threads.items[event->thread];
    const uint32_t id = level == TASK_PROCESS ? thread->pid : thread->tid;
    const uint64_t key = (uint64_t)level << 32 | id;
    const uint32_t known = map_get(&table->by_id, key);
    struct task_entry task = {id, .latest = event->thread};
    if (known) {
        struct task_entry *earlier = &table->items[known - 1];
        const bool is_other_input = catalog->threads.items[earlier->latest].input != thread->input;
        if (!is_other_input && !(event->kind == EVENT_FORK && earlier->has_exited && id == thread->tid))
            return known;
        task.is_in_other_input = earlier->is_in_other_input |= is_other_input;
        task.distinct_id = id_after(table, earlier);
    }
    return VEC_PUSH(table, task) && map_set(&table->by_id, key, table->count) ? table->count : 0;
}

static bool learn(struct task_table *table, const struct catalog *catalog, const struct event *event)
{
    const struct thread *thread = &catalog->threads.items[event->thread];
    if (!VEC_EXTEND_TO(&table->of_threads, ((size_t)event->thread + 1) * TASK_LEVEL_COUNT))
        return false;
    for (enum task_level level = 0; level < TASK_LEVEL_COUNT; level++) {
        uint32_t *place = &table->of_threads.items[event->thread * TASK_LEVEL_COUNT + level];
        const uint32_t number = find_or_add(table, catalog, event, level);
        if (!number)
            return false;
        struct task_entry *task = &table->items[number - 1];
        if ((!*place || event->kind == EVENT_EXEC) &&
            (level == TASK_THREAD ? thread->name : thread->process_name))
            task->latest = event->thread;
        task->has_exited |= event->kind == EVENT_EXIT && (level == TASK_THREAD || thread->tid == thread->pid);
        *place = *place ? *place : number;
    }
    return true;
}

static enum status follow_tasks(void *state, const struct event *event, struct error *error)
{
    const struct stage_link *link = state;
    struct task_table *table = link->settings;
    const size_t place = (size_t)event->thread * TASK_LEVEL_COUNT;
    const bool is_news = place >= table->of_threads.count || !table->of_threads.items[place] ||
                         event->kind == EVENT_FORK || event->kind == EVENT_EXEC || event->kind == EVENT_EXIT;
    if (is_news && event->thread && !learn(table, link->source->catalog, event))
        return FAIL_NO_MEMORY(error);
    return sink_accept(&link->next, event, error);
}

const struct stage task_table_stage = {sizeof(struct stage_link), .accept = follow_tasks};

struct idle_splitter {
    struct stage_link link;
    struct map threads; /* by the original thread and the CPU */
};

static enum status split_idle(void *state, const struct event *event, struct error *error)
{
    struct idle_splitter *splitter = state;
    struct catalog *catalog = splitter->link.source->catalog;
    if (event->kind != EVENT_SAMPLE || catalog->threads.items[event->thread].tid ||
        event->cpu >= REPEAT_STEP - FIRST_IDLE_ID)
        return sink_accept(&splitter->link.next, event, error);
    const uint64_t key = (uint64_t)event->thread << 32 | event->cpu;
    struct event moved = *event;
    moved.thread = map_get(&splitter->threads, key);
    if (!moved.thread) {
        struct thread thread = catalog->threads.items[event->thread];
        char name[64];
        snprintf(name, sizeof name, "%s/%u", thread.name ? catalog_text(catalog, thread.name) : "CPU",
                 event->cpu);
        thread.name = catalog_name(catalog, name);
        thread.pid = FIRST_IDLE_ID;
        thread.tid = FIRST_IDLE_ID + event->cpu;
        moved.thread = catalog_thread(catalog, &thread);
        if (catalog->failed || !map_add(&splitter->threads, key, moved.thread))
            return FAIL_NO_MEMORY(error);
    }
    return follow_tasks(&splitter->link, &moved, error);
}

static void release_splitter(void *state)
{
    struct idle_splitter *splitter = state;
    map_free(&splitter->threads);
}

const struct stage idle_stage = {sizeof(struct idle_splitter), .accept = split_idle,
                                 .release = release_splitter};

void task_table_free(struct task_table *table)
{
    VEC_FREE(table);
    VEC_FREE(&table->of_threads);
    map_free(&table->by_id);
}

const struct task_entry *task_table_find(const struct task_table *table, thread_id thread,
                                         enum task_level level)
{
    static const struct task_entry unknown;
    const size_t place = (size_t)thread * TASK_LEVEL_COUNT + level;
    const uint32_t number = place < table->of_threads.count ? table->of_threads.items[place] : 0;
    return number ? &table->items[number - 1] : &unknown;
}
