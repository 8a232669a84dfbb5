#include "record/android_app.h"

#include "base/clock.h"
#include "base/parse.h"
#include "base/subprocess.h"
#include "record/proc.h"
#include "record/session/signals.h"
#include "record/targets.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <poll.h>
#include <stdio.h>
#include <unistd.h>

enum {
    APP_POLL_MS = 10,
    SHORTEST_WAIT_SECONDS = 10,
    LONGEST_WAIT_SECONDS = 120,
    UIDS_FOR_A_USER = 100000,
    READ_SIZE = 64 << 10
};

const struct option_spec app_options[] = {
    {"app", 0, OPTION_TEXT, offsetof(struct app_settings, package), "PACKAGE",
     .help = "An app's processes, once it has any. Without root, the app must be debuggable."},
    {"user", 0, OPTION_NUMBER, offsetof(struct app_settings, user), "N", .max = INT32_MAX / UIDS_FOR_A_USER,
     .help = "The Android user whose app it is, as for a work profile. `pm list users` shows them."},
    {"in-app", 0, OPTION_FLAG, offsetof(struct app_settings, is_in_app), .help = NULL},
    {0},
};

bool app_needs_copy(const struct app_settings *app)
{
    return app->package && !app->is_in_app && geteuid() != 0;
}

void app_remove_own_file(void)
{
    if (text_starts_with(program_invocation_name, "./eprof-"))
        unlink(program_invocation_name);
}

static uint64_t user_of(uint32_t pid)
{
    return proc_status_number(pid, "Uid:") / UIDS_FOR_A_USER;
}

/* Gives the pid of one that is another user's, or 0. */
static uint32_t append_pids(const struct app_settings *app, struct buffer *pids)
{
    const uint64_t user = app->is_in_app ? geteuid() / UIDS_FOR_A_USER : app->user.value;
    struct target_list processes = {0};
    uint32_t other = 0;
    pids->failed |= targets_add_app(&processes, app->package, NULL) == STATUS_NO_MEMORY;
    VEC_EACH (process, &processes) {
        if ((app->is_in_app || app->user.given) && user_of(process->pid) != user)
            other = process->pid;
        else
            buffer_printf(pids, "%s%u", pids->size ? "," : "", process->pid);
    }
    VEC_FREE(&processes);
    return other;
}

static enum status give_up_waiting(const struct app_settings *app, uint32_t other, struct error *error)
{
    if (other)
        return FAIL(error, STATUS_NOT_FOUND,
                    "%s runs only for another Android user, as process %u; add --user %u", app->package,
                    other, (unsigned)user_of(other));
    return FAIL(error, STATUS_NOT_FOUND,
                "%s did not start; start it first, with `am start`, and check its name with `ps -A`",
                app->package);
}

enum status app_wait_for_processes(const struct app_settings *app, uint64_t duration,
                                   const struct notifier *notifier, struct buffer *pids, struct error *error)
{
    const uint64_t patience = duration ? MAX_OF(duration, SHORTEST_WAIT_SECONDS * NS_PER_SECOND)
                                       : LONGEST_WAIT_SECONDS * NS_PER_SECOND;
    const uint64_t deadline = clock_now() + patience;
    for (bool is_first = true;; is_first = false) {
        const uint32_t other = append_pids(app, pids);
        if (pids->size || pids->failed)
            return pids->failed ? FAIL_NO_MEMORY(error) : STATUS_OK;
        if (clock_now() >= deadline)
            return give_up_waiting(app, other, error);
        if (is_first)
            notify(notifier, "waiting for %s to start, for up to %u s", app->package,
                   (unsigned)(patience / NS_PER_SECOND));
        if (poll(&(struct pollfd){.fd = app->is_in_app ? STDIN_FILENO : STDOUT_FILENO}, 1, APP_POLL_MS) > 0)
            return FAIL(error, STATUS_END, "%s never started, so nothing was measured", app->package);
    }
}

/* The words that run `command` as the app, ended by NULL; none when memory runs out. */
static struct text_list as_app(const struct app_copy *copy, const char *const *command)
{
    struct text_list words = {0};
    bool has_memory = VEC_PUSH(&words, "run-as") && VEC_PUSH(&words, copy->package);
    if (copy->user[0])
        has_memory &= VEC_PUSH(&words, "--user") && VEC_PUSH(&words, copy->user);
    do
        has_memory &= VEC_PUSH(&words, *command);
    while (*command++);
    if (!has_memory)
        VEC_FREE(&words);
    return words;
}

static int run_as_app(const struct app_copy *copy, const char *const *command, struct buffer *output)
{
    struct text_list words = as_app(copy, command);
    const int status = words.items ? subprocess_capture(words.items, output) : -1;
    const int cause = errno;
    VEC_FREE(&words);
    errno = cause;
    return status;
}

/* The user that was named; or else the current one, unless the app runs only for another. */
static uint64_t choose_user(const struct app_settings *app)
{
    if (app->user.given)
        return app->user.value;
    struct buffer text = {0};
    struct app_settings current = {app->package, .user.given = true};
    if (subprocess_capture((const char *const[]){"am", "get-current-user", NULL}, &text) != 0 ||
        !parse_number(text_trim(buffer_bytes(&text)), &current.user.value))
        current.user.value = 0;
    text.size = 0;
    const uint32_t other = append_pids(&current, &text);
    const uint64_t user = other && !text.size ? user_of(other) : current.user.value;
    if (user != current.user.value)
        say("%s runs for Android user %u, as process %u", app->package, (unsigned)user, other);
    buffer_free(&text);
    return user;
}

