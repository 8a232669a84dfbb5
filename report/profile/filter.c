#include "report/profile/filter.h" /* HOT FILE: the build compiles it for speed. */

#include "base/parse.h"

#define LIST(name, letter, member, value, text)                                                         \
    {                                                                                                   \
        name, letter, OPTION_TEXT_LIST, offsetof(struct filter_settings, member), value, .help = (text) \
    }
const struct option_spec filter_options[] = {
    LIST("event", 'e', events, "EVENT,...", "Only samples of these events."),
    LIST("pid", 'p', pids, "PID,...", "Only these processes."),
    LIST("tid", 't', tids, "TID,...", "Only these threads."),
    LIST("comms", 'c', comms, "NAME,...",
         "Only threads or processes with these names; * and ? are wildcards."),
    {"descendants", 0, OPTION_FLAG, offsetof(struct filter_settings, descendants),
     .help = "With --pid or --comms, also the processes that those started, and so on."},
    LIST("cpu", 'C', cpus, "CPUS", "Only these CPUs, such as 0,4-7."),
    LIST("cluster", 0, clusters, "NAME,...", "Only the CPUs of these clusters, which `eprof info` lists."),
    LIST("dsos", 'd', libraries, "LIBRARY,...", "Only samples taken in these libraries."),
    LIST("symbols", 'S', symbols, "FUNCTION,...", "Only samples taken in these functions."),
    LIST("focus", 0, focus, "FUNCTION,...", "Only samples with one of these functions on the stack."),
    LIST("ignore", 0, ignore, "FUNCTION,...", "Only samples with none of these functions on the stack."),
    {"time", 0, OPTION_TEXT, offsetof(struct filter_settings, time), "START,END",
     .help =
         "Only this range: seconds from the start, as in +1.5,+3, or the times that `eprof script` prints. "
         "Either may be left out."},
    LIST("in-span", 0, spans, "NAME[>TIME]",
         "Only what each thread did inside these spans, as in 'serve>50ms'. May be repeated."),
    {0},
};

enum {
    KNOWN = 1,
    PASSES = 2, /* of a label or a node: as the sampled function */
    FOCUSED = 4,
    IGNORED = 8,
    MAX_GENERATIONS = 256,
    MAX_REMEMBERED_CPU = 1 << 16
};

/* Reads "3" or "4-7", and the comma after it. */
static bool next_range(struct cursor *list, struct number_range *range)
{
    const struct bytes text = cursor_until(list, ',');
    struct cursor item = cursor_over(text);
    const struct bytes first = cursor_until(&item, '-');
    const struct bytes last = first.size < text.size ? cursor_bytes(&item, cursor_left(&item)) : first;
    return parse_number(first, &range->first) && parse_number(last, &range->last) &&
           range->first <= range->last;
}

static enum status parse_ranges(struct number_ranges *ranges, const struct text_list *list, const char *usage,
                                struct error *error)
{
    VEC_EACH (value, list) {
        struct cursor cursor = cursor_over(bytes_of_string(*value));
        do {
            struct number_range range;
            if (!next_range(&cursor, &range))
                return FAIL(error, STATUS_USAGE, "%s, not '%s'", usage, *value);
            if (!VEC_PUSH(ranges, range))
                return FAIL_NO_MEMORY(error);
        } while (cursor_left(&cursor));
    }
    return STATUS_OK;
}

static bool ranges_allow(const struct number_ranges *ranges, uint64_t number)
{
    VEC_EACH (range, ranges)
        if (range->first <= number && number <= range->last)
            return true;
    return ranges->count == 0;
}

struct bytes cluster_of_cpu(const char *clusters, uint32_t cpu)
{
    struct cursor words = cursor_over(bytes_of_string(clusters ? clusters : ""));
    for (struct bytes word; (word = text_word(&words)).size;) {
        struct cursor cluster = cursor_over(word);
        const struct bytes name = cursor_until(&cluster, ':');
        for (struct number_range range; next_range(&cluster, &range);)
            if (range.first <= cpu && cpu <= range.last)
                return name;
    }
    return (struct bytes){0};
}

static bool parse_bound(struct bytes text, struct time_bound *bound)
{
    struct cursor cursor = cursor_over(text_trim(text));
    bound->given = cursor_left(&cursor) != 0;
    bound->is_relative = cursor_peek(&cursor) == '+';
    cursor_skip(&cursor, bound->is_relative);
    return !bound->given || parse_duration(cursor_bytes(&cursor, cursor_left(&cursor)), &bound->time);
}

