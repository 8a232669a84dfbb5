/* `eprof record`: a session whose events go to a trace. */
#include "base/clock.h"
#include "base/file.h"
#include "base/output.h"
#include "base/parse.h"
#include "decode/machine/naming.h"
#include "decode/trace/chunk.h"
#include "decode/trace/repack.h"
#include "decode/trace/writer.h"
#include "record/android_app.h"
#include "record/android_settings.h"
#include "record/cmd_record_summary.h"
#include "record/flight/flight.h"
#include "record/verbs.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <sys/eventfd.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

struct output_settings {
    const char *path;
    bool detach;
    bool quiet;
    const char *page;
    struct app_settings app;
};

struct settings {
    struct record_settings record;
    struct output_settings output;
};

struct recorder {
    const struct output_settings *output;
    struct record_settings settings;
    struct session session;
    struct output trace;
    struct trace_writer *writer;
    uint64_t trace_size;      /* once it is finished */
    struct flight flight;     /* under --keep, it stands in for those two */
    bool shares_terminal;     /* the program may write to the terminal that our messages go to */
    struct buffer held_notes; /* for that reason; each is ended by a NUL */
    bool shows_status;
    bool has_trace; /* a whole one is in place */
    int parent_fd;  /* under --detach: closing it lets the foreground process go */
};

static void say_over_status(void *context, const char *text)
{
    struct recorder *recorder = context;
    record_status_clear();
    if (recorder->output->quiet)
        return;
    if (recorder->shares_terminal && recorder->session.command.pid && recorder->held_notes.size < MIB)
        buffer_put(&recorder->held_notes, text, strlen(text) + 1);
    else
        say("%s", text);
}

static void say_held_notes(struct recorder *recorder)
{
    for (struct cursor notes = cursor_over(buffer_bytes(&recorder->held_notes)); cursor_left(&notes);)
        say("%s", cursor_string(&notes));
    buffer_free(&recorder->held_notes);
    recorder->shares_terminal = false;
}

static bool program_shares_terminal(const struct session *session)
{
    struct stat terminal;
    if (!isatty(STDERR_FILENO) || fstat(STDERR_FILENO, &terminal) != 0)
        return false;
    VEC_EACH (target, &session->plan.targets)
        for (int fd = STDOUT_FILENO; fd <= STDERR_FILENO; fd++) {
            char path[48];
            struct stat stream;
            snprintf(path, sizeof path, "/proc/%u/fd/%d", target->pid, fd);
            if (stat(path, &stream) == 0 && stream.st_dev == terminal.st_dev &&
                stream.st_ino == terminal.st_ino)
                return true;
        }
    return session->command.pid != 0;
}

static enum status flush(void *context, struct error *error)
{
    const struct recorder *recorder = context;
    const uint64_t size_before = trace_writer_size(recorder->writer);
    TRY(trace_writer_flush(recorder->writer, error));
    /* Boards lose power, and hang. */
    if (recorder->trace.is_regular && trace_writer_size(recorder->writer) != size_before)
        fdatasync(fileno(recorder->trace.file));
    return STATUS_OK;
}

static enum status tick(void *context, struct error *error)
{
    (void)error;
    const struct recorder *recorder = context;
    if (recorder->output->app.is_in_app && poll(&(struct pollfd){.fd = STDIN_FILENO}, 1, 0) > 0)
        return STATUS_END;
    if (recorder->shows_status)
        record_status_show(&recorder->session, trace_writer_size(recorder->writer));
    return STATUS_OK;
}

static void note_command_line(struct catalog *catalog, char *const *arguments)
{
    struct buffer line = {0};
    buffer_printf(&line, "eprof record");
    for (; *arguments; arguments++)
        buffer_printf(&line, " %s", *arguments);
    catalog_set_fact(catalog, FACT_COMMAND, buffer_string(&line));
    buffer_free(&line);
}

/* Otherwise the trace could become descriptor 2, and take in our messages. */
static void fill_closed_streams(void)
{
    int fd;
    do
        fd = open("/dev/null", O_RDWR | O_CLOEXEC);
    while (fd >= 0 && fd <= STDERR_FILENO);
    if (fd >= 0)
        close(fd);
}

