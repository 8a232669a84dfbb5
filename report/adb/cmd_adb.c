#include "base/clock.h"
#include "base/output.h"
#include "base/parse.h"
#include "base/subprocess.h"
#include "decode/input/input.h"
#include "report/adb/device.h"
#include "report/verbs.h"

#include <errno.h>
#include <limits.h>
#include <signal.h>
#include <sys/wait.h>
#include <unistd.h>

struct settings {
    const char *serial;
    const char *output;
    const char *page;
    const char *binary;
    const char *pull_root;
    const char *symfs;
    struct text_list debug_dirs;
};

struct job {
    const struct settings *settings;
    struct device device;
    struct output trace;
    char remote[PATH_MAX]; /* the trace; its recorder's pid is in REMOTE.pid */
    struct buffer script;
    struct buffer output;
};

static const char *recording_script(struct job *job, const struct invocation *invocation)
{
    buffer_printf(&job->script, "echo $$ >%s.pid; exec %s record -o %s", job->remote,
                  buffer_string(&job->device.eprof), job->remote);
    VEC_EACH (word, &invocation->forwarded)
        shell_append_word(&job->script, *word);
    shell_append_word(&job->script, "--");
    for (char *const *word = invocation->operands; *word; word++)
        shell_append_word(&job->script, *word);
    return buffer_string(&job->script);
}

/* The script has one %s, for the trace's path on the device. */
#define RUN_ON_TRACE(job, format)                                                  \
    ((job)->script.size = 0, buffer_printf(&(job)->script, format, (job)->remote), \
     device_run(&(job)->device, buffer_string(&(job)->script), &(job)->output))

/* Ctrl-C becomes a signal to the recorder itself, so that its summary still reaches us. A second one drops
 * the connection, which also finishes the trace. */
static enum status record(struct job *job, struct invocation *invocation)
{
    const pid_t client =
        device_start(&job->device, recording_script(job, invocation), STREAM_INHERITED, STREAM_INHERITED);
    if (client < 0)
        return FAIL(&invocation->error, STATUS_SYSTEM, "cannot run adb: %s", strerror(errno));
    sigset_t heeded;
    sigset_t before;
    sigemptyset(&heeded);
    sigaddset(&heeded, SIGINT);
    sigaddset(&heeded, SIGTERM);
    sigaddset(&heeded, SIGHUP);
    sigaddset(&heeded, SIGCHLD);
    sigprocmask(SIG_BLOCK, &heeded, &before);
    bool wants_stop = false;
    bool has_asked = false;
    for (siginfo_t ended = {0};
         waitid(P_PID, client, &ended, WEXITED | WNOHANG | WNOWAIT) == 0 && !ended.si_pid;) {
        const int signal_number = sigtimedwait(&heeded, NULL, &(struct timespec){.tv_nsec = 200 * NS_PER_MS});
        if (signal_number > 0 && signal_number != SIGCHLD && wants_stop)
            kill(client, SIGTERM);
        wants_stop |= signal_number > 0 && signal_number != SIGCHLD;
        if (wants_stop && !has_asked)
            has_asked = RUN_ON_TRACE(job, "kill -INT $(cat %s.pid)");
    }
    invocation->exit_status = subprocess_wait(client);
    sigprocmask(SIG_SETMASK, &before, NULL);
    return STATUS_OK;
}

static enum status pull_trace(struct job *job, struct invocation *invocation)
{
    job->output.size = 0;
    if (!RUN_ON_TRACE(job, "t=%s; rm -f $t.pid; [ -f $t ] || echo absent"))
        return FAIL(&invocation->error, STATUS_SYSTEM, "lost the device; once it is back, run `adb pull %s`",
                    job->remote);
    if (job->output.size)
        return STATUS_SYSTEM; /* the recorder has said why */
    job->script.size = 0;
    buffer_printf(&job->script, "cat %s", job->remote);
    const pid_t copier =
        device_start(&job->device, buffer_string(&job->script), STREAM_NULL, fileno(job->trace.file));
    if (copier < 0 || subprocess_wait(copier) != 0)
        return FAIL(&invocation->error, STATUS_SYSTEM,
                    "cannot copy the trace; it is still on the device, so run `adb pull %s`", job->remote);
    TRY(output_commit(&job->trace, &invocation->error));
    RUN_ON_TRACE(job, "rm -f %s");
    return STATUS_OK;
}

static enum status ignore_event(void *context, const struct event *event, struct error *error)
{
    (void)context, (void)event, (void)error;
    return STATUS_OK;
}

