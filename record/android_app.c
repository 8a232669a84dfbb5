#include "record/android_app.h"

#include "base/command.h"
#include "base/parse.h"
#include "base/subprocess.h"
#include "record/targets.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <poll.h>
#include <sys/wait.h>
#include <unistd.h>

enum {
    APP_POLL_MS = 10
};

enum status app_wait_for_processes(const char *package, int stop_fd, const struct notifier *notifier,
                                   struct buffer *pids, struct error *error)
{
    struct target_list processes = {0};
    enum status status = STATUS_NOT_FOUND;
    for (bool is_first = true; status == STATUS_NOT_FOUND; is_first = false) {
        status = targets_add_app(&processes, package, error);
        if (status == STATUS_NOT_FOUND && is_first)
            notify(notifier, "waiting for %s to start", package);
        if (status == STATUS_NOT_FOUND && poll(&(struct pollfd){.fd = stop_fd}, 1, APP_POLL_MS) > 0)
            status = FAIL(error, STATUS_END, "%s never started, so nothing was recorded", package);
    }
    VEC_EACH (process, &processes)
        buffer_printf(pids, "%s%u", pids->size ? "," : "", process->pid);
    VEC_FREE(&processes);
    return pids->failed ? FAIL_NO_MEMORY(error) : status;
}

/* The words that run `command` as the app, ended by NULL; none when memory runs out. */
static struct text_list as_app(const struct app_recorder *recorder, const char *const *command)
{
    struct text_list words = {0};
    bool has_memory = VEC_PUSH(&words, "run-as") && VEC_PUSH(&words, recorder->package);
    if (recorder->user[0])
        has_memory &= VEC_PUSH(&words, "--user") && VEC_PUSH(&words, recorder->user);
    do
        has_memory &= VEC_PUSH(&words, *command);
    while (*command++);
    if (!has_memory)
        VEC_FREE(&words);
    return words;
}

static int run_as_app(const struct app_recorder *recorder, const char *const *command, struct buffer *output)
{
    struct text_list words = as_app(recorder, command);
    const int status = words.items ? subprocess_capture(words.items, output) : -1;
    const int cause = errno;
    VEC_FREE(&words);
    errno = cause;
    return status;
}

static void find_user(struct app_recorder *recorder)
{
    struct buffer output = {0};
    uint64_t user;
    if (subprocess_capture((const char *const[]){"am", "get-current-user", NULL}, &output) == 0 &&
        parse_number(buffer_bytes(&output), &user) && user)
        snprintf(recorder->user, sizeof recorder->user, "%u", (unsigned)user);
    buffer_free(&output);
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
static enum status copy_self(struct app_recorder *recorder, struct error *error)
{
    char self[PATH_MAX] = "";
    char copy[sizeof recorder->copy];
    struct buffer output = {0};
    snprintf(copy, sizeof copy, "./eprof-%d", getpid());
    int status = readlink("/proc/self/exe", self, sizeof self - 1) < 0 ? -1 : 0;
    if (status == 0)
        status = run_as_app(recorder, (const char *const[]){"cp", self, copy, NULL}, &output);
    enum status result = STATUS_OK;
    if (status < 0)
        result = FAIL(error, STATUS_UNSUPPORTED,
                      "cannot run run-as: %s; --app is for Android, so use -p here", strerror(errno));
    else if (status > 0)
        result = explain_refusal(recorder->package, &output, error);
    else
        memcpy(recorder->copy, copy, sizeof copy);
    buffer_free(&output);
    return result;
}

static pid_t start_copy(const struct app_recorder *recorder, char *const *arguments,
                        const struct subprocess_options *options)
{
    struct text_list command = {0};
    bool has_memory =
        VEC_PUSH(&command, recorder->copy) && VEC_PUSH(&command, "record") && VEC_PUSH(&command, "--in-app");
    do
        has_memory &= VEC_PUSH(&command, *arguments);
    while (*arguments++);
    struct text_list words = has_memory ? as_app(recorder, command.items) : (struct text_list){0};
    const pid_t pid = words.items ? subprocess_start(words.items, options) : -1;
    VEC_FREE(&command);
    VEC_FREE(&words);
    return pid;
}

enum status app_recorder_start(struct app_recorder *recorder, const char *package, char *const *arguments,
                               int trace_fd, bool is_silent, struct error *error)
{
    *recorder = (struct app_recorder){.package = package};
    find_user(recorder);
    TRY(copy_self(recorder, error));
    int ends[2];
    if (pipe2(ends, O_CLOEXEC) != 0)
        return FAIL(error, STATUS_SYSTEM, "cannot make a pipe: %s; raise `ulimit -n`", strerror(errno));
    const struct subprocess_options options = {
        {ends[0], trace_fd, is_silent ? STREAM_NULL : STREAM_INHERITED}, true};
    const pid_t pid = start_copy(recorder, arguments, &options);
    close(ends[0]);
    if (pid < 0) {
        close(ends[1]);
        return FAIL(error, STATUS_SYSTEM, "cannot start eprof as %s; try again, or as root", package);
    }
    recorder->pid = pid;
    recorder->stop_fd = ends[1];
    return STATUS_OK;
}

bool app_recorder_has_ended(const struct app_recorder *recorder)
{
    siginfo_t ended = {0};
    return waitid(P_PID, recorder->pid, &ended, WEXITED | WNOHANG | WNOWAIT) != 0 || ended.si_pid;
}

int app_recorder_finish(struct app_recorder *recorder)
{
    int status = EXIT_FAILURE;
    if (recorder->pid) {
        close(recorder->stop_fd);
        status = subprocess_wait(recorder->pid);
    }
    struct buffer output = {0};
    if (recorder->copy[0])
        run_as_app(recorder, (const char *const[]){"rm", "-f", recorder->copy, NULL}, &output);
    buffer_free(&output);
    return status;
}
