#include "record/session/group_listener.h"

#include "base/macros.h"
#include "record/session/signal_set.h"

#include <poll.h>
#include <pthread.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

enum {
    PATIENCE_MS = 250
};

struct question {
    int signal_number;
    int wait_ms;
};

static pid_t listener;
static int channel = -1;

/* Starting a thread unblocks the C library's own signals, in both threads. */
static void block_all(void)
{
    const sigset_t all = signal_set_full();
    sigprocmask(SIG_SETMASK, &all, NULL);
}

static void *answer_questions(void *unused)
{
    (void)unused;
    block_all();
    for (struct question question; recv(channel, &question, sizeof question, 0) == sizeof question;) {
        const sigset_t wanted = signal_set_of(question.signal_number);
        siginfo_t info;
        const struct timespec wait = {.tv_nsec = question.wait_ms * (long)NS_PER_MS};
        const bool got = sigtimedwait(&wanted, &info, &wait) > 0 && info.si_pid != getppid();
        send(channel, &got, sizeof got, MSG_NOSIGNAL);
    }
    _exit(EXIT_SUCCESS);
}

/* A signal sent by name, as in `kill $(pidof eprof)`, must miss the listener, or it would pass for the
 * group's. A process whose main thread has exited shows neither a command line nor an executable. */
static _Noreturn void listen_unnamed(void)
{
    for (int fd = STDIN_FILENO; fd <= STDERR_FILENO; fd++)
        if (fd != channel)
            close(fd);
    prctl(PR_SET_NAME, "signal-listener");
    pthread_t thread;
    const bool has_thread = pthread_create(&thread, NULL, answer_questions, NULL) == 0;
    block_all();
    if (has_thread)
        syscall(SYS_exit, EXIT_SUCCESS);
    answer_questions(NULL);
    abort();
}

static void reap_listener(void)
{
    const int fd = channel;
    channel = -1;
    close(fd);
    /* The tracer reaps any child that ends, after which the pid may be another's. */
    if (waitpid(listener, NULL, WNOHANG) == 0 && kill(listener, SIGKILL) == 0)
        waitpid(listener, NULL, 0);
}

void group_listener_start(void)
{
    int ends[2];
    if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends) != 0)
        return;
    listener = fork();
    close(ends[listener == 0]);
    channel = ends[listener != 0];
    if (listener == 0)
        listen_unnamed();
    if (listener > 0)
        atexit(reap_listener);
}

bool group_listener_got(int signal_number, int wait_ms)
{
    const struct question question = {signal_number, wait_ms};
    if (listener <= 0 || send(channel, &question, sizeof question, MSG_NOSIGNAL) < 0)
        return false;
    /* SIGSTOP may have stopped the whole group, and only eprof been continued. */
    while (poll(&(struct pollfd){channel, POLLIN, 0}, 1, wait_ms + PATIENCE_MS) == 0) {
        siginfo_t stopped = {0};
        if (waitid(P_PID, listener, &stopped, WSTOPPED | WNOHANG) == 0 && stopped.si_pid)
            kill(listener, SIGCONT);
    }
    bool got = false;
    recv(channel, &got, sizeof got, 0);
    return got;
}