static void go_silent(struct recorder *recorder)
{
    if (recorder->flight.session)
        say("recording in the background; `kill -USR2 %d` saves the last %s, and `kill %d` ends it", getpid(),
            recorder->settings.flight.keep, getpid());
    else
        say("recording in the background; `kill %d` finishes %s", getpid(), recorder->trace.path);
    dprintf(STDOUT_FILENO, "%d\n", getpid());
    for (int fd = STDIN_FILENO; fd <= STDERR_FILENO; fd++)
        close(fd);
    fill_closed_streams();
    recorder->session.connection = connection_find(false);
    eventfd_write(recorder->parent_fd, 1);
    close(recorder->parent_fd);
}

static enum command_streams streams_for(const struct output_settings *output)
{
    if (output->detach)
        return COMMAND_NO_STREAMS;
    return output->path && strcmp(output->path, "-") == 0 ? COMMAND_OUTPUT_TO_STDERR : COMMAND_SHARES_STREAMS;
}

static enum status check_page(const struct recorder *recorder, struct error *error)
{
    if (!recorder->output->page)
        return STATUS_OK;
    if (!recorder->trace.is_regular)
        return FAIL(error, STATUS_USAGE, "--html reads the trace back; name a regular file with -o");
    return output_check_page(recorder->output->page, recorder->trace.path, error);
}

static enum status start_flight(struct recorder *recorder, struct error *error)
{
    struct live_consumer consumer;
    TRY(flight_open(&recorder->flight, &recorder->session, recorder->output->path, &consumer, error));
    TRY(session_attach(&recorder->session, &consumer, error));
    return session_start(&recorder->session, error);
}

static enum status start_trace(struct recorder *recorder, struct error *error)
{
    struct session *session = &recorder->session;
    TRY(output_open(&recorder->trace, recorder->output->path, OUTPUT_RECORDING, error));
    TRY(check_page(recorder, error));
    if (!recorder->trace.is_regular)
        signals_guard_output(fileno(recorder->trace.file));
    TRY(trace_writer_create(&recorder->writer, fileno(recorder->trace.file), recorder->trace.path,
                            &session->catalog, error));
    const struct live_consumer consumer = {trace_writer_sink(recorder->writer), flush, tick,
                                           .input_fd = recorder->output->app.is_in_app ? STDIN_FILENO : -1,
                                           .context = recorder};
    TRY(session_attach(session, &consumer, error));
    /* A tracer that waited for a stalled reader would keep the program stopped. */
    if (!recorder->trace.is_regular && session->plan.mode == UNWIND_FULL)
        trace_writer_keep_backlog(recorder->writer);
    /* The earlier trace stays if the command cannot run, and the command must not run beside another
     * recorder. */
    TRY(output_claim(&recorder->trace, error));
    TRY(session_start(session, error));
    return output_commit(&recorder->trace, error);
}

static enum status start(struct recorder *recorder, struct invocation *invocation,
                         const struct notifier *user)
{
    struct session *session = &recorder->session;
    struct error *error = &invocation->error;
    TRY(session_prepare(session, &recorder->settings, invocation->operands, streams_for(recorder->output),
                        user, error));
    note_command_line(&session->catalog, invocation->arguments);
    TRY(session->plan.flight.keep ? start_flight(recorder, error) : start_trace(recorder, error));
    if (recorder->output->detach)
        go_silent(recorder);
    else if (session->plan.flight.keep)
        notify(user, "holding the last %s; `kill -USR2 %d` saves it", recorder->settings.flight.keep,
               getpid());
    else if (!session->command.pid && !recorder->settings.target.duration.given)
        notify(user, "recording; press Ctrl-C to finish");
    recorder->shares_terminal = program_shares_terminal(session);
    recorder->shows_status = !recorder->output->quiet && !recorder->shares_terminal && isatty(STDERR_FILENO);
    return STATUS_OK;
}

static enum status record(struct recorder *recorder, struct invocation *invocation,
                          const struct notifier *user)
{
    TRY(start(recorder, invocation, user));
    TRY(session_run(&recorder->session, &invocation->error));
    /* The command may take a while to end, and eprof be killed meanwhile. */
    if (recorder->writer && recorder->session.command.pid && !recorder->session.command.has_ended)
        return flush(recorder, &invocation->error);
    return STATUS_OK;
}

