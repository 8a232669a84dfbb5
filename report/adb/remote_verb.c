#include "report/adb/remote_verb.h"

#include "base/clock.h"
#include "base/parse.h"
#include "report/text/terminal.h"

#include <errno.h>
#include <signal.h>
#include <sys/wait.h>
#include <termios.h>
#include <unistd.h>

enum {
    REPEAT_MS = 500 /* a signal that follows the first sooner than this is part of the same request */
};

/* In each script, $f is the verb's file. $f.pid holds the pid of adbd's shell, which leads a process group,
 * and with an old adbd $f.status holds the verb's status. As at a terminal, the whole group is signalled. */
static const char interrupt_script[] =
    "for i in 1 2 3 4 5 6 7 8 9; do [ -s \"$f.pid\" ] && break; sleep 1; done; "
    "read p <\"$f.pid\" && rm -f \"$f.pid\" && { kill -INT -$p || kill -INT $p; }";
static const char ending_script[] =
    "s=absent; [ -f \"$f\" ] && s=there; "
    "echo $s $(cat \"$f.status\" 2>/dev/null); rm -f \"$f.pid\" \"$f.status\"";

static void append_command(struct buffer *script, const struct remote_verb *verb, const struct device *device,
                           const struct invocation *invocation)
{
    char eprof[PATH_MAX];
    snprintf(eprof, sizeof eprof, "%.*s", (int)device->eprof.size, device->eprof.data);
    shell_append_word(script, eprof);
    buffer_printf(script, " %s%s", verb->name, verb->writes_file ? " -o \"$f\"" : "");
    VEC_EACH (word, &invocation->forwarded)
        shell_append_word(script, *word);
    shell_append_word(script, "--");
    for (char *const *word = invocation->operands; *word; word++)
        shell_append_word(script, *word);
}

/* An old adbd's terminal has no size, echoes, and adds carriage returns. Where the verb is not to see a
 * terminal at all, cat stands between them. */
static void append_for_old_adbd(struct buffer *script, const struct remote_verb *verb,
                                const struct device *device, const struct invocation *invocation)
{
    const struct terminal terminal = terminal_of(stdout);
    buffer_printf(script, "stty -onlcr -echo rows %zu cols %zu 2>/dev/null; trap : INT; { trap : INT;",
                  terminal.height, terminal.width);
    append_command(script, verb, device, invocation);
    buffer_printf(script, "; echo $? >\"$f.status\"; }%s",
                  terminal.width ? "" : " 2>&1 | { trap '' INT; cat; }");
}

static pid_t start(const struct remote_verb *verb, const struct device *device, bool has_terminal,
                   const struct invocation *invocation)
{
    struct buffer script = {0};
    buffer_printf(&script, "echo $$ >\"$f.pid\"; ");
    if (device->has_shell_protocol) {
        buffer_printf(&script, "exec");
        append_command(&script, verb, device, invocation);
    } else {
        append_for_old_adbd(&script, verb, device, invocation);
    }
    const struct subprocess_options shared = {{STREAM_INHERITED, STREAM_INHERITED, STREAM_INHERITED}, true};
    const char *text = buffer_string(&script);
    const bool asks_for_terminal = has_terminal && device->has_shell_protocol;
    const pid_t pid = script.failed ? -1 : device_start(device, verb->file, text, asks_for_terminal, &shared);
    buffer_free(&script);
    return pid;
}

static bool has_ended(pid_t pid)
{
    siginfo_t ended = {0};
    return waitid(P_PID, pid, &ended, WEXITED | WNOHANG | WNOWAIT) != 0 || ended.si_pid;
}