static enum status parse_time(struct filter *filter, const char *text, struct error *error)
{
    struct cursor cursor = cursor_over(bytes_of_string(text));
    if (!strchr(text, ',') || !parse_bound(cursor_until(&cursor, ','), &filter->from) ||
        !parse_bound(cursor_bytes(&cursor, cursor_left(&cursor)), &filter->to))
        return FAIL(error, STATUS_USAGE, "--time takes START,END in seconds, such as +1.5,+3, not '%s'",
                    text);
    if (filter->to.given && filter->from.is_relative == filter->to.is_relative &&
        filter->to.time < filter->from.time)
        return FAIL(error, STATUS_USAGE, "--time %s ends before it starts; give START,END", text);
    return STATUS_OK;
}

enum status parse_percent(const char *option, const char *text, double *percent, struct error *error)
{
    const size_t length = strspn(text, "0123456789.");
    char *end = NULL;
    *percent = strtod(text, &end);
    if (length && end == text + length && (!*end || !strcmp(end, "%")))
        return STATUS_OK;
    return FAIL(error, STATUS_USAGE, "%s takes a percentage such as 0.5 or 10, not '%s'", option, text);
}

enum status filter_init(struct filter *filter, const struct filter_settings *settings,
                        const struct inputs *inputs, struct error *error)
{
    *filter = (struct filter){.settings = *settings,
                              .inputs = inputs,
                              .by_event = settings->pids.count || settings->tids.count ||
                                          settings->comms.count || settings->cpus.count ||
                                          settings->clusters.count || settings->time || settings->spans.count,
                              .by_stack = settings->libraries.count || settings->symbols.count ||
                                          settings->focus.count || settings->ignore.count};
    if (settings->descendants && !settings->pids.count && !settings->comms.count)
        return FAIL(error, STATUS_USAGE, "--descendants needs to know whose; add --pid or --comms");
    TRY(span_filter_init(&filter->spans, &settings->spans, error));
    TRY(parse_ranges(&filter->pids, &settings->pids, "--pid takes numbers (--comms takes names)", error));
    TRY(parse_ranges(&filter->tids, &settings->tids, "--tid takes numbers (--comms takes names)", error));
    TRY(parse_ranges(&filter->cpus, &settings->cpus, "--cpu takes a list such as 0,4-7", error));
    return settings->time ? parse_time(filter, settings->time, error) : STATUS_OK;
}

enum status filter_prepare(struct filter *filter, struct source *source, struct error *error)
{
    filter->of_cpus.count = 0; /* each recording has clusters of its own */
    map_clear(&filter->parents);
    map_clear(&filter->chosen);
    return span_filter_prepare(&filter->spans, source, error);
}

void filter_free(struct filter *filter)
{
    span_filter_free(&filter->spans);
    map_free(&filter->parents);
    map_free(&filter->chosen);
    VEC_FREE(&filter->pids);
    VEC_FREE(&filter->tids);
    VEC_FREE(&filter->cpus);
    VEC_FREE(&filter->of_event_types);
    VEC_FREE(&filter->of_threads);
    VEC_FREE(&filter->of_cpus);
    VEC_FREE(&filter->of_labels);
    VEC_FREE(&filter->of_nodes);
}

static bool remembered(struct filter *filter, struct verdicts *verdicts, uint32_t id,
                       bool (*judge)(const struct filter *, uint32_t))
{
    if (!VEC_EXTEND_TO(verdicts, (size_t)id + 1))
        return judge(filter, id);
    if (!verdicts->items[id])
        verdicts->items[id] = judge(filter, id) ? KNOWN | PASSES : KNOWN;
    return verdicts->items[id] & PASSES;
}

static bool judge_event_type(const struct filter *filter, uint32_t id)
{
    const struct event_type *type = &filter->inputs->catalog.event_types.items[id];
    return type->kind == TYPE_RUNNING || any_matches(&filter->settings.events, event_matches, type->name);
}

static bool is_named(const struct filter *filter, const struct thread *thread)
{
    const struct catalog *catalog = &filter->inputs->catalog;
    const struct text_list *comms = &filter->settings.comms;
    return ranges_allow(&filter->pids, thread->pid) &&
           (!comms->count || any_matches(comms, text_matches, catalog_text(catalog, thread->name)) ||
            any_matches(comms, text_matches, catalog_text(catalog, thread->process_name)));
}

