#include "record/session/signals.h"

#include <errno.h>
#include <signal.h>
#include <stdatomic.h>
#include <stddef.h>
#include <sys/eventfd.h>
#include <unistd.h>

enum {
    STALL_SECONDS = 5
};

static atomic_int wake_fd = -1;
static atomic_int guarded_fd = -1;
static atomic_int stop_signal;
static atomic_bool came_from_terminal;
static atomic_int pause_toggles;
static atomic_bool asks_for_snapshot;

static void break_guarded_output(void)
{
    int ends[2];
    if (pipe(ends) != 0)
        return;
    close(ends[0]);
    dup2(ends[1], guarded_fd);
    close(ends[1]);
}

static void take_note(int signal_number, siginfo_t *info, void *context)
{
    (void)context;
    const int saved_errno = errno;
    if (signal_number == SIGUSR1) {
        pause_toggles++;
    } else if (signal_number == SIGUSR2) {
        asks_for_snapshot = true;
    } else if (signal_number == SIGALRM) {
        break_guarded_output();
    } else if (signal_number != SIGCHLD && !stop_signal) {
        came_from_terminal = signal_number == SIGINT && info->si_code == SI_KERNEL;
        stop_signal = signal_number;
        if (guarded_fd >= 0)
            alarm(STALL_SECONDS);
    }
    eventfd_write(wake_fd, 1);
    errno = saved_errno;
}

int signals_install(void)
{
    static const int noted[] = {SIGINT, SIGTERM, SIGHUP, SIGUSR1, SIGUSR2, SIGCHLD, SIGALRM};
    wake_fd = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
    if (wake_fd < 0)
        return -1;
    const struct sigaction action = {.sa_sigaction = take_note, .sa_flags = SA_SIGINFO | SA_RESTART};
    sigset_t unblocked;
    sigemptyset(&unblocked);
    for (size_t i = 0; i < sizeof noted / sizeof *noted; i++) {
        struct sigaction before;
        sigaction(noted[i], NULL, &before);
        if (noted[i] != SIGHUP || before.sa_handler != SIG_IGN)
            sigaction(noted[i], &action, NULL);
        sigaddset(&unblocked, noted[i]);
    }
    sigprocmask(SIG_UNBLOCK, &unblocked, NULL);
    signal(SIGPIPE, SIG_IGN);
    signal(SIGXFSZ, SIG_IGN);
    return wake_fd;
}

struct signal_news signals_take(void)
{
    eventfd_t unused;
    eventfd_read(wake_fd, &unused);
    return (struct signal_news){stop_signal, came_from_terminal, atomic_exchange(&pause_toggles, 0) % 2 != 0,
                                atomic_exchange(&asks_for_snapshot, false)};
}

void signals_guard_output(int fd)
{
    guarded_fd = fd;
}
