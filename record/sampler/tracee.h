/* Reading a thread that ptrace has stopped. */
#pragma once

#include "decode/machine/machine.h"
#include "record/sampler/tracer.h"

/* Names the thread and the present time. */
struct record_origin tracee_origin(const struct tracee *tracee);
/* Gives the machine a sample with the thread's whole stack, or nothing if the thread has been killed. */
enum status tracee_sample(const struct tracee *tracee, struct machine *machine, uint32_t event_type,
                          uint64_t period, struct error *error);
/* The thread's CPU time, which is exact while it is stopped. False where the kernel does not keep it. */
bool tracee_cpu_time(uint32_t pid, uint32_t tid, uint64_t *time);