static bool descends_from_named(const struct filter *filter, uint32_t pid)
{
    for (unsigned depth = 0; depth < MAX_GENERATIONS; depth++) {
        const uint32_t parent = map_get(&filter->parents, pid);
        if (map_get(&filter->chosen, pid) ||
            (!filter->settings.comms.count && ranges_allow(&filter->pids, pid)))
            return true;
        if (!parent)
            break;
        pid = parent - 1;
    }
    return false;
}

static bool judge_thread(const struct filter *filter, uint32_t id)
{
    const struct thread *thread = &filter->inputs->catalog.threads.items[id];
    return ranges_allow(&filter->tids, thread->tid) &&
           (is_named(filter, thread) ||
            (filter->settings.descendants && descends_from_named(filter, thread->pid)));
}

static void note_lineage(struct filter *filter, const struct event *event)
{
    const struct thread *thread = &filter->inputs->catalog.threads.items[event->thread];
    const bool is_birth = event->kind == EVENT_FORK && thread->pid == thread->tid;
    const uint32_t parent = is_birth                       ? event->fork.parent_pid
                            : event->kind == EVENT_COMMAND ? event->command.parent_pid
                                                           : 0;
    if (is_birth)
        map_remove(&filter->chosen, thread->pid);
    filter->failed |=
        (parent && parent < UINT32_MAX && !map_set(&filter->parents, thread->pid, parent + 1)) ||
        (is_named(filter, thread) && !map_set(&filter->chosen, thread->pid, 1));
    /* A running process is announced before its ancestors. */
    if (event->kind == EVENT_COMMAND)
        filter->of_threads.count = 0;
}

static bool judge_cpu(const struct filter *filter, uint32_t cpu)
{
    const struct text_list *clusters = &filter->settings.clusters;
    const struct bytes cluster = cluster_of_cpu(catalog_fact(&filter->inputs->catalog, FACT_CLUSTERS), cpu);
    return ranges_allow(&filter->cpus, cpu) &&
           (!clusters->count || (cluster.size && any_matches(clusters, cluster_matches, &cluster)));
}

/* Gives a bound of --time on the clock of the file that is being read. Times before the recording began could
 * select nothing as time stamps, so they count from its start. */
static uint64_t time_stamp_of(const struct filter *filter, struct time_bound bound, uint64_t when_absent)
{
    const uint64_t start = filter->inputs->files.items[filter->inputs->current].start;
    const bool is_relative = bound.is_relative || (filter->from.time < start && filter->to.time < start);
    return !bound.given ? when_absent : is_relative && bound.time ? start + bound.time : bound.time;
}

static bool passes_event_type(struct filter *filter, uint32_t event_type)
{
    return !filter->settings.events.count ||
           remembered(filter, &filter->of_event_types, event_type, judge_event_type);
}

static bool passes_place(struct filter *filter, const struct event *event)
{
    const bool is_sample = event->kind == EVENT_SAMPLE;
    return (!is_sample || passes_event_type(filter, event->sample.event_type)) &&
           (!(is_sample || event->thread) ||
            remembered(filter, &filter->of_threads, event->thread, judge_thread)) &&
           (!(is_sample || event->cpu != NO_CPU) ||
            remembered(filter, &filter->of_cpus, MIN_OF(event->cpu, MAX_REMEMBERED_CPU), judge_cpu));
}

/* Records are taken to have been lost evenly over the loss's span. */
static enum status clip_loss(const struct stage_link *link, struct event loss, uint64_t from, uint64_t to,
                             struct error *error)
{
    const uint64_t start = MAX_OF(loss.time - MIN_OF(loss.lost.span, loss.time), from);
    loss.time = MIN_OF(loss.time, to);
    if (loss.time <= start)
        return STATUS_OK;
    const double outside = 1 - (double)(loss.time - start) / (double)loss.lost.span;
    loss.lost.count -= (uint64_t)(outside * (double)MIN_OF(loss.lost.count, INT64_MAX));
    loss.lost.span = loss.time - start;
    return sink_accept(&link->next, &loss, error);
}

bool filter_passes_thread(struct filter *filter, thread_id thread)
{
    return !filter->by_event || remembered(filter, &filter->of_threads, thread, judge_thread);
}

