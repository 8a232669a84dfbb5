/* All that is known about a recording besides its trace: its units, its history and its code. It answers the
 * decoders' questions, from several threads at once while no event is being added. What a decoder calls a
 * space is an epoch of the history. A text poke starts a new epoch of the kernel. */
#pragma once

#include "decode/etm/code.h"
#include "decode/etm/observer.h"
#include "decode/etm/units.h"
#include "decode/model/history.h"

#include <pthread.h>

#define ETM_GUEST_IMAGE "[guest]"

/* The contents of one AUX record, or one buffer of a trace folder. Every stream in it starts afresh. */
struct etm_buffer {
    struct bytes data;
    enum etm_framing framing;
    struct etm_routes routes;
    uint64_t begin; /* in the samples' time; 0 when unknown */
    uint64_t end;
    uint32_t tid; /* that was running at its end, or 0 */
    bool follows_loss;
    bool is_truncated;
    bool has_wrapped;    /* it holds only the last of the trace before `end` */
    bool has_timestamps; /* in a trace folder: one of its units gives them */
    bool is_mapped;      /* the data is a mapped file, which lasts as long as the recording */
};

/* Set the history's catalog and the lock, and zero the rest. */
struct etm_recording {
    struct history history;
    struct etm_units units;
    struct etm_code code;
    VEC(struct etm_poke) pokes;
    bool had_to_guess; /* when code was replaced, in trace without timestamps */
    pthread_mutex_t lock;
};

void etm_recording_free(struct etm_recording *recording);
/* Takes any event, and learns from those about threads and code. False when memory runs out. */
bool etm_recording_learn(struct etm_recording *recording, const struct event *event);
/* Whether it takes the time within the buffer to tell which code ran. */
bool etm_recording_needs_time(const struct etm_recording *recording, const struct etm_buffer *buffer);

/* When a piece of trace ran, in the samples' time. */
struct etm_moment {
    uint64_t earliest;
    uint64_t estimate;
    uint64_t latest;
    bool has_timestamps;
    bool is_exact;
};

struct etm_query {
    const struct etm_buffer *buffer;
    const struct etm_unit *unit;
    const struct etm_context *context;
    uint64_t address;
    struct etm_moment moment;
    bool wants_thread;
};

/* Gives the epoch that runs the address, and fills in the origin's thread and program. */
uint32_t etm_recording_select(struct etm_recording *recording, const struct etm_query *query,
                              struct etm_origin *origin);
struct etm_region etm_recording_find(struct etm_recording *recording, uint32_t epoch, uint64_t address);

/* A strobed trace is paused at any moment, so what follows a break in it proves nothing. */
bool etm_is_strobed(const struct catalog *catalog);
