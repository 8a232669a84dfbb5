#include "report/text/keyboard.h"

#include "base/macros.h"

#include <poll.h>
#include <signal.h>
#include <termios.h>
#include <unistd.h>

static const int fatal_signals[] = {SIGHUP,  SIGINT,  SIGQUIT, SIGILL,  SIGABRT, SIGFPE,  SIGSEGV,
                                    SIGPIPE, SIGALRM, SIGTERM, SIGUSR1, SIGUSR2, SIGXCPU, SIGXFSZ};
static struct termios saved_mode;

static void restore_and_die(int number)
{
    tcsetattr(STDIN_FILENO, TCSANOW, &saved_mode);
    signal(number, SIG_DFL);
    raise(number);
}

static void replace_handlers(void (*old)(int), void (*new)(int))
{
    for (size_t i = 0; i < COUNT_OF(fatal_signals); i++) {
        struct sigaction action;
        if (sigaction(fatal_signals[i], NULL, &action) == 0 && action.sa_handler == old)
            sigaction(fatal_signals[i], &(struct sigaction){.sa_handler = new}, NULL);
    }
}

bool keyboard_open(void)
{
    const pid_t foreground = tcgetpgrp(STDIN_FILENO);
    if (tcgetattr(STDIN_FILENO, &saved_mode) != 0 || (foreground > 0 && foreground != getpgrp()))
        return false;
    struct termios mode = saved_mode;
    mode.c_lflag &= ~(tcflag_t)(ICANON | ECHO);
    mode.c_cc[VMIN] = mode.c_cc[VTIME] = 0;
    /* A suspended recorder would lose samples, and leave the shell without its echo. */
    mode.c_cc[VSUSP] = _POSIX_VDISABLE;
    replace_handlers(SIG_DFL, restore_and_die);
    tcsetattr(STDIN_FILENO, TCSANOW, &mode);
    return true;
}

void keyboard_close(void)
{
    tcsetattr(STDIN_FILENO, TCSANOW, &saved_mode);
    replace_handlers(restore_and_die, SIG_DFL);
}

int keyboard_read(void)
{
    struct pollfd input = {STDIN_FILENO, POLLIN, 0};
    unsigned char key;
    return poll(&input, 1, 0) == 1 && read(STDIN_FILENO, &key, 1) == 1 ? key : -1;
}
