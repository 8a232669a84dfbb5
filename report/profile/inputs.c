#include "report/profile/inputs.h" /* HOT FILE: the build compiles it for speed. */

#include "base/output.h"
#include "base/pool.h"
#include "decode/kernel/symbol_lookup.h"
#include "decode/runtime/runtimes.h"

#include <sys/stat.h>
#include <unistd.h>

#define FIELD(name) .field = offsetof(struct input_settings, name)
const struct option_spec input_options[] = {
    {"input", 'i', OPTION_TEXT_LIST, FIELD(files), .value_name = "FILE",
     .help = "A trace or a perf.data, or - for standard input; the same as the operand FILE. The default "
             "is " DEFAULT_INPUT "."},
    {"symfs", 0, OPTION_TEXT, FIELD(symfs), .value_name = "DIR",
     .help = "Look for the device's files under DIR, a copy of its root."},
    {"debug-dir", 0, OPTION_TEXT_LIST, FIELD(debug_dirs), .value_name = "DIR",
     .help = "Also look in DIR for unstripped binaries and debug files. May be repeated."},
    {"kcore", 0, OPTION_TEXT, FIELD(kcore), .value_name = "FILE",
     .help = "A copy of /proc/kcore, for the kernel's code in instruction trace."},
    {"show-art-frames", 0, OPTION_FLAG, FIELD(keeps_art_frames),
     .help = "Keep the frames of Android's runtime between Java methods."},
    {0},
};

/* Clearing one huge page takes longer than reading a smaller file. */
#define LEAST_FOR_HUGE_PAGES (32 * KIB)
#define HUGE_PAGES 16

static bool is_file_smaller_than(const char *path, uint64_t limit)
{
    struct stat info;
    return stat(path, &info) == 0 && S_ISREG(info.st_mode) && (uint64_t)info.st_size < limit;
}

static bool is_regular_file(const char *path)
{
    return is_file_smaller_than(path, UINT64_MAX);
}

static enum status check_folder(const char *option, const char *path, struct error *error)
{
    struct stat status;
    if (!path || (stat(path, &status) == 0 && S_ISDIR(status.st_mode)))
        return STATUS_OK;
    return FAIL(error, STATUS_USAGE, "%s takes a folder, and '%s' is not one", option, path);
}

static enum status add_file(struct inputs *inputs, const char *path, struct error *error)
{
    const struct input_settings *settings = &inputs->settings;
    TRY(output_check_spares(settings->output, path, error));
    if (strcmp(path, "-") == 0) {
        VEC_EACH (known, &inputs->paths)
            if (strcmp(*known, path) == 0)
                return FAIL(error, STATUS_USAGE, "standard input can be read only once; give - once");
    }
    if (inputs->paths.count == settings->second_side_start)
        map_clear(&inputs->path_index);
    const uint64_t identity = file_identity(path);
    const uint32_t known = identity ? map_get(&inputs->path_index, identity) : 0;
    if (known && settings->second_side_start)
        return FAIL(error, STATUS_USAGE, "%s and %s are one file, which is no second run; give it once",
                    inputs->paths.items[known - 1], path);
    if (known)
        say("%s and %s are one file, which is counted once", inputs->paths.items[known - 1], path);
    else if (!VEC_PUSH(&inputs->paths, path) || !map_add(&inputs->path_index, identity, inputs->paths.count))
        return FAIL_NO_MEMORY(error);
    return STATUS_OK;
}

static enum status add_default(struct inputs *inputs, struct error *error)
{
    if (access(DEFAULT_INPUT, F_OK) == 0)
        return add_file(inputs, DEFAULT_INPUT, error);
    return FAIL(error, STATUS_NOT_FOUND,
                "there is no " DEFAULT_INPUT " here; name a file%s, or record one %s",
                access("perf.data", F_OK) == 0 ? ", such as perf.data" : "", "with `eprof -- COMMAND`");
}

enum status inputs_open(struct inputs *inputs, const struct input_settings *settings,
                        struct invocation *invocation)
{
    struct error *error = &invocation->error;
    *inputs = (struct inputs){.search = {.symfs = settings->symfs,
                                         .debug_dirs = settings->debug_dirs.items,
                                         .debug_dir_count = settings->debug_dirs.count,
                                         .describe_kernel = kernel_lookup,
                                         .notifier = &say_notifier,
                                         .runtimes = all_runtimes},
                              .settings = *settings};
    TRY(check_folder("--symfs", settings->symfs, error));
    VEC_EACH (folder, &settings->debug_dirs)
        TRY(is_regular_file(*folder) ? STATUS_OK : check_folder("--debug-dir", *folder, error));
    VEC_EACH (path, &settings->files)
        TRY(add_file(inputs, *path, error));
    for (size_t i = 0; i < invocation->operand_count; i++)
        TRY(add_file(inputs, invocation->operands[i], error));
    if (inputs->paths.count == 0)
        TRY(add_default(inputs, error));
    if (inputs->paths.count > 1 || !is_file_smaller_than(inputs->paths.items[0], LEAST_FOR_HUGE_PAGES))
        pool_use_huge_pages(HUGE_PAGES);
    return catalog_init(&inputs->catalog, &inputs->search, error);
}

