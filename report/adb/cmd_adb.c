/* `eprof adb`: records on a device, and shows the trace here. */
#include "base/output.h"
#include "base/parse.h"
#include "decode/input/input.h"
#include "report/adb/cmd_adb_verbs.h"
#include "report/adb/remote_verb.h"
#include "report/verbs.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

struct settings {
    struct device_settings device;
    const char *output;
    const char *page;
    const char *pull_root;
    const char *symfs;
    struct text_list debug_dirs;
};

struct job {
    const struct settings *settings;
    struct device device;
    struct remote_verb recorder;
    struct output trace;
    struct catalog catalog;
};

static enum status ignore_event(void *context, const struct event *event, struct error *error)
{
    (void)context, (void)event, (void)error;
    return STATUS_OK;
}

/* Copies the trace to the output's temporary name, flushes it to the disk, and reads all of it. */
static enum status copy_and_read(struct job *job, struct source *copy, struct error *error)
{
    /* adb makes the file anew, and only its owner may read a trace. */
    const mode_t mask = umask(077);
    const enum status status = device_pull(&job->device, job->recorder.file, copy->path, error);
    umask(mask);
    TRY(status);
    const int fd = open(copy->path, O_RDONLY | O_CLOEXEC);
    const int cause = fd < 0 || (fsync(fd) != 0 && errno != EINVAL) ? errno : 0;
    if (fd >= 0)
        close(fd);
    if (cause)
        return FAIL(error, STATUS_SYSTEM, "%s", strerror(cause));
    TRY(catalog_init(&job->catalog, &(struct image_search){0}, error));
    return source_read(copy, NULL, 0, &(struct event_sink){.accept = ignore_event}, error);
}

/* The device's file goes only when the copy is in place, with its end and with every checksum right. */
static enum status pull_trace(struct job *job, struct error *error)
{
    struct source copy = {job->trace.temporary, .catalog = &job->catalog};
    enum status status = copy_and_read(job, &copy, error);
    if (status == STATUS_OK)
        status = output_commit(&job->trace, error);
    if (status != STATUS_OK)
        return FAIL(error, status,
                    "cannot copy the trace (%s); it is still on the device, so run `adb pull %s`",
                    error->message, job->recorder.file);
    if (copy.summary.finished && !copy.summary.damaged_bytes)
        remote_verb_remove_file(&job->recorder, &job->device);
    else
        say("the copy is not a whole trace, so the device keeps its file; run `adb pull %s` to try again",
            job->recorder.file);
    return STATUS_OK;
}

/* A trace describes only the images that its samples hit. */
static void pull_binaries(struct job *job)
{
    for (uint32_t id = 1; id <= image_set_count(job->catalog.images); id++) {
        const struct image_identity *identity = &image_set_get(job->catalog.images, id)->identity;
        const char *member = strstr(identity->path, "!/");
        char path[PATH_MAX];
        snprintf(path, sizeof path, "%.*s", member ? (int)(member - identity->path) : PATH_MAX - 1,
                 identity->path);
        if (identity->kind == IMAGE_FILE && !device_pull_into(&job->device, path, job->settings->pull_root))
            say("cannot pull %s", path);
    }
}

/* `first_words` starts with a reading verb, which also gets the files to look in and the trace. */
static enum status run_reader(struct job *job, const struct verb *verb, const char *const *first_words,
                              struct invocation *invocation)
{
    const struct settings *settings = job->settings;
    const char *symfs = settings->symfs ? settings->symfs : settings->pull_root;
    struct text_list words = {0};
    bool has_memory = true;
    for (; *first_words; first_words++)
        has_memory &= VEC_PUSH(&words, *first_words);
    if (symfs)
        has_memory &= VEC_PUSH(&words, "--symfs") && VEC_PUSH(&words, symfs);
    VEC_EACH (folder, &settings->debug_dirs)
        has_memory &= VEC_PUSH(&words, "--debug-dir") && VEC_PUSH(&words, *folder);
    has_memory &= VEC_PUSH(&words, job->trace.path) && VEC_PUSH(&words, NULL);
    const enum status status =
        has_memory ? command_run(verb, words.items, invocation) : FAIL_NO_MEMORY(&invocation->error);
    VEC_FREE(&words);
    return status;
}

