/* How decoded trace reaches those who use it. */
#pragma once

#include "decode/etm/follower.h"
#include "decode/model/event.h"

/* The mapping in which the kernel runs a copy of a probed instruction. */
#define ETM_PROBE_PAGE "[uprobes]"

enum etm_timing {
    TIMING_NONE,    /* `time` is at most a lower bound */
    TIMING_RECORDS, /* spread evenly between the start and the end of a buffer */
    TIMING_TICKS,   /* from timestamps whose rate is unknown, a tick counting as a nanosecond */
    TIMING_TIMESTAMPS
};

/* Where a batch of steps, an element or a packet comes from. */
struct etm_origin {
    uint32_t cpu;
    uint8_t trace_id;
    thread_id thread; /* only for an ordered observer */
    uint32_t program; /* changes at an exec; 0 in the kernel */
    enum etm_timing timing;
    uint64_t time; /* of the first step */
    double pace;   /* nanoseconds a step */
    uint64_t time_limit;
    uint32_t note; /* 0 at the start of a stream, and free for the observer */
};

/* Any function may be NULL. A failure stops the decoding; STATUS_NO_MEMORY needs no message. */
struct etm_observer {
    enum status (*steps)(void *context, struct etm_origin *origin, const struct etm_step *steps,
                         size_t count);
    enum status (*element)(void *context, struct etm_origin *origin, const struct etm_element *element);
    /* If this is given, packets are only read and not followed. `offset` is in the source's own bytes. */
    enum status (*packet)(void *context, const struct etm_origin *origin, uint64_t offset,
                          const struct etm_packet *packet);
    /* Hears of every sample, before any trace that led up to it. */
    enum status (*sample)(void *context, const struct event *event);
    /* Hears of every new thread, before any trace of its birth. */
    enum status (*fork)(void *context, const struct event *event);
    /* Trace that led up to samples is decoded twice if this is given. It is called with true before the
     * first time, and with false before the second. */
    enum status (*set_dry_run)(void *context, bool is_dry_run);
    enum status (*finish)(void *context);
    /* Whether streams must be merged by time, and given their threads. */
    bool is_ordered;
    void *context;
};

static inline uint64_t etm_step_time(const struct etm_origin *origin, size_t index)
{
    const double elapsed = origin->pace * (double)index;
    return elapsed < (double)(origin->time_limit - origin->time) ? origin->time + (uint64_t)elapsed
                                                                 : origin->time_limit;
}