struct interval filter_time_range(const struct filter *filter)
{
    return (struct interval){time_stamp_of(filter, filter->from, 0),
                             time_stamp_of(filter, filter->to, UINT64_MAX)};
}

bool filter_narrow(struct filter *filter, thread_id thread, uint64_t *start, uint64_t *end)
{
    const bool is_moment = *start == *end;
    const uint64_t from = time_stamp_of(filter, filter->from, 0);
    const uint64_t to = time_stamp_of(filter, filter->to, UINT64_MAX);
    if (!filter_passes_thread(filter, thread) || *start >= to || *end + is_moment <= from)
        return false;
    *start = MAX_OF(*start, from);
    *end = MIN_OF(*end, to);
    if (!filter->spans.conditions.count)
        return true;
    const uint32_t tid = filter->inputs->catalog.threads.items[thread].tid;
    const struct stretch *first = span_filter_next(&filter->spans, tid, *start);
    if (!first || first->start >= *end + is_moment)
        return false;
    const struct stretch *last = first;
    for (const struct stretch *next;
         (next = span_filter_next(&filter->spans, tid, last->end)) && next->start < *end;)
        last = next;
    *start = MAX_OF(*start, first->start);
    *end = MIN_OF(*end, last->end);
    return true;
}

/* A wait may reach into several spans, and then gives a sample for each. */
static enum status clip_wait(const struct stage_link *link, struct event wait, struct error *error)
{
    struct filter *filter = link->settings;
    const uint32_t tid = filter->inputs->catalog.threads.items[wait.thread].tid;
    uint64_t start = wait.time;
    uint64_t end = start + wait.sample.period;
    while (start < end && filter_narrow(filter, wait.thread, &start, &end)) {
        const struct stretch *stretch =
            filter->spans.conditions.count ? span_filter_next(&filter->spans, tid, start) : NULL;
        wait.time = start;
        wait.sample.period = (stretch ? MIN_OF(stretch->end, end) : end) - start;
        start += wait.sample.period;
        if (!wait.sample.period)
            break;
        TRY(sink_accept(&link->next, &wait, error));
    }
    return STATUS_OK;
}

/* What is live at any moment depends on all that came before, so only the range's end applies. */
static bool keeps_heap_change(struct filter *filter, const struct event *event)
{
    const bool is_ending = event->heap.action == HEAP_EXITS || event->heap.action == HEAP_REPLACES;
    return event->time < time_stamp_of(filter, filter->to, UINT64_MAX) &&
           (is_ending || filter_passes_thread(filter, event->thread));
}

static enum status filter_event(void *state, const struct event *event, struct error *error)
{
    const struct stage_link *link = state;
    struct filter *filter = link->settings;
    const bool is_sample = event->kind == EVENT_SAMPLE;
    if (filter->settings.descendants &&
        (event->kind == EVENT_FORK || event->kind == EVENT_EXEC || event->kind == EVENT_COMMAND))
        note_lineage(filter, event);
    if (event->kind == EVENT_HEAP && filter->keeps_records)
        return keeps_heap_change(filter, event) ? sink_accept(&link->next, event, error) : STATUS_OK;
    if (!is_sample && event->kind != EVENT_SPAN && filter->keeps_records)
        return sink_accept(&link->next, event, error);
    if (!passes_place(filter, event))
        return STATUS_OK;
    const uint64_t from = time_stamp_of(filter, filter->from, 0);
    const uint64_t to = time_stamp_of(filter, filter->to, UINT64_MAX);
    if (event->kind == EVENT_LOST && event->lost.span)
        return clip_loss(link, *event, from, to, error);
    const enum event_type_kind kind =
        is_sample ? filter->inputs->catalog.event_types.items[event->sample.event_type].kind : TYPE_COUNT;
    if (kind == TYPE_WAIT || kind == TYPE_RUNNING)
        return clip_wait(link, *event, error);
    /* The heap's stage has applied the time. What is live belongs to no span. */
    if (kind == TYPE_ALLOCATION) {
        const char *name = filter->inputs->catalog.event_types.items[event->sample.event_type].name;
        const bool passes = !filter->spans.conditions.count || strcmp(name, HEAP_TOTAL_EVENT) == 0;
        return passes ? sink_accept(&link->next, event, error) : STATUS_OK;
    }
    uint64_t start = event->time;
    uint64_t end = start + (event->kind == EVENT_SPAN ? event->span.duration : 0);
    const bool is_within = (is_sample && filter->spans.conditions.count) || event->kind == EVENT_SPAN
                               ? filter_narrow(filter, event->thread, &start, &end)
                               : (!is_sample && !event->time) || (event->time >= from && event->time < to);
    if (!is_within)
        return STATUS_OK;
    if (event->kind != EVENT_SPAN || end - start == event->span.duration)
        return sink_accept(&link->next, event, error);
    struct event part = *event;
    part.time = start;
    part.span.duration = end - start;
    part.span.outcome = part.span.outcome == SPAN_FINISHED ? SPAN_CUT : part.span.outcome;
    return sink_accept(&link->next, &part, error);
}