void inputs_close(struct inputs *inputs)
{
    catalog_free(&inputs->catalog);
    VEC_EACH (input, &inputs->files)
        VEC_FREE(&input->facts);
    VEC_FREE(&inputs->files);
    VEC_FREE(&inputs->paths);
    map_free(&inputs->path_index);
    buffer_free(&inputs->source.piped);
    arena_free(&inputs->memory);
}

static enum status pass_clipped(const struct stage_link *link, struct event event, uint64_t floor,
                                struct error *error)
{
    const bool is_wait = event.kind == EVENT_SAMPLE &&
                         link->source->catalog->event_types.items[event.sample.event_type].kind == TYPE_WAIT;
    uint64_t *length = is_wait                    ? &event.sample.period
                       : event.kind == EVENT_SPAN ? &event.span.duration
                                                  : NULL;
    const uint64_t excess = floor - event.time;
    if (length ? *length <= excess : event.kind == EVENT_SAMPLE)
        return STATUS_OK;
    if (length)
        *length -= excess;
    if (event.kind == EVENT_SPAN && event.span.outcome == SPAN_FINISHED)
        event.span.outcome = SPAN_CUT;
    event.time = floor;
    return sink_accept(&link->next, &event, error);
}

static enum status follow_extent(void *state, const struct event *event, struct error *error)
{
    const struct stage_link *link = state;
    const struct inputs *inputs = link->settings;
    struct input *file = &inputs->files.items[inputs->current];
    if (event->time > file->end) {
        if (!file->start) {
            const uint64_t stated = catalog_number(&inputs->catalog, FACT_START);
            file->floor = catalog_fact(&inputs->catalog, FACT_SAVED_ON) ? stated : 0;
            file->start = file->floor || (stated && stated <= event->time) ? stated : event->time;
        }
        file->end = MAX_OF(event->time, file->floor);
    }
    if (event->time < file->floor && event->time)
        return pass_clipped(link, *event, file->floor, error);
    return sink_accept(&link->next, event, error);
}

const struct stage extent_stage = {sizeof(struct stage_link), .accept = follow_extent};

static const char *keep(struct inputs *inputs, const char *text)
{
    const char *copy = arena_copy(&inputs->memory, bytes_of_string(text));
    inputs->catalog.failed |= !copy;
    return copy ? copy : "";
}

static enum status begin_input(struct inputs *inputs, size_t file, size_t number, struct error *error)
{
    struct input input = {.path = inputs->paths.items[file], .file = file};
    if (number > 1) {
        char name[PATH_MAX + 32];
        snprintf(name, sizeof name, "%s#%zu", input.path, number);
        input.path = keep(inputs, name);
    }
    inputs->current = inputs->files.count;
    if (inputs->current)
        catalog_next_input(&inputs->catalog);
    return VEC_PUSH(&inputs->files, input) ? STATUS_OK : FAIL_NO_MEMORY(error);
}

/* A copy is another file, but it starts at the same nanosecond. */
static void warn_of_copies(const struct inputs *inputs, const struct input *input)
{
    const char *date = input_fact(input, FACT_DATE);
    for (const struct input *other = inputs->files.items; date && other < input; other++) {
        const char *other_date = other->start == input->start ? input_fact(other, FACT_DATE) : NULL;
        if (other_date && !strcmp(other_date, date) &&
            input_is_on_second_side(inputs, other) == input_is_on_second_side(inputs, input)) {
            say("%s and %s come from one recording, so what both hold is counted twice", other->path,
                input->path);
            return;
        }
    }
}

static enum status end_input(struct inputs *inputs, struct error *error)
{
    struct input *input = &inputs->files.items[inputs->current];
    input->summary = inputs->source.summary;
    input->has_waits = inputs->catalog.input_has_waits;
    VEC_EACH (fact, &inputs->catalog.facts)
        inputs->catalog.failed |=
            !VEC_PUSH(&input->facts, (struct fact){keep(inputs, fact->key), keep(inputs, fact->value)});
    warn_of_copies(inputs, input);
    return inputs->catalog.failed ? FAIL_NO_MEMORY(error) : STATUS_OK;
}

enum status inputs_each(struct inputs *inputs, enum status (*read)(void *context, struct error *error),
                        void *context, struct error *error)
{
    for (size_t file = 0; file < inputs->paths.count; file++) {
        inputs->source = (struct source){inputs->paths.items[file], &inputs->catalog, &say_notifier,
                                         .kcore = inputs->settings.kcore};
        for (size_t number = 1; number == 1 || inputs->source.offset; number++) {
            TRY(begin_input(inputs, file, number, error));
            TRY(read(context, error));
            TRY(end_input(inputs, error));
        }
    }
    if (inputs->files.count > 1)
        inputs_merge_facts(inputs);
    return inputs->catalog.failed ? FAIL_NO_MEMORY(error) : STATUS_OK;
}
