#include "record/session/signals.h"

#include "arch/arch.h"
#include "base/clock.h"
#include "record/session/group_listener.h"
#include "record/session/signal_set.h"
#include "record/verbs.h"

#include <errno.h>
#include <signal.h>
#include <stdatomic.h>
#include <sys/eventfd.h>
#include <sys/syscall.h>
#include <unistd.h>

enum {
    STALL_SECONDS = 5,
    /* timeout(1) signals its child and then the group, and service managers signal one process after another.
     * Within this time, those count as one signal to the group. */
    GROUP_WAIT_MS = 25
};

static struct {
    bool is_known;
    sigset_t mask;
    sigset_t ignored;
} inherited;

static struct own_signals own_signals;
static struct sigaction displaced[NSIG];
static timer_t stall_timer;
static atomic_int wake_fd = -1;
static atomic_int guarded_fd = -1;
static atomic_int command_pid;

static struct signal_news news; /* outside the handler, touched only with every signal blocked */
static atomic_int suspend_signal;
static atomic_bool has_seen_hang_up;

static bool is_job_stop(int number)
{
    return number == SIGTSTP || number == SIGTTIN || number == SIGTTOU;
}

static bool is_fault(int number)
{
    return number == SIGSEGV || number == SIGBUS || number == SIGILL || number == SIGFPE || number == SIGTRAP;
}

static bool is_fatal_by_default(int number)
{
    return !is_job_stop(number) && number != SIGCONT && number != SIGCHLD && number != SIGURG &&
           number != SIGWINCH;
}

static bool is_pending(int number)
{
    sigset_t pending;
    return sigpending(&pending) == 0 && sigismember(&pending, number);
}

static bool was_ignored(int number)
{
    return sigismember(&inherited.ignored, number);
}

/* The kernel's own signals have positive codes. */
static pid_t sender_of(const siginfo_t *info)
{
    return info->si_code <= 0 ? info->si_pid : 0;
}

static void break_output_if_stalled(void)
{
    static unsigned stalled_seconds;
    int ends[2];
    stalled_seconds = poll(&(struct pollfd){guarded_fd, POLLOUT, 0}, 1, 0) == 0 ? stalled_seconds + 1 : 0;
    if (stalled_seconds < STALL_SECONDS || pipe(ends) != 0)
        return;
    close(ends[0]);
    dup2(ends[1], guarded_fd);
    close(ends[1]);
}

static bool came_to_group(int number)
{
    /* Two that come close together are one to the listener, though eprof may get both. */
    static bool is_next_merged[NSIG];
    const bool is_merged = is_next_merged[number];
    const bool is_queued = number >= FIRST_REAL_TIME_SIGNAL;
    const bool is_urgent = is_merged || is_queued || number == SIGUSR1 || number == SIGUSR2;
    const bool got = group_listener_got(number, is_urgent ? 0 : GROUP_WAIT_MS);
    is_next_merged[number] = got && !is_queued && is_pending(number);
    return got || is_merged;
}

static void forward(pid_t command, const siginfo_t *info, bool is_for_group)
{
    const int number = info->si_signo;
    /* A stop and SIGCONT cancel each other, at the listener too, and only the later one must arrive. */
    if (is_job_stop(number) ? is_pending(SIGCONT) : number == SIGCONT && is_pending(SIGTSTP))
        return;
    const pid_t group = getpgid(command);
    if (is_for_group && group == getpgrp())
        return;
    if (info->si_code == SI_QUEUE)
        sigqueue(command, number, info->si_value);
    else /* A command that made a group of its own, as timeout(1) does, would have led ours. */
        kill(is_for_group && group == command ? -command : command, number);
}

static void note_end(const siginfo_t *info, bool is_for_group)
{
    news.end = (struct end_request){info->si_signo, sender_of(info), is_for_group, command_pid != 0,
                                    was_ignored(info->si_signo)};
    const struct timespec second = {.tv_sec = 1};
    if (guarded_fd >= 0)
        timer_settime(stall_timer, 0, &(struct itimerspec){second, second}, NULL);
}

static void heed(const siginfo_t *info)
{
    const int number = info->si_signo;
    const pid_t command = command_pid;
    if (is_job_stop(number) || number == SIGCONT)
        suspend_signal = number == SIGCONT || was_ignored(number) ? 0 : number;
    const bool is_for_group = came_to_group(number);
    if (!is_for_group && number == SIGUSR1 && own_signals.pause) {
        news.toggles_pause = !news.toggles_pause;
        return;
    }
    if (!is_for_group && number == SIGUSR2 && own_signals.snapshot) {
        news.asks_for_snapshot = true;
        return;
    }
    const bool asks_to_end = number == SIGINT || number == SIGTERM || number == SIGHUP;
    /* What the command sends to its parent is not meant for itself. */
    if (command && (sender_of(info) != command || (asks_to_end && !is_for_group)))
        forward(command, info, is_for_group);
    if (number == SIGHUP)
        has_seen_hang_up = true;
    const bool is_users = number == SIGUSR1 || number == SIGUSR2;
    const bool would_kill = !command && is_fatal_by_default(number) && !is_users;
    if (was_ignored(number) ? number == SIGINT && !is_for_group : asks_to_end || would_kill)
        note_end(info, is_for_group);
}

/* Whether the signal tells of eprof's own doings: a child's change, a failed write, a limit. */
static bool is_about_eprof(const siginfo_t *info)
{
    return info->si_code > 0 ? info->si_signo == SIGCHLD || info->si_signo == SIGXCPU
                             : info->si_pid == getpid();
}

