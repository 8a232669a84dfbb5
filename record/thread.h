/* The recorder's helper threads. */
#pragma once

#include <pthread.h>

/* Starts a thread that takes no signals, since those are the main thread's. Gives 0 or an errno. */
int thread_start(pthread_t *thread, void *(*run)(void *context), void *context);