/* Any failure leaves the trace as it is. So does a name that has come to mean another file. */
static void repack_trace(struct recorder *recorder)
{
    const int fd = fileno(recorder->trace.file);
    const char *path = recorder->trace.path;
    struct stat written;
    struct stat named;
    struct bytes trace;
    if (fstat(fd, &written) != 0 || lstat(path, &named) != 0 || written.st_ino != named.st_ino ||
        written.st_dev != named.st_dev || named.st_nlink != 1 ||
        file_map_fd(fd, path, &trace, NULL) != STATUS_OK)
        return;
    struct buffer smaller = {0};
    if (trace_repack(trace, &recorder->session.catalog, &smaller)) {
        struct output output;
        const bool is_written = output_open(&output, path, OUTPUT_TRACE, NULL) == STATUS_OK &&
                                output.is_regular &&
                                file_write_all(fileno(output.file), buffer_bytes(&smaller)) &&
                                fdatasync(fileno(output.file)) == 0;
        if (output_close(&output, is_written ? STATUS_OK : STATUS_SYSTEM, NULL) == STATUS_OK)
            recorder->trace_size = smaller.size;
    }
    buffer_free(&smaller);
    file_unmap(trace);
}

static enum status finish_trace(struct recorder *recorder, enum status status, struct error *error)
{
    struct session *session = &recorder->session;
    session_end_command(session, status != STATUS_OK);
    if (!recorder->writer)
        return status == STATUS_OK ? flight_finish(&recorder->flight, error) : status;
    if (status == STATUS_OK) {
        /* Reading the last symbols is part of the cost. */
        catalog_name_frames(&session->catalog);
        catalog_set_number(&session->catalog, FACT_RECORDER_CPU_TIME, clock_read(CLOCK_PROCESS_CPUTIME_ID));
        status = trace_writer_finish(recorder->writer, error);
        recorder->trace_size = trace_writer_size(recorder->writer);
    }
    if (status == STATUS_OK && recorder->trace.is_regular)
        repack_trace(recorder);
    if (status == STATUS_OK || !session->start_time || !recorder->trace.is_regular)
        return status;
    catalog_set_fact(&session->catalog, FACT_ENDING, ENDING_FAILURE);
    catalog_set_fact(&session->catalog, FACT_FAILURE, error->message);
    /* Nobody hears a detached recorder, so its word is worth a second of samples. */
    trace_writer_leave_facts(recorder->writer, recorder->output->detach);
    return status;
}

static void say_written(struct recorder *recorder, uint64_t size)
{
    char text[16];
    say("wrote %s to %s", format_size(size, text), recorder->trace.path);
}

static enum status record_and_sum_up(struct recorder *recorder, struct invocation *invocation)
{
    const struct notifier user = {say_over_status, recorder};
    struct session *session = &recorder->session;
    const enum status status =
        finish_trace(recorder, record(recorder, invocation, &user), &invocation->error);
    record_status_clear();
    if (status != STATUS_OK) {
        /* Said now, since the command may run on for long. */
        say("%s", invocation->error.message);
        invocation->error.message[0] = 0;
    }
    const int command_status = session_await_command(session);
    say_held_notes(recorder);
    if (status == STATUS_OK || session->command.never_ran)
        invocation->exit_status = command_status;
    if (status == STATUS_OK && !recorder->output->quiet && recorder->writer) {
        record_summary_print(session, catalog_number(&session->catalog, FACT_RECORDER_CPU_TIME));
        if (!recorder->output->app.is_in_app)
            say_written(recorder, recorder->trace_size);
    }
    recorder->has_trace = status == STATUS_OK;
    trace_writer_destroy(recorder->writer);
    flight_free(&recorder->flight);
    output_abandon(&recorder->trace);
    session_free(session);
    return status;
}

static enum status record_app_processes(struct recorder *recorder, struct invocation *invocation)
{
    struct buffer pids = {0};
    enum status status =
        app_wait_for_processes(&recorder->output->app, recorder->settings.target.duration.value,
                               &say_notifier, &pids, &invocation->error);
    const char *list = buffer_string(&pids);
    recorder->settings.target.processes = (struct text_list){&list, 1, 1};
    if (status == STATUS_OK)
        status = record_and_sum_up(recorder, invocation);
    recorder->settings.target.processes = (struct text_list){0};
    buffer_free(&pids);
    return status;
}