static enum status explain_refusal(const char *package, struct buffer *output, struct error *error)
{
    const struct bytes reason = text_trim(buffer_bytes(output));
    if (strstr(buffer_string(output), "not debuggable"))
        return FAIL(
            error, STATUS_DENIED,
            "%s is not debuggable, so eprof can reach it only as root (`adb root`). If it is profileable, "
            "run "
            "`simpleperf record -g --app %s --duration 10 -o /data/local/tmp/perf.data`: every eprof verb "
            "reads that file",
            package, package);
    return FAIL(error, STATUS_NOT_FOUND, "cannot act as %s (%.*s); `pm list packages` shows the apps",
                package, (int)reason.size, reason.data);
}

/* An app may not run programs from /data/local/tmp, only from its own folder. */
static enum status copy_self(struct app_copy *copy, struct error *error)
{
    char self[PATH_MAX] = "";
    char file[sizeof copy->file];
    struct buffer output = {0};
    snprintf(file, sizeof file, "./eprof-%d", getpid());
    int status = readlink("/proc/self/exe", self, sizeof self - 1) < 0 ? -1 : 0;
    if (status == 0)
        status = run_as_app(copy, (const char *const[]){"cp", self, file, NULL}, &output);
    enum status result = STATUS_OK;
    if (status < 0)
        result = FAIL(error, STATUS_UNSUPPORTED,
                      "cannot run run-as: %s; --app is for Android, so use -p here", strerror(errno));
    else if (status > 0)
        result = explain_refusal(copy->package, &output, error);
    else
        memcpy(copy->file, file, sizeof file);
    buffer_free(&output);
    return result;
}

static pid_t start_copy(const struct app_copy *copy, const struct invocation *invocation,
                        const struct subprocess_options *options)
{
    struct text_list command = {0};
    bool has_memory = VEC_PUSH(&command, copy->file) && VEC_PUSH(&command, invocation->verb->name) &&
                      VEC_PUSH(&command, "--in-app");
    char *const *argument = invocation->arguments;
    do
        has_memory &= VEC_PUSH(&command, *argument);
    while (*argument++);
    struct text_list words = has_memory ? as_app(copy, command.items) : (struct text_list){0};
    const pid_t pid = words.items ? subprocess_start(words.items, options) : -1;
    VEC_FREE(&command);
    VEC_FREE(&words);
    return pid;
}

enum status app_copy_start(struct app_copy *copy, const struct app_settings *app,
                           const struct invocation *invocation, bool is_silent, struct error *error)
{
    *copy = (struct app_copy){.package = app->package};
    const uint64_t user = choose_user(app);
    if (user)
        snprintf(copy->user, sizeof copy->user, "%u", (unsigned)user);
    TRY(copy_self(copy, error));

    /* SELinux would take the descriptor of a file on shared storage away from the app, but not a pipe's. */
    int stop[2];
    int output[2];
    if (pipe2(stop, O_CLOEXEC) != 0 || pipe2(output, O_CLOEXEC) != 0)
        return FAIL(error, STATUS_SYSTEM, "cannot make a pipe: %s; raise `ulimit -n`", strerror(errno));
    const struct subprocess_options options = {
        {stop[0], output[1], is_silent ? STREAM_NULL : STREAM_INHERITED}, true};
    const pid_t pid = start_copy(copy, invocation, &options);
    close(stop[0]);
    close(output[1]);
    if (pid < 0) {
        close(stop[1]);
        close(output[0]);
        return FAIL(error, STATUS_SYSTEM, "cannot start eprof as %s; try again, or as root", app->package);
    }
    copy->pid = pid;
    copy->stop_fd = stop[1];
    copy->output_fd = output[0];
    return STATUS_OK;
}

static void tell_to_stop(struct app_copy *copy)
{
    if (copy->stop_fd >= 0)
        close(copy->stop_fd);
    copy->stop_fd = -1;
}

enum status app_copy_read(struct app_copy *copy, struct buffer *output, struct error *error)
{
    enum {
        SIGNALS,
        CONNECTION,
        OUTPUT
    };
    struct pollfd polled[] = {
        [SIGNALS] = {0}, [CONNECTION] = {0}, [OUTPUT] = {.fd = copy->output_fd, .events = POLLIN}};
    while (!polled[OUTPUT].revents) {
        polled[CONNECTION].fd = copy->stop_fd >= 0 ? STDOUT_FILENO : -1;
        signals_poll(polled, COUNT_OF(polled), UINT64_MAX);
        if (signals_take().end.signal_number || polled[CONNECTION].revents)
            tell_to_stop(copy);
    }
    if (!buffer_reserve(output, READ_SIZE))
        return FAIL_NO_MEMORY(error);
    const ssize_t size = read(copy->output_fd, output->data + output->size, READ_SIZE);
    output->size += MAX_OF(size, 0);
    return size > 0 ? STATUS_OK : STATUS_END;
}

int app_copy_finish(struct app_copy *copy)
{
    int status = EXIT_FAILURE;
    if (copy->pid) {
        tell_to_stop(copy);
        close(copy->output_fd);
        status = subprocess_wait(copy->pid);
    }
    struct buffer output = {0};
    if (copy->file[0])
        run_as_app(copy, (const char *const[]){"rm", "-f", copy->file, NULL}, &output);
    buffer_free(&output);
    return status;
}