/* Waits until adb has ended, and gives 0; or gives the second signal, which ends the wait. */
static int follow(pid_t client, const struct remote_verb *verb, const struct device *device)
{
    static const int heeded_signals[] = {SIGINT, SIGTERM, SIGHUP, SIGCHLD, SIGWINCH};
    const struct subprocess_options silent = {{STREAM_NULL, STREAM_NULL, STREAM_NULL}, true};
    sigset_t heeded;
    sigset_t before;
    sigemptyset(&heeded);
    for (size_t i = 0; i < COUNT_OF(heeded_signals); i++)
        sigaddset(&heeded, heeded_signals[i]);
    sigprocmask(SIG_BLOCK, &heeded, &before);
    pid_t interrupter = 0;
    uint64_t interrupted_at = 0;
    int second_signal = 0;
    while (!second_signal && !has_ended(client)) {
        const int number = sigtimedwait(&heeded, NULL, &(struct timespec){.tv_nsec = 200 * NS_PER_MS});
        if (number == SIGWINCH)
            kill(client, SIGWINCH);
        if (number < 0 || number == SIGWINCH || number == SIGCHLD)
            continue;
        if (!interrupter) {
            interrupted_at = clock_now();
            interrupter = device_start(device, verb->file, interrupt_script, false, &silent);
        } else if (clock_now() - interrupted_at > REPEAT_MS * NS_PER_MS) {
            second_signal = number;
        }
    }
    /* After a second signal, the first may still get through, and remove the pid file. */
    if (interrupter > 0 && !second_signal) {
        kill(interrupter, SIGKILL);
        subprocess_wait(interrupter);
    }
    sigprocmask(SIG_SETMASK, &before, NULL);
    return second_signal;
}

static enum status give_up(const struct remote_verb *verb, const char *cause, struct error *error)
{
    if (!verb->writes_file)
        return FAIL(error, STATUS_SYSTEM, "%s", cause);
    return FAIL(error, STATUS_SYSTEM, "%s; what it wrote stays on the device, so run `adb pull %s` later",
                cause, verb->file);
}

static enum status learn_ending(struct remote_verb *verb, const struct device *device,
                                struct invocation *invocation)
{
    struct buffer output = {0};
    const bool answers = device_run(device, verb->file, ending_script, &output);
    struct cursor words = cursor_over(buffer_bytes(&output));
    uint64_t status = 0;
    verb->has_file = text_is(text_word(&words), "there");
    const bool has_status = parse_number(text_word(&words), &status) && status <= UINT8_MAX;
    buffer_free(&output);
    if (!answers)
        return give_up(verb, "the device went away under eprof", &invocation->error);
    if (device->has_shell_protocol)
        return STATUS_OK;
    if (!has_status)
        return give_up(verb, "the connection closed before eprof had ended", &invocation->error);
    invocation->exit_status = (int)status;
    return STATUS_OK;
}

enum status remote_verb_run(struct remote_verb *verb, const struct device *device,
                            struct invocation *invocation)
{
    snprintf(verb->file, sizeof verb->file, "%.*s/%s-%llx.eprof", (int)device->folder.size,
             device->folder.data, verb->name, (unsigned long long)clock_read(CLOCK_REALTIME));
    struct termios modes;
    const bool has_terminal =
        verb->wants_terminal && isatty(STDOUT_FILENO) && tcgetattr(STDIN_FILENO, &modes) == 0;
    const pid_t client = start(verb, device, has_terminal, invocation);
    if (client < 0)
        return FAIL(&invocation->error, STATUS_SYSTEM, "cannot run adb: %s", strerror(errno));
    /* adb passes single keys on by itself, but not to an old adbd. */
    if (has_terminal && !device->has_shell_protocol) {
        struct termios unbuffered = modes;
        unbuffered.c_lflag &= ~(tcflag_t)(ICANON | ECHO);
        tcsetattr(STDIN_FILENO, TCSANOW, &unbuffered);
    }
    const int second_signal = follow(client, verb, device);
    if (second_signal)
        kill(client, SIGTERM);
    invocation->exit_status = subprocess_wait(client);
    if (has_terminal)
        tcsetattr(STDIN_FILENO, TCSANOW, &modes);
    if (!second_signal)
        return learn_ending(verb, device, invocation);
    invocation->exit_status = EXIT_SIGNAL_BASE + second_signal;
    return give_up(verb, "left eprof to finish by itself", &invocation->error);
}

void remote_verb_remove_file(const struct remote_verb *verb, const struct device *device)
{
    struct buffer output = {0};
    device_run(device, verb->file, "rm -f \"$f\"", &output);
    buffer_free(&output);
}