static void on_signal(int number, siginfo_t *info, void *context)
{
    const int saved_errno = errno;
    if (number == SIGSYS && info->si_code > 0) {
        arch_host_set_call_result(context, -ENOSYS);
    } else if (is_fault(number) && info->si_code > 0 && displaced[number].sa_flags & SA_SIGINFO) {
        displaced[number].sa_sigaction(number, info, context);
    } else if ((is_fault(number) && info->si_code > 0) || wake_fd < 0) {
        signal(number, SIG_DFL);
        raise(number);
    } else if (info->si_code == SI_TIMER) {
        break_output_if_stalled();
    } else {
        if (!is_about_eprof(info))
            heed(info);
        eventfd_write(wake_fd, 1);
    }
    errno = saved_errno;
}

static void catch_signal(int number)
{
    const struct sigaction action = {
        .sa_sigaction = on_signal, .sa_mask = signal_set_full(), .sa_flags = SA_SIGINFO | SA_RESTART};
    if (sigaction(number, &action, &displaced[number]) == 0 || number != FIRST_REAL_TIME_SIGNAL)
        return;
    /* musl refuses this signal, so it gets a copy of the kernel's own entry for another. */
    uint64_t entry[8];
    syscall(SYS_rt_sigaction, SIGSYS, NULL, entry, sizeof(uint64_t));
    syscall(SYS_rt_sigaction, number, entry, NULL, sizeof(uint64_t));
}

static void change_mask(int how, int number)
{
    const sigset_t one = signal_set_of(number);
    sigprocmask(how, &one, NULL);
}

static sigset_t block_all(void)
{
    const sigset_t all = signal_set_full();
    sigset_t before;
    sigprocmask(SIG_SETMASK, &all, &before);
    return before;
}

void survive_forbidden_calls(void)
{
    if (inherited.is_known)
        return;
    inherited.is_known = true;
    sigprocmask(SIG_BLOCK, NULL, &inherited.mask);
    for (int number = 1; number < NSIG; number++) {
        struct sigaction action;
        if (sigaction(number, NULL, &action) == 0 && action.sa_handler == SIG_IGN)
            sigaddset(&inherited.ignored, number);
    }
    catch_signal(SIGSYS);
    change_mask(SIG_UNBLOCK, SIGSYS);
}

enum status signals_install(struct own_signals own, struct error *error)
{
    if (wake_fd >= 0)
        return STATUS_OK;
    survive_forbidden_calls();
    block_all();
    group_listener_start();
    own_signals = own;
    wake_fd = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
    const int cause = errno;
    for (int number = 1; wake_fd >= 0 && number < NSIG; number++)
        catch_signal(number);
    /* Under `stty tostop`, a message from a background eprof would stop the whole group. With SIGTTOU
     * blocked, the terminal lets it through. */
    const sigset_t mask = signal_set_of(SIGTTOU);
    sigprocmask(SIG_SETMASK, &mask, NULL);
    return wake_fd >= 0 ? STATUS_OK
                        : FAIL(error, STATUS_SYSTEM, "cannot set up: %s; raise `ulimit -n`", strerror(cause));
}

pid_t signals_fork_command(void)
{
    const sigset_t mask = block_all();
    const pid_t pid = fork();
    for (int number = 1; pid == 0 && number < NSIG; number++)
        signal(number, was_ignored(number) ? SIG_IGN : SIG_DFL);
    command_pid = MAX_OF(pid, 0);
    const int cause = errno;
    sigprocmask(SIG_SETMASK, pid == 0 ? &inherited.mask : &mask, NULL);
    errno = cause;
    return pid;
}

void signals_forget_command(void)
{
    command_pid = 0;
}

void signals_poll(struct pollfd *polled, size_t count, uint64_t deadline)
{
    const uint64_t now = clock_now();
    const uint64_t left = MIN_OF(deadline > now ? deadline - now : 0, 3600 * NS_PER_SECOND);
    const struct timespec timeout = {(time_t)(left / NS_PER_SECOND), (long)(left % NS_PER_SECOND)};
    sigset_t none;
    sigemptyset(&none);
    polled[0] = (struct pollfd){.fd = wake_fd, .events = POLLIN};
    if (ppoll(polled, count, &timeout, &none) < 0)
        polled[0].revents = POLLIN;
}

struct signal_news signals_take(void)
{
    eventfd_t unused;
    const sigset_t mask = block_all();
    eventfd_read(wake_fd, &unused);
    const struct signal_news taken = news;
    news = (struct signal_news){0};
    sigprocmask(SIG_SETMASK, &mask, NULL);
    return taken;
}

bool signals_ask_to_suspend(void)
{
    return suspend_signal != 0;
}

void signals_suspend(int otherwise)
{
    if (!suspend_signal)
        suspend_signal = otherwise;
    const int number = suspend_signal;
    if (!number)
        return;
    /* The stop is first made pending, so that no SIGCONT can slip in before it: a later one cancels it in the
     * kernel, and an earlier one has withdrawn the request. */
    change_mask(SIG_BLOCK, number);
    raise(number);
    signal(number, atomic_exchange(&suspend_signal, 0) ? SIG_DFL : SIG_IGN);
    change_mask(SIG_UNBLOCK, number);
    catch_signal(number);
    change_mask(SIG_BLOCK, SIGTTOU);
}

bool signals_are_under_nohup(void)
{
    return was_ignored(SIGHUP);
}

bool signals_owe_hang_up(void)
{
    return !signals_are_under_nohup() && !has_seen_hang_up;
}

void signals_guard_output(int fd)
{
    struct sigevent event = {.sigev_notify = SIGEV_SIGNAL, .sigev_signo = SIGALRM};
    if (timer_create(CLOCK_MONOTONIC, &event, &stall_timer) == 0)
        guarded_fd = fd;
}
