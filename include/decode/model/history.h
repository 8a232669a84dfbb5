/* What a decoder of AUX data must know of the recent past, since trace arrives after the events that it
 * overlaps: who ran on each CPU, and what each process had mapped. It learns this from the event stream.
 * Zero it, then set `catalog`, whose `failed` tells when memory ran out. A time of 0 means "the latest". */
#pragma once

#include "decode/model/address_space.h"
#include "decode/model/event.h"

struct history {
    struct catalog *catalog;
    uint32_t segment;
    VEC(struct process_history) processes;
    struct map process_by_pid; /* to an index, plus 1 */
    VEC(struct cpu_history) cpus;
    struct map thread_by_tid;
    VEC(thread_id) earlier_threads; /* by thread id: the same tid under its name before */
    struct address_space modules;
    struct mapping kernel;
};

void history_learn(struct history *history, const struct event *event);
void history_free(struct history *history);

/* These two give 0 when it is not known. */
thread_id history_thread(struct history *history, uint32_t tid, uint64_t time);
thread_id history_running(const struct history *history, uint32_t cpu, uint64_t time);
/* Drops the CPU's switches so far, but for the last: call it once the CPU's trace is decoded. */
void history_forget_switches(struct history *history, uint32_t cpu);

/* These two give NULL where nothing is mapped, and otherwise a mapping that lasts until the next event. */
const struct mapping *history_user_mapping(const struct history *history, uint32_t pid, uint64_t address,
                                           uint64_t time);
const struct mapping *history_kernel_mapping(const struct history *history, uint64_t address);