/* Gives the trace's size. The earlier trace makes way only once the new one holds something. */
static enum status relay_trace(struct recorder *recorder, struct app_copy *copy, uint64_t *size,
                               struct error *error)
{
    struct output *trace = &recorder->trace;
    struct buffer part = {0};
    enum status status;
    while ((status = app_copy_read(copy, &part, error)) == STATUS_OK) {
        *size += part.size;
        if (!file_write_all(fileno(trace->file), buffer_bytes(&part)))
            status = FAIL(error, STATUS_SYSTEM, "cannot write %s: %s; choose another place with -o",
                          trace->path, strerror(errno));
        else if (*size > TRACE_HEADER_SIZE)
            status = output_commit(trace, error);
        if (status != STATUS_OK)
            break;
        fdatasync(fileno(trace->file));
        part.size = 0;
    }
    buffer_free(&part);
    return status == STATUS_END ? STATUS_OK : status;
}

static enum status run_app_copy(struct recorder *recorder, struct app_copy *copy, uint64_t *size,
                                struct invocation *invocation)
{
    const struct output_settings *output = recorder->output;
    struct error *error = &invocation->error;
    TRY(output_open(&recorder->trace, output->path, OUTPUT_RECORDING, error));
    TRY(check_page(recorder, error));
    TRY(signals_install((struct own_signals){0}, error));
    TRY(app_copy_start(copy, &output->app, invocation, output->detach, error));
    if (output->detach)
        go_silent(recorder);
    return relay_trace(recorder, copy, size, error);
}

static enum status record_as_app(struct recorder *recorder, struct invocation *invocation)
{
    struct app_copy copy = {0};
    uint64_t size = 0;
    enum status status = run_app_copy(recorder, &copy, &size, invocation);
    const int copy_status = app_copy_finish(&copy);
    invocation->exit_status = status == STATUS_OK ? copy_status : 0;
    if (status == STATUS_OK && !copy_status && size <= TRACE_HEADER_SIZE)
        status = FAIL(&invocation->error, STATUS_SYSTEM,
                      "no trace came from the app's side; `adb logcat` may show what SELinux denied");
    recorder->has_trace = status == STATUS_OK && !copy_status;
    if (recorder->has_trace && !recorder->output->quiet && recorder->trace.is_regular)
        say_written(recorder, size);
    output_abandon(&recorder->trace);
    return status;
}

static enum status write_page(const struct recorder *recorder, struct invocation *invocation)
{
    const char *page = recorder->output->page;
    const int exit_status = invocation->exit_status;
    /* The summary has told all that the export would. */
    say_nothing(true);
    const enum status status = command_run(
        command_find_verb(invocation->verbs, "export"),
        (const char *const[]){"export", "--format", "html", "-o", page, "--", recorder->trace.path, NULL},
        invocation);
    say_nothing(false);
    invocation->exit_status = exit_status;
    if (status == STATUS_OK && !recorder->output->quiet)
        say("wrote the page to %s; open it in any browser", page);
    return status;
}

static enum status record_chosen(struct recorder *recorder, struct invocation *invocation)
{
    const struct output_settings *output = recorder->output;
    const struct target_settings *target = &recorder->settings.target;
    if (output->app.user.given && !output->app.package)
        return FAIL(&invocation->error, STATUS_USAGE, "--user says whose app to record; add --app PACKAGE");
    if (output->app.package &&
        (invocation->operand_count || target->processes.count || target->threads.count || target->all_cpus))
        return FAIL(&invocation->error, STATUS_USAGE,
                    "--app says what to record, so give no command, -p, -t or -a; --duration sets how long");
    if (recorder->settings.flight.keep && output->page)
        return FAIL(&invocation->error, STATUS_USAGE,
                    "--keep may save many files; make a page of one with `eprof export --format html`");
    if (recorder->settings.flight.keep && output->app.package && app_needs_copy(&output->app))
        return FAIL(&invocation->error, STATUS_USAGE,
                    "--keep cannot save files from inside an app; run `adb root` first");
    struct android_settings android = {0};
    if (!output->app.is_in_app)
        android_settings_relax(&android, true, output->quiet ? NULL : &say_notifier);
    const enum status status = !output->app.package           ? record_and_sum_up(recorder, invocation)
                               : app_needs_copy(&output->app) ? record_as_app(recorder, invocation)
                                                              : record_app_processes(recorder, invocation);
    android_settings_restore(&android, &say_notifier);
    return recorder->has_trace && output->page ? write_page(recorder, invocation) : status;
}