/* A trace describes only the images that its samples hit. */
static enum status pull_binaries(struct job *job, struct error *error)
{
    struct catalog catalog;
    struct source source = {job->trace.path, .catalog = &catalog};
    enum status status = catalog_init(&catalog, &(struct image_search){0}, error);
    if (status == STATUS_OK)
        status = source_read(&source, NULL, 0, &(struct event_sink){.accept = ignore_event}, error);
    for (uint32_t id = 1; status == STATUS_OK && id <= image_set_count(catalog.images); id++) {
        const struct image_identity *identity = &image_set_get(catalog.images, id)->identity;
        const char *member = strstr(identity->path, "!/");
        char path[PATH_MAX];
        snprintf(path, sizeof path, "%.*s", member ? (int)(member - identity->path) : PATH_MAX - 1,
                 identity->path);
        if (identity->kind == IMAGE_FILE && !device_pull_into(&job->device, path, job->settings->pull_root))
            say("cannot pull %s", path);
    }
    catalog_free(&catalog);
    return status;
}

/* `words` starts with a reading verb, and gets the files to look in and the trace. */
static enum status run_reader(struct job *job, const struct verb *verb, const char *const *first_words,
                              struct error *error)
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
    const enum status status = has_memory ? command_run(verb, words.items, error) : FAIL_NO_MEMORY(error);
    VEC_FREE(&words);
    return status;
}

static enum status present(struct job *job, struct error *error)
{
    const char *trace = job->trace.path;
    const size_t stem = strlen(trace) - (text_ends_with(trace, ".eprof") ? strlen(".eprof") : 0);
    char beside[PATH_MAX];
    snprintf(beside, sizeof beside, "%.*s.html", (int)stem, trace);
    const char *page = job->settings->page ? job->settings->page : beside;
    if (job->settings->pull_root)
        TRY(pull_binaries(job, error));
    /* The page comes first, since a pager or `head` may end the report early. */
    TRY(run_reader(job, &export_verb, (const char *const[]){"export", "--format", "html", "-o", page, NULL},
                   error));
    TRY(run_reader(job, &report_verb, (const char *const[]){"report", NULL}, error));
    fflush(stdout);
    say("the trace is %s; for the flame graph, open %s", trace, page);
    return STATUS_OK;
}

static enum status profile_device(struct job *job, struct invocation *invocation)
{
    const struct settings *settings = job->settings;
    struct error *error = &invocation->error;
    VEC_EACH (word, &invocation->forwarded)
        if (strcmp(*word, "--detach") == 0)
            return FAIL(error, STATUS_USAGE,
                        "`eprof adb` waits for the trace; to detach, run `adb shell eprof --detach ...`");
    TRY(device_connect(&job->device, settings->serial, settings->binary, &say_notifier, error));
    TRY(output_open(&job->trace, settings->output, OUTPUT_RECORDING, error));
    if (!job->trace.is_regular)
        return FAIL(error, STATUS_USAGE, "`eprof adb` reads the trace back; name a regular file with -o");
    snprintf(job->remote, sizeof job->remote, "%s/trace-%llx.eprof", buffer_string(&job->device.folder),
             (unsigned long long)clock_read(CLOCK_REALTIME));
    TRY(record(job, invocation));
    error->message[0] = 0;
    TRY(pull_trace(job, invocation));
    return present(job, error);
}

static enum status run(struct invocation *invocation)
{
    struct job job = {.settings = invocation->settings};
    const enum status status = profile_device(&job, invocation);
    output_abandon(&job.trace);
    device_free(&job.device);
    buffer_free(&job.script);
    buffer_free(&job.output);
    return status;
}

#define SETTING(field) offsetof(struct settings, field)

static const struct option_spec options[] = {
    {"serial", 's', OPTION_TEXT, SETTING(serial), "SERIAL",
     .help = "The device, when there are several. The default is $ANDROID_SERIAL."},
    {"output", 'o', OPTION_TEXT, SETTING(output), "FILE",
     .help = "The trace, on this computer. The default is trace.eprof."},
    {"html", 0, OPTION_TEXT, SETTING(page), "FILE", .help = "The page. The default is beside the trace."},
    {"pull-binaries", 0, OPTION_TEXT, SETTING(pull_root), "DIR",
     .help = "Copy the programs and libraries that were hit into DIR, for --symfs."},
    {"symfs", 0, OPTION_TEXT, SETTING(symfs), "DIR", .help = "A copy of the device's files, with symbols."},
    {"debug-dir", 0, OPTION_TEXT_LIST, SETTING(debug_dirs), "DIR",
     .help = "A folder of unstripped or debug files."},
    {"binary", 0, OPTION_TEXT, SETTING(binary), "FILE",
     .help = "The eprof to push, instead of the one that came with this."},
    {0},
};

const struct verb adb_verb = {
    .name = "adb",
    .operands = "[RECORD-OPTIONS] [-- COMMAND...]",
    .summary = "Record on a device through adb, then show the report and write the HTML page here.",
    .details = "Every option of `eprof record` but --detach is passed on. Ctrl-C stops the recording.\n\n"
               "Examples:\n"
               "  eprof adb -F 999 -- /data/local/tmp/app\n"
               "  eprof adb --app com.example.game --duration 10\n",
    .groups = (const struct option_group[]){{"Options", options, 0}, {0}},
    .forwards_options_of = "record",
    .settings_size = sizeof(struct settings),
    .takes_command = true,
    .run = run,
};
