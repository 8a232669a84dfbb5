#include "report/profile/inputs.h" /* HOT FILE: the build compiles it for speed. */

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

static enum status check_folder(const char *option, const char *path, struct error *error)
{
    struct stat status;
    if (!path || (stat(path, &status) == 0 && S_ISDIR(status.st_mode)))
        return STATUS_OK;
    return FAIL(error, STATUS_USAGE, "%s takes a folder, and '%s' is not one", option, path);
}

static enum status add_file(struct inputs *inputs, const char *path, struct error *error)
{
    if (strcmp(path, "-") == 0) {
        VEC_EACH (file, &inputs->files)
            if (strcmp(file->path, path) == 0)
                return FAIL(error, STATUS_USAGE, "standard input can be read only once; give - once");
    }
    return VEC_PUSH(&inputs->files, (struct input){.path = path}) ? STATUS_OK : FAIL_NO_MEMORY(error);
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
        TRY(check_folder("--debug-dir", *folder, error));
    VEC_EACH (path, &settings->files)
        TRY(add_file(inputs, *path, error));
    for (size_t i = 0; i < invocation->operand_count; i++)
        TRY(add_file(inputs, invocation->operands[i], error));
    if (inputs->files.count == 0)
        TRY(add_default(inputs, error));
    return catalog_init(&inputs->catalog, &inputs->search, error);
}

void inputs_close(struct inputs *inputs)
{
    catalog_free(&inputs->catalog);
    VEC_FREE(&inputs->files);
}

static enum status follow_extent(void *state, const struct event *event, struct error *error)
{
    const struct stage_link *link = state;
    const struct inputs *inputs = link->settings;
    struct input *file = &inputs->files.items[inputs->current];
    if (event->time > file->end) {
        if (!file->start) {
            const uint64_t stated = catalog_number(&inputs->catalog, FACT_START);
            file->start = stated && stated <= event->time ? stated : event->time;
        }
        file->end = event->time;
    }
    return sink_accept(&link->next, event, error);
}

const struct stage extent_stage = {sizeof(struct stage_link), .accept = follow_extent};

enum status inputs_read(struct inputs *inputs, const struct stage_use *stages, size_t stage_count,
                        const struct event_sink *sink, struct error *error)
{
    VEC_EACH (file, &inputs->files) {
        struct source source = {file->path, &inputs->catalog, &say_notifier, .kcore = inputs->settings.kcore};
        inputs->current = file - inputs->files.items;
        /* Another file's start is on another clock. */
        if (catalog_fact(&inputs->catalog, FACT_START))
            catalog_set_number(&inputs->catalog, FACT_START, 0);
        TRY(source_read(&source, stages, stage_count, sink, error));
        file->summary = source.summary;
    }
    return inputs->catalog.failed ? FAIL_NO_MEMORY(error) : STATUS_OK;
}