/* The foreground process stays until the recording has started, so that a failure is still seen. */
static enum status record_detached(struct recorder *recorder, struct invocation *invocation)
{
    int ends[2];
    const pid_t pid = pipe2(ends, O_CLOEXEC) == 0 ? fork() : -1;
    if (pid < 0)
        return FAIL(&invocation->error, STATUS_SYSTEM, "cannot detach: %s; raise `ulimit -u`",
                    strerror(errno));
    close(ends[pid == 0 ? 0 : 1]);
    if (pid == 0) {
        setsid();
        recorder->parent_fd = ends[1];
        return record_chosen(recorder, invocation);
    }
    eventfd_t started;
    int wait_status = 0;
    if (eventfd_read(ends[0], &started) != 0 && waitpid(pid, &wait_status, 0) == pid)
        invocation->exit_status = WIFEXITED(wait_status) ? WEXITSTATUS(wait_status) : EXIT_FAILURE;
    return STATUS_OK;
}

static enum status run(struct invocation *invocation)
{
    const struct settings *settings = invocation->settings;
    struct output_settings output = settings->output;
    struct recorder recorder = {.output = &output, .settings = settings->record};
    fill_closed_streams();
    if (output.app.is_in_app) {
        output.path = "-";
        output.detach = false;
        output.page = NULL;
        app_remove_own_file();
    }
    if (!output.detach)
        return record_chosen(&recorder, invocation);
    if (output.path && strcmp(output.path, "-") == 0)
        return FAIL(&invocation->error, STATUS_USAGE,
                    "--detach gives up standard output; name a file with -o");
    return record_detached(&recorder, invocation);
}

static const struct option_spec output_options[] = {
    {"output", 'o', OPTION_TEXT, offsetof(struct output_settings, path), "FILE",
     .help = "The trace, or - for standard output. The default is trace.eprof, here or else in $TMPDIR. An "
             "earlier one is kept as FILE.old."},
    {"html", 0, OPTION_TEXT, offsetof(struct output_settings, page), "FILE",
     .help = "Also write the page, with its flame graph, which needs only a browser."},
    {"detach", 0, OPTION_FLAG, offsetof(struct output_settings, detach),
     .help = "Record in the background, even after the cable is pulled. Prints the recorder's pid."},
    {"quiet", 'q', OPTION_FLAG, offsetof(struct output_settings, quiet), .help = "Print only failures."},
    {0},
};

const struct verb record_verb = {
    .name = "record",
    .operands = "[-- COMMAND...]",
    .summary = "Sample a command, running processes or the whole system into a trace.",
    .details = "Examples:\n"
               "  eprof -F 999 -- ./app --its-flag\n"
               "  eprof -p surfaceflinger --duration 10\n"
               "  eprof --span handle_request -- ./server\n"
               "  eprof --heap -- ./app\n"
               "  eprof --keep 30s --save-on crash,'wait>200ms' --detach -p server\n"
               "  eprof --trigger report_error -- ./app\n",
    .groups =
        (const struct option_group[]){
            {"What to record", target_options, offsetof(struct settings, record.target)},
            {"On Android", app_options, offsetof(struct settings, output.app)},
            {"How to sample", sampling_options, offsetof(struct settings, record.sampling)},
            {"Why it was slow", span_options, offsetof(struct settings, record.span)},
            {"Where the memory went", heap_options, offsetof(struct settings, record.heap)},
            {"Flight recorder", flight_options, offsetof(struct settings, record.flight)},
            {"What else to keep", detail_options, offsetof(struct settings, record.detail)},
            {"Instruction trace", etm_record_options, offsetof(struct settings, record.etm)},
            {"Output", output_options, offsetof(struct settings, output)},
            {0},
        },
    .settings_size = sizeof(struct settings),
    .takes_command = true,
    .run = run,
};
