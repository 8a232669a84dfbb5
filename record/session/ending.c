#include "record/session/ending.h"

#include "base/clock.h"
#include "decode/model/catalog.h"
#include "record/proc.h"

#include <signal.h>

enum {
    REPEAT_MS = 500, /* an end signal that follows the first sooner than this is part of the same request */
    GRACE_MS = 2000,
    HANG_UP_GRACE_MS = 200, /* the host may fetch the trace as soon as it has hung up */
    LONGEST_SHUTDOWN_SECONDS = 90,
    MAX_ANCESTORS = 64
};

static bool is_of_program(uint32_t pid, const struct launched_command *command,
                          const struct target_list *targets)
{
    for (unsigned depth = 0; pid && depth < MAX_ANCESTORS; depth++) {
        if (pid == (uint32_t)command->pid)
            return true;
        VEC_EACH (target, targets)
            if (pid == target->pid)
                return true;
        pid = proc_status_number(pid, "PPid:");
    }
    return false;
}

bool ending_heed(struct ending *ending, const struct signal_news *news,
                 const struct launched_command *command, const struct target_list *targets)
{
    const struct end_request *request = &news->end;
    const bool is_broadcast = request->is_for_group && request->sender;
    if (!request->signal_number || (is_broadcast && is_of_program(request->sender, command, targets)))
        return false;
    ending->cause = ENDS_BY_SIGNAL;
    ending->was_interrupted = true;
    if (!request->found_command || request->is_ignored) {
        ending->last_signal = request->signal_number;
        ending->signal_to_send = request->found_command ? 0 : request->signal_number;
        return true;
    }
    const uint64_t now = clock_now();
    if (!ending->signalled_at)
        ending->signalled_at = now;
    /* A sender that has gone may have been the program's, and only a user insists. */
    return !is_broadcast && now - ending->signalled_at > REPEAT_MS * NS_PER_MS;
}

void ending_choose(struct ending *ending, enum ending_cause cause)
{
    if (ending->cause != ENDS_BY_SIGNAL || cause != ENDS_BY_DURATION)
        ending->cause = cause;
    ending->last_signal = cause == ENDS_BY_FAILURE ? 0 : cause == ENDS_BY_HANG_UP ? SIGHUP : SIGTERM;
    ending->signal_to_send = cause != ENDS_BY_HANG_UP || signals_owe_hang_up() ? ending->last_signal : 0;
}

static bool wait_for_command(struct ending *ending, struct launched_command *command, uint64_t deadline)
{
    for (;;) {
        ending->was_interrupted |= signals_take().end.signal_number != 0;
        if (!command->pid || command_has_ended(command))
            return true;
        if (clock_now() >= deadline)
            return false;
        command_share_suspension(command);
        signals_poll(&(struct pollfd){0}, 1, deadline);
    }
}

void ending_signal_command(struct ending *ending, struct launched_command *command)
{
    if (!command->pid || command_has_ended(command) || ending->cause == ENDS_BY_FAILURE)
        return;
    if (ending->signal_to_send)
        kill(command->pid, ending->signal_to_send);
    /* A stopped command would not act on the signal. */
    if (ending->signal_to_send && command_stop_signal(command))
        kill(command->pid, SIGCONT);
    const uint64_t grace_ms = ending->cause == ENDS_BY_HANG_UP ? HANG_UP_GRACE_MS : GRACE_MS;
    wait_for_command(ending, command, clock_now() + grace_ms * NS_PER_MS);
}

int ending_await_command(struct ending *ending, struct launched_command *command, const struct notifier *user)
{
    if (command->pid && !command_has_ended(command)) {
        const int signal_number = ending->last_signal;
        const bool is_deaf = signal_number && proc_ignores_signal(command->pid, signal_number);
        if (!is_deaf && !signal_number && ending->cause == ENDS_BY_SIGNAL)
            notify(user, "finished measuring, and waiting for %s, process %d, to end", command->name,
                   command->pid);
        const uint64_t deadline =
            signal_number ? clock_now() + LONGEST_SHUTDOWN_SECONDS * NS_PER_SECOND : UINT64_MAX;
        if (!wait_for_command(ending, command, is_deaf ? 0 : deadline))
            notify(user, "%s is still running, as process %d", command->name, command->pid);
    }
    return ending->cause == ENDS_BY_DURATION ? 0 : command->exit_status;
}

const char *ending_name(const struct ending *ending)
{
    static const char *const names[] = {
        [ENDS_BY_EXIT] = ENDING_EXIT,       [ENDS_BY_DURATION] = ENDING_DURATION,
        [ENDS_BY_SIGNAL] = ENDING_SIGNAL,   [ENDS_BY_HANG_UP] = ENDING_HANG_UP,
        [ENDS_BY_FAILURE] = ENDING_FAILURE,
    };
    return names[ending->cause];
}
