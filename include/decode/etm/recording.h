/* All that is known about a recording besides its trace: units, threads, context switches and address spaces.
 * It answers the decoders' questions, from several threads at once while no event is being added. */
#pragma once

#include "decode/etm/observer.h"
#include "decode/etm/spaces.h"
#include "decode/etm/units.h"

#include <pthread.h>

enum {
    ETM_MAX_CPUS = ETM_MAX_UNITS
};

/* The contents of one AUX record or one snapshot buffer. Every stream in it starts afresh. */
struct etm_buffer {
    struct bytes data;
    enum etm_framing framing;
    struct etm_routes routes;
    uint64_t begin; /* in the samples' time; 0 when unknown */
    uint64_t end;
    uint32_t tid; /* that was running at its end, or 0 */
    bool follows_loss;
    bool is_truncated;
    bool has_wrapped; /* it holds only the last of the trace before `end` */
    bool is_mapped;   /* the data is a mapped file, which lasts as long as the recording */
};

struct etm_switch {
    uint64_t time;
    uint32_t tid;
};

struct etm_cpu {
    VEC(struct etm_switch) switches;
};

struct etm_task {
    uint32_t pid;
    thread_id thread;
};

struct etm_recording {
    struct catalog *catalog;
    struct etm_units units;
    struct etm_spaces spaces;
    VEC(struct etm_task) tasks;
    struct map task_index; /* by tid */
    size_t threads_seen;   /* in the catalog */
    uint32_t catalog_segment;
    VEC(struct etm_cpu) cpus;
    uint64_t last_switch;
    pthread_mutex_t lock;
};

void etm_recording_init(struct etm_recording *recording, struct catalog *catalog);
void etm_recording_free(struct etm_recording *recording);
/* Takes any event, and learns from those about threads and code. False when memory runs out. */
bool etm_recording_learn(struct etm_recording *recording, const struct event *event);
/* Whether it takes the time within the buffer to tell which code ran. */
bool etm_recording_needs_time(const struct etm_recording *recording, const struct etm_buffer *buffer);
/* Forgets the switches that no trace from `time` on needs. */
void etm_recording_forget(struct etm_recording *recording, uint32_t cpu, uint64_t time);

struct etm_question {
    const struct etm_buffer *buffer;
    const struct etm_unit *unit;
    const struct etm_context *context;
    uint64_t address;
    struct etm_moment moment;
    bool wants_thread;
};

/* Gives the space that runs the address, and fills in the origin's thread and program. */
uint32_t etm_recording_select(struct etm_recording *recording, const struct etm_question *question,
                              struct etm_origin *origin);
struct etm_region etm_recording_find(struct etm_recording *recording, uint32_t space, uint64_t address);
