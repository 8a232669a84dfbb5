/* A thread that keeps hardware trace flowing, however long its decoding takes. It moves finished runs out of
 * the AUX buffers, and empties a shared sink when that is filling up.
 *
 * The kernel empties the sink whenever its last traced thread leaves a CPU. So this thread first visits the
 * CPUs, which displaces a lone busy thread and loses nothing. Only where that fails does it switch the trace
 * off for a moment, which leaves a gap. */
#pragma once

#include "record/hardware/aux_buffers.h"

struct aux_drain_settings {
    struct aux_buffers *buffers;
    bool watches_sinks;
    bool traces_whole_cpus;  /* a visit then stops no trace */
    uint64_t flush_interval; /* to empty the sinks by the clock as well; or 0 */
};

struct aux_drain;

/* NULL, with errno set, on failure. */
struct aux_drain *aux_drain_create(const struct aux_drain_settings *settings);
/* Takes NULL. */
void aux_drain_destroy(struct aux_drain *drain);
/* The event is one of those to switch off and on. Gives false, with errno set, on failure. */
bool aux_drain_add_event(struct aux_drain *drain, int fd);
/* It starts paused. While it is, it leaves the events alone. */
void aux_drain_set_paused(struct aux_drain *drain, bool is_paused);
/* Enables any event that the kernel has disabled, unless it is paused. */
void aux_drain_restart(struct aux_drain *drain);

/* The trace was switched off at some time since `start`, so the runs that ended then have no sequel. */
void aux_drain_note_break(struct aux_drain *drain, uint64_t start);
/* Whether a run that ended at `time` is one of those. Ask in the order of time. */
bool aux_drain_was_break(struct aux_drain *drain, uint64_t time);
