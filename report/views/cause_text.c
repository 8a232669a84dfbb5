/* A cause, for people and for scripts. */
#include "base/parse.h"
#include "report/views/stalls.h"

enum {
    FRAMES_SHOWN = 7,
    INDENT = 8
};

static bool is_scheduler(const char *name)
{
    name += strspn(name, "_");
    return text_starts_with(name, "schedule") || text_starts_with(name, "preempt_schedule") ||
           text_starts_with(name, "perf_") || text_starts_with(name, "try_to_wake_up") ||
           strstr(name, "exit_to_user") || strstr(name, "irqentry") || strstr(name, "notify_resume");
}

/* A board's libc is stripped, so its own helpers have only offsets. */
static bool is_nameless_in_libc(const struct label *label)
{
    return label->kind == LABEL_NAMELESS && text_starts_with(label->library, "libc.");
}

static bool is_start_up_function(const char *name)
{
    static const char *const prefixes[] = {"_start",         "__libc_start",    "__libc_init", "start_thread",
                                           "__start_thread", "__pthread_start", "clone",       "__clone",
                                           "__GI___clone",   "thread_start"};
    for (size_t i = 0; i < COUNT_OF(prefixes); i++)
        if (text_starts_with(name, prefixes[i]))
            return true;
    return false;
}

/* Whether the node, and perhaps all that is above it, only starts the program or the thread. */
static bool is_start_up(const struct profile *profile, node_id node)
{
    const struct call_node *nodes = profile->tree.items;
    while (node && is_nameless_in_libc(&profile->labels.items[nodes[node].label]))
        node = nodes[node].parent;
    return !node || is_start_up_function(profile->labels.items[nodes[node].label].name);
}

void path_append_text(struct buffer *out, const struct profile *profile, node_id node, bool shows_kernel)
{
    const struct call_node *nodes = profile->tree.items;
    const struct label *labels = profile->labels.items;
    const char *in_kernel = NULL;
    bool has_user_frames = false;
    for (node_id above = node; above; above = nodes[above].parent)
        has_user_frames |= labels[nodes[above].label].frame_kind != FRAME_KERNEL;
    for (; node && labels[nodes[node].label].frame_kind == FRAME_KERNEL; node = nodes[node].parent)
        if (!in_kernel && !is_scheduler(labels[nodes[node].label].name) && (shows_kernel || !has_user_frames))
            in_kernel = labels[nodes[node].label].name;
    while (is_nameless_in_libc(&labels[nodes[node].label]) && !is_start_up(profile, node))
        node = nodes[node].parent;
    const char *names[FRAMES_SHOWN];
    size_t count = 0;
    for (; node && count < FRAMES_SHOWN && !(count && is_start_up(profile, node)); node = nodes[node].parent)
        names[count++] = labels[nodes[node].label].text;
    if (node && !is_start_up(profile, node))
        buffer_printf(out, "... > ");
    for (size_t i = count; i-- > 0;)
        buffer_printf(out, "%s%s", names[i], i ? " > " : "");
    if (in_kernel)
        buffer_printf(out, "%s(kernel: %s)", count ? " " : "", in_kernel);
}

void path_append_callers(struct buffer *out, const struct profile *profile, node_id node)
{
    for (size_t count = 0; node; node = profile->tree.items[node].parent, count++) {
        const struct label *label = &profile->labels.items[profile->tree.items[node].label];
        if (count && is_start_up(profile, node))
            return;
        buffer_printf(out, "%s%s", count ? " < " : "", count < FRAMES_SHOWN ? label->text : "...");
        if (count == FRAMES_SHOWN)
            return;
    }
}

void thread_append_text(struct buffer *out, const struct catalog *catalog, thread_id thread)
{
    buffer_text(out, thread_name(catalog, thread));
    if (catalog->threads.items[thread].tid)
        buffer_printf(out, " (tid %u)", catalog->threads.items[thread].tid);
}

double seconds_into_recording(const struct profile *profile, task_key task, uint64_t time)
{
    const uint64_t start = profile->inputs.files.items[input_of_task(task)].start;
    return (double)(time - MIN_OF(time, start)) / NS_PER_SECOND;
}

/* A stack that is only "[truncated]" tells nothing. */
static bool is_known(const struct profile *profile, node_id node)
{
    return node && profile->tree.items[node].label != TRUNCATED_LABEL;
}

/* Appends what the thread mostly did, and where. */
static void append_doing(struct buffer *out, const struct profile *profile, enum thread_state state,
                         node_id stack)
{
    static const char *const verbs[STATE_COUNT] = {"ran", "waited for a CPU", "was blocked"};
    buffer_text(out, verbs[state]);
    if (is_known(profile, stack)) {
        buffer_printf(out, " in ");
        path_append_text(out, profile, stack, state != STATE_RUNNABLE);
    } else {
        buffer_printf(out,
                      state == STATE_RUNNING ? ", too briefly for a sample" : ", with no stack recorded");
    }
}

/* Where a cause's lines go. */
struct teller {
    struct profile *profile;
    void (*take_line)(void *context, const char *line);
    void *context;
};

static void end_line(const struct teller *teller, struct buffer *line)
{
    teller->take_line(teller->context, buffer_string(line));
    teller->profile->tree.failed |= line->failed;
    line->size = 0;
}

