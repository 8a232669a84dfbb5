#include "record/command_launch.h"

#include "base/clock.h"
#include "base/subprocess.h"
#include "record/session/signals.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

enum {
    EXIT_CANNOT_EXECUTE = 126,
    EXIT_NOT_FOUND = 127
};

static void redirect(enum command_streams streams)
{
    if (streams == COMMAND_OUTPUT_TO_STDERR)
        dup2(STDERR_FILENO, STDOUT_FILENO);
    if (streams != COMMAND_NO_STREAMS)
        return;
    const int nothing = open("/dev/null", O_RDWR | O_CLOEXEC);
    for (int fd = STDIN_FILENO; nothing >= 0 && fd <= STDERR_FILENO; fd++)
        dup2(nothing, fd);
}

static _Noreturn void wait_and_exec(int channel, char *const *arguments, enum command_streams streams)
{
    char go;
    redirect(streams);
    if (read(channel, &go, 1) != 1)
        _exit(EXIT_CANNOT_EXECUTE);
    execvp(arguments[0], arguments);
    const int cause = errno;
    send(channel, &cause, sizeof cause, MSG_NOSIGNAL);
    _exit(cause == ENOENT ? EXIT_NOT_FOUND : EXIT_CANNOT_EXECUTE);
}

enum status command_hold(struct launched_command *command, char *const *arguments,
                         enum command_streams streams, const char *preload, struct error *error)
{
    int ends[2];
    *command = (struct launched_command){.name = arguments[0], .channel = -1};
    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) != 0)
        return FAIL(error, STATUS_SYSTEM, "cannot start %s: %s; raise `ulimit -n`", command->name,
                    strerror(errno));
    const pid_t pid = signals_fork_command();
    const int cause = errno;
    if (pid == 0) {
        close(ends[0]);
        if (preload)
            setenv("LD_PRELOAD", preload, true);
        wait_and_exec(ends[1], arguments, streams);
    }
    close(ends[1]);
    if (pid < 0) {
        close(ends[0]);
        return FAIL(error, STATUS_SYSTEM, "cannot start %s: %s; raise `ulimit -u`", command->name,
                    strerror(cause));
    }
    command->pid = pid;
    command->channel = ends[0];
    return STATUS_OK;
}

static const char *exec_advice(const char *name, int cause)
{
    const bool is_here = access(name, F_OK) == 0;
    if (cause == ENOENT && !strchr(name, '/'))
        return is_here ? "it is not on PATH; put ./ before its name"
                       : "it is not on PATH; give its full path";
    if (cause == ENOENT)
        return is_here ? "its interpreter or dynamic loader is missing; link it statically or for this system"
                       : "there is no such file; check the path";
    if (cause == EACCES)
        return "permission denied; make it executable with `chmod +x`";
    return cause == ENOEXEC ? "it is not a program for this CPU, nor a script with #!; check it with `file`"
                            : strerror(cause);
}

enum status command_release(struct launched_command *command, struct error *error)
{
    int cause = 0;
    send(command->channel, "", 1, MSG_NOSIGNAL);
    while (recv(command->channel, &cause, sizeof cause, MSG_WAITALL) < 0 && errno == EINTR)
        continue;
    close(command->channel);
    command->channel = -1;
    if (cause == 0)
        return STATUS_OK;
    command->has_ended = command->never_ran = true;
    command->exit_status = cause == ENOENT ? EXIT_NOT_FOUND : EXIT_CANNOT_EXECUTE;
    signals_forget_command();
    waitpid(command->pid, NULL, 0);
    return FAIL(error, STATUS_NOT_FOUND, "cannot run %s: %s", command->name,
                exec_advice(command->name, cause));
}

void command_abandon(struct launched_command *command)
{
    if (!command->pid || command->channel < 0)
        return;
    close(command->channel);
    if (!command->has_ended) {
        signals_forget_command();
        kill(command->pid, SIGKILL);
        for (int status; waitpid(command->pid, &status, 0) > 0 && WIFSTOPPED(status);)
            continue;
    }
    *command = (struct launched_command){0};
}

bool command_has_ended(struct launched_command *command)
{
    siginfo_t info = {0};
    if (!command->pid || command->has_ended || command->is_traced)
        return command->has_ended;
    if (waitid(P_PID, command->pid, &info, WEXITED | WNOWAIT | WNOHANG) != 0) {
        command->has_ended = true;
    } else if (info.si_pid && info.si_code != CLD_TRAPPED && info.si_code != CLD_STOPPED) {
        command->exit_status = info.si_status + (info.si_code == CLD_EXITED ? 0 : EXIT_SIGNAL_BASE);
        command->has_ended = true;
        signals_forget_command();
        waitpid(command->pid, NULL, 0);
    }
    return command->has_ended;
}

int command_stop_signal(const struct launched_command *command)
{
    siginfo_t info = {0};
    if (command->traced_stop_signal || command->is_traced)
        return command->traced_stop_signal;
    waitid(P_PID, command->pid, &info, WSTOPPED | WNOWAIT | WNOHANG);
    return info.si_pid && info.si_code == CLD_STOPPED ? info.si_status : 0;
}

uint64_t command_share_suspension(const struct launched_command *command)
{
    const bool is_running = command->pid && !command->has_ended;
    const int stop_signal = is_running ? command_stop_signal(command) : 0;
    /* A program that reads Ctrl-Z as a key stops only itself, and the shell waits for eprof. */
    const bool holds_terminal = stop_signal == SIGTSTP && tcgetpgrp(STDIN_FILENO) == getpgrp();
    if (!holds_terminal && !(signals_ask_to_suspend() && (stop_signal || !is_running)))
        return 0;
    const uint64_t start = clock_now();
    signals_suspend(holds_terminal ? SIGTSTP : 0);
    return clock_now() - start;
}
