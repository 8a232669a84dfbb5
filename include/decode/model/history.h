/* Address spaces over time, and who ran in them. A buffer of hardware trace arrives after the events of
 * everything that happened while it filled, so its decoder must look into the past.
 *
 * Each process has a chain of epochs. A mapping in free room joins the newest epoch, since earlier trace
 * cannot have run there. An exec, or a mapping that replaces other code, starts a new one. Epochs count from
 * 1, and 0 means none. Functions that give a bool give false when memory runs out. */
#pragma once

#include "decode/model/event.h"

#define KERNEL_PID UINT32_MAX

struct epoch {
    struct address_space mappings;
    uint32_t owner; /* the epoch whose mappings this one uses: itself, or another until they differ */
    uint32_t previous;
    uint32_t next;
    uint32_t program;   /* the epoch that started this run of a program */
    uint32_t revisions; /* how many epochs of that run came before this one */
    uint64_t since;
    thread_id main_thread; /* under its latest name in this epoch */
    bool is_kernel;
    bool is_inherited; /* a child uses its mappings */
    bool has_run;      /* the process is known to be past its entry point */
};

struct known_thread {
    uint32_t pid;
    thread_id latest; /* 0 until the present segment has named the thread */
};

struct switch_in {
    uint64_t time;
    uint32_t tid;
};

/* Set the first two members, and zero the rest. */
struct history {
    struct catalog *catalog;
    bool is_short; /* it keeps only recent mappings and switches, for a decoder that holds no trace back */
    VEC(struct epoch) epochs;
    struct map newest_by_pid;
    VEC(struct known_thread) threads;
    struct map thread_index; /* from a tid to an index, plus 1 */
    size_t threads_seen;     /* of the catalog's */
    uint32_t segment;
    VEC(struct cpu_switches) cpus;
    uint64_t last_change; /* when an epoch last followed another */
    uint64_t last_switch;
};

/* Takes any event, and learns of threads and mappings. A mapping that is given again changes nothing. */
bool history_learn(struct history *history, const struct event *event);
/* Notes that the event's thread runs on the event's CPU from its time on. */
bool history_add_switch(struct history *history, const struct event *event);
/* Forgets the CPU's switches that no trace from `time` on needs. */
void history_forget_switches(struct history *history, uint32_t cpu, uint64_t time);
void history_free(struct history *history);

/* These two give the process's new epoch, or 0 when memory runs out. history_start gives it the mappings of
 * the epoch `model`, or none. history_revise goes on with the running program. */
uint32_t history_start(struct history *history, uint32_t pid, uint64_t time, uint32_t model);
uint32_t history_revise(struct history *history, uint32_t pid, uint64_t time);

/* These three give NULL when the answer is not known, and otherwise one that lasts until the next event. */
const struct known_thread *history_thread(const struct history *history, uint32_t tid);
const struct switch_in *history_running(const struct history *history, uint32_t cpu, uint64_t time);
const struct mapping *history_mapping(const struct history *history, uint32_t epoch, uint64_t address);

/* NULL for epoch 0. */
static inline struct epoch *history_epoch(const struct history *history, uint32_t epoch)
{
    return epoch ? &history->epochs.items[epoch - 1] : NULL;
}

static inline const struct address_space *history_space(const struct history *history, uint32_t epoch)
{
    return &history_epoch(history, history_epoch(history, epoch)->owner)->mappings;
}

static inline uint32_t history_newest(const struct history *history, uint32_t pid)
{
    return map_get(&history->newest_by_pid, pid);
}