static enum status present(struct job *job, struct invocation *invocation)
{
    const char *trace = job->trace.path;
    const size_t stem = strlen(trace) - (text_ends_with(trace, ".eprof") ? strlen(".eprof") : 0);
    char beside[PATH_MAX];
    snprintf(beside, sizeof beside, "%.*s.html", (int)stem, trace);
    const char *page = job->settings->page ? job->settings->page : beside;
    /* The page comes first, since a pager or `head` may end the report early. The report has its notes. */
    say_nothing(true);
    const enum status status = run_reader(
        job, &export_verb, (const char *const[]){"export", "--format", "html", "-o", page, NULL}, invocation);
    say_nothing(false);
    if (status != STATUS_OK || job->settings->device.quiet)
        return status;
    TRY(run_reader(job, &report_verb, (const char *const[]){"report", NULL}, invocation));
    fflush(stdout);
    say("the trace is %s; for the flame graph, open %s", trace, page);
    return STATUS_OK;
}

static enum status profile_device(struct job *job, struct invocation *invocation)
{
    const struct settings *settings = job->settings;
    struct error *error = &invocation->error;
    VEC_EACH (word, &invocation->forwarded) {
        if (strcmp(*word, "--detach") == 0)
            return FAIL(error, STATUS_USAGE,
                        "`eprof adb` waits for the trace; to detach, run `adb shell eprof --detach ...`");
        if (text_starts_with(*word, "--keep="))
            return FAIL(error, STATUS_USAGE,
                        "a flight recorder stays on the device; run `adb shell eprof --keep TIME --detach "
                        "...`, and `adb pull` "
                        "the files that it saves");
    }
    if (settings->device.quiet && !VEC_PUSH(&invocation->forwarded, "--quiet"))
        return FAIL_NO_MEMORY(error);
    TRY(device_connect(&job->device, &settings->device, error));
    TRY(output_open(&job->trace, settings->output, OUTPUT_RECORDING, error));
    if (!job->trace.is_regular)
        return FAIL(error, STATUS_USAGE, "`eprof adb` reads the trace back; name a regular file with -o");
    if (settings->page)
        TRY(output_check_page(settings->page, job->trace.path, error));
    TRY(remote_verb_run(&job->recorder, &job->device, invocation));
    error->message[0] = 0;
    if (!job->recorder.has_file)
        return STATUS_SYSTEM; /* the recorder has said why */
    TRY(pull_trace(job, error));
    if (settings->pull_root)
        pull_binaries(job);
    return present(job, invocation);
}

static enum status run(struct invocation *invocation)
{
    enum status status = adb_run_named_verb(invocation);
    if (status != STATUS_END)
        return status;
    struct job job = {.settings = invocation->settings, .recorder = {"record", .writes_file = true}};
    status = profile_device(&job, invocation);
    catalog_free(&job.catalog);
    output_abandon(&job.trace);
    device_free(&job.device);
    return status;
}

#define SETTING(field) offsetof(struct settings, field)

static const struct option_spec options[] = {
    {"output", 'o', OPTION_TEXT, SETTING(output), "FILE",
     .help = "The trace, on this computer. The default is trace.eprof."},
    {"html", 0, OPTION_TEXT, SETTING(page), "FILE", .help = "The page. The default is beside the trace."},
    {"pull-binaries", 0, OPTION_TEXT, SETTING(pull_root), "DIR",
     .help = "Copy the programs and libraries that were hit into DIR, for --symfs."},
    {"symfs", 0, OPTION_TEXT, SETTING(symfs), "DIR", .help = "A copy of the device's files, with symbols."},
    {"debug-dir", 0, OPTION_TEXT_LIST, SETTING(debug_dirs), "DIR",
     .help = "A folder of unstripped or debug files."},
    {0},
};

const struct verb adb_verb = {
    .name = "adb",
    .operands = "[stat|top|probe|list] [ITS-OPTIONS] [-- COMMAND...]",
    .summary = "Record on a device through adb, then show the report and write the HTML page here.",
    .details =
        "Every option of `eprof record` but --detach and --keep is passed on. Ctrl-C stops the recording.\n"
        "With stat, top, probe or list, that verb runs on the device instead.\n\n"
        "Examples:\n"
        "  eprof adb -F 999 -- /data/local/tmp/app\n"
        "  eprof adb --app com.example.game --duration 10\n"
        "  eprof adb stat -r 5 -- /data/local/tmp/app\n",
    .groups = (const struct option_group[]){{"The device", device_options, SETTING(device)},
                                            {"On this computer", options, 0},
                                            {0}},
    .forwards_options_of = "record",
    .settings_size = sizeof(struct settings),
    .takes_command = true,
    .run = run,
};