const struct stage filter_stage = {sizeof(struct stage_link), .accept = filter_event};

static uint8_t judge_label(const struct filter_settings *settings, const struct label *label)
{
    const bool passes =
        (!settings->libraries.count || any_matches(&settings->libraries, text_matches, label->library)) &&
        (!settings->symbols.count || any_matches(&settings->symbols, function_matches, label));
    return (passes ? PASSES : 0) | (any_matches(&settings->focus, function_matches, label) ? FOCUSED : 0) |
           (any_matches(&settings->ignore, function_matches, label) ? IGNORED : 0);
}

bool filter_passes_path(struct filter *filter, const struct call_tree *tree, const struct labels *labels,
                        node_id node)
{
    if (!filter->by_stack)
        return true;
    struct verdicts *of_labels = &filter->of_labels;
    struct verdicts *of_nodes = &filter->of_nodes;
    size_t next_label = MAX_OF(of_labels->count, 1);
    size_t next_node = MAX_OF(of_nodes->count, 1);
    if (!VEC_EXTEND_TO(of_labels, labels->count) || !VEC_EXTEND_TO(of_nodes, tree->count)) {
        filter->failed = true;
        return false;
    }
    for (; next_label < labels->count; next_label++)
        of_labels->items[next_label] = judge_label(&filter->settings, &labels->items[next_label]);
    for (; next_node < tree->count; next_node++)
        of_nodes->items[next_node] = of_labels->items[tree->items[next_node].label] |
                                     (of_nodes->items[tree->items[next_node].parent] & (FOCUSED | IGNORED));
    const uint8_t verdict = of_nodes->items[node];
    return verdict & PASSES && !(verdict & IGNORED) && (verdict & FOCUSED || !filter->settings.focus.count);
}

bool filter_passes_stack(struct filter *filter, struct call_tree *tree, struct labels *labels, stack_id stack)
{
    if (!filter->by_stack)
        return true;
    const node_id node = call_tree_of_stack(tree, labels, stack);
    filter->failed |= tree->failed || labels->failed;
    return filter_passes_path(filter, tree, labels, node);
}

static enum status check_events(struct filter *filter, struct error *error)
{
    const struct catalog *catalog = &filter->inputs->catalog;
    for (uint32_t id = 0; id < catalog->event_types.count; id++)
        if (passes_event_type(filter, id))
            return STATUS_OK;
    error_format(error, "no event '%s' was recorded; choose from:", filter->settings.events.items[0]);
    VEC_EACH (type, &catalog->event_types)
        error_format(error, "%s %s", error->message, type->name);
    return STATUS_NOT_FOUND;
}

static enum status check_clusters(const struct filter *filter, struct error *error)
{
    const char *clusters = catalog_fact(&filter->inputs->catalog, FACT_CLUSTERS);
    if (!clusters)
        return FAIL(error, STATUS_NOT_FOUND, "the recording names no clusters; select CPUs with --cpu");
    struct cursor words = cursor_over(bytes_of_string(clusters));
    for (struct bytes word; (word = text_word(&words)).size;) {
        struct cursor cluster = cursor_over(word);
        const struct bytes name = cursor_until(&cluster, ':');
        if (any_matches(&filter->settings.clusters, cluster_matches, &name))
            return STATUS_OK;
    }
    return FAIL(error, STATUS_NOT_FOUND, "there is no cluster '%s'; the recording has %s",
                filter->settings.clusters.items[0], clusters);
}

enum status filter_check(struct filter *filter, struct error *error)
{
    if (filter->failed)
        return FAIL_NO_MEMORY(error);
    TRY(span_filter_check(&filter->spans, error));
    if (filter->settings.events.count)
        TRY(check_events(filter, error));
    return filter->settings.clusters.count ? check_clusters(filter, error) : STATUS_OK;
}
