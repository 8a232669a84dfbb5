/* Sets that hold every signal which a program may use. musl keeps one more for itself than glibc does, and
 * leaves it out of its sets, though programs built with glibc send it as SIGRTMIN. */
#pragma once

#include <limits.h>
#include <signal.h>
#include <string.h>

enum {
    FIRST_REAL_TIME_SIGNAL = 34
};

static inline sigset_t signal_set_full(void)
{
    sigset_t set;
    memset(&set, UCHAR_MAX, sizeof set);
    return set;
}

static inline sigset_t signal_set_of(int number)
{
    unsigned long words[sizeof(sigset_t) / sizeof(long)] = {0};
    words[(number - 1) / LONG_BIT] = 1UL << (number - 1) % LONG_BIT;
    sigset_t set;
    memcpy(&set, words, sizeof set);
    return set;
}
