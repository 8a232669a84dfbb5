/* The recorder's helper threads. */
#pragma once

#include "base/error.h"

#include <pthread.h>

/* Starts a thread that takes no signals, since those are the main thread's. Gives 0 or an errno. */
int thread_start(pthread_t *thread, void *(*run)(void *context), void *context);
/* Fails with the message for that errno. */
enum status thread_refused(int cause, struct error *error);

/* Makes the calling thread run as soon as it wakes, where the user has the privilege. */
void thread_hasten(void);