static void tell_culprit(const struct teller *teller, const struct culprit *culprit, struct buffer *line)
{
    const struct profile *profile = teller->profile;
    const struct catalog *catalog = &profile->inputs.catalog;
    const uint64_t *times = culprit->division.times;
    const bool was_recorded = times[STATE_RUNNING] || times[STATE_RUNNABLE] || times[STATE_BLOCKED];
    buffer_printf(line, culprit->has_displaced ? "while " : "until ");
    thread_append_text(line, catalog, culprit->thread);
    buffer_printf(line, culprit->has_displaced ? " had the CPU" : " woke it");
    if (was_recorded && is_known(profile, culprit->stack)) {
        buffer_printf(line, culprit->has_displaced ? ", in " : ", from ");
        path_append_text(line, profile, culprit->stack, false);
    }
    if (!was_recorded)
        buffer_printf(line, "; record with -a to see what that thread does");
    end_line(teller, line);
    if (culprit->has_displaced || !was_recorded)
        return;
    buffer_printf(line, "for %s of that time, %s ",
                  duration_text((double)times[culprit->division.largest]).text,
                  thread_name(catalog, culprit->thread));
    append_doing(line, profile, culprit->division.largest, culprit->meanwhile);
    end_line(teller, line);
}

void cause_tell(struct profile *profile, const struct cause *cause,
                void (*take_line)(void *context, const char *line), void *context)
{
    const struct teller *teller = &(struct teller){profile, take_line, context};
    struct buffer line = {0};
    buffer_printf(&line, "it ");
    append_doing(&line, teller->profile, cause->division.largest, cause->stack);
    end_line(teller, &line);
    for (size_t i = 0; i < cause->culprit_count; i++)
        tell_culprit(teller, &cause->culprits[i], &line);
    if (cause->last_wake == WAKE_BY_INTERRUPT || cause->last_wake == WAKE_BY_SOFTIRQ) {
        buffer_printf(&line, "until a timer or a device woke it");
        end_line(teller, &line);
    }
    buffer_free(&line);
}

static void print_line(void *context, const char *line)
{
    terminal_line(context, TINT_NONE, INDENT, "      %s", line);
}

void cause_print(const struct stall_view *view, const struct cause *cause)
{
    struct terminal terminal = *view->terminal;
    cause_tell(view->profile, cause, print_line, &terminal);
}

/* The user function of a path. A thread that is preempted may be anywhere, so that tells no causes apart. */
static node_id place_of(const struct profile *profile, enum thread_state state, node_id node)
{
    const struct call_node *nodes = profile->tree.items;
    while (node && profile->labels.items[nodes[node].label].frame_kind == FRAME_KERNEL &&
           nodes[node].depth > 1)
        node = nodes[node].parent;
    return state == STATE_RUNNABLE ? 0 : node;
}

uint64_t cause_key(const struct profile *profile, const struct cause *cause)
{
    uint64_t key =
        hash_pair(cause->division.largest, place_of(profile, cause->division.largest, cause->stack));
    for (size_t i = 0; i < cause->culprit_count; i++)
        key = hash_pair(key, profile->inputs.catalog.threads.items[cause->culprits[i].thread].name);
    return key;
}

void path_put_json(struct json *json, const char *key, struct profile *profile, node_id node)
{
    const uint32_t depth = profile->tree.items[node].depth;
    label_id *path = calloc((size_t)depth + 1, sizeof *path);
    profile->tree.failed |= !path;
    json_array(json, key);
    if (path)
        call_tree_path(&profile->tree, node, path);
    for (uint32_t level = 0; path && level < depth; level++)
        json_string(json, NULL, profile->labels.items[path[level]].text);
    json_end(json);
    free(path);
}

static void put_thread(struct json *json, const struct catalog *catalog, thread_id thread)
{
    json_string(json, "thread", thread_name(catalog, thread));
    json_uint(json, "pid", catalog->threads.items[thread].pid);
    json_uint(json, "tid", catalog->threads.items[thread].tid);
}

void stretch_put_json(struct json *json, const struct catalog *catalog, thread_id thread,
                      struct interval time)
{
    json_uint(json, "start_ns", time.start);
    json_uint(json, "duration_ns", interval_length(time));
    put_thread(json, catalog, thread);
}

void division_put_json(struct json *json, const struct division *division)
{
    json_uint(json, "running_ns", division->times[STATE_RUNNING]);
    json_uint(json, "runnable_ns", division->times[STATE_RUNNABLE]);
    json_uint(json, "blocked_ns", division->times[STATE_BLOCKED]);
}

void cause_put_json(struct json *json, struct profile *profile, const struct cause *cause)
{
    path_put_json(json, "stack", profile, cause->stack);
    for (size_t i = 0; i < cause->culprit_count; i++) {
        const struct culprit *culprit = &cause->culprits[i];
        json_object(json, "by");
        put_thread(json, &profile->inputs.catalog, culprit->thread);
        json_string(json, "role", culprit->has_displaced ? "displacer" : "waker");
        path_put_json(json, "stack", profile, culprit->stack);
        path_put_json(json, "meanwhile", profile, culprit->meanwhile);
        division_put_json(json, &culprit->division);
    }
    json_string(json, "by", NULL);
    for (size_t i = 0; i < cause->culprit_count; i++)
        json_end(json);
}
