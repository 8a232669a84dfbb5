/* What the two files that write Perfetto's trace share. */
#pragma once

#include "report/export/encoding.h"
#include "report/export/export.h"
#include "report/profile/keyed_sums.h"

// clang-format off
enum { TRACE_PACKET = 1 };
enum { PACKET_CLOCKS = 6, PACKET_TIME = 8, PACKET_SEQUENCE = 10, PACKET_TRACK_EVENT, PACKET_INTERNED, PACKET_FLAGS,
       PACKET_CLOCK = 58, PACKET_DEFAULTS, PACKET_TRACK, PACKET_PERF_SAMPLE = 66 };
enum { CLOCKS_CLOCK = 1, READING_CLOCK = 1, READING_TIME, TRACE_MONOTONIC = 3, TRACE_BOOTTIME = 6 };
enum { SEQUENCE_STARTS = 1, SEQUENCE_CONTINUES };
enum { INTERNED_EVENT_NAME = 2, INTERNED_FUNCTION_NAME = 5, INTERNED_FRAME, INTERNED_STACK,
       INTERNED_BUILD_ID = 16, INTERNED_PATH, INTERNED_MAPPING = 19 };
enum { ENTRY_ID = 1, ENTRY_TEXT };
enum { MAPPING_BUILD_ID = 2, MAPPING_PATH = 7 };
enum { FRAME_NAME = 2, FRAME_MAPPING, FRAME_OFFSET };
enum { STACK_FRAME = 2 };
enum { DEFAULTS_PERF = 12, DEFAULTS_TIMEBASE = 1, TIMEBASE_NAME = 10 };
enum { PERF_CPU = 1, PERF_PID, PERF_TID, PERF_STACK, PERF_MODE, PERF_COUNT };
enum { IN_KERNEL = 1, IN_USER };
enum { TRACK_UUID = 1, TRACK_NAME, TRACK_PROCESS, TRACK_THREAD, TRACK_PARENT, TRACK_COUNTER = 8 };
enum { TASK_PID = 1, TASK_TID, TASK_THREAD_NAME = 5, TASK_PROCESS_NAME };
enum { SLICE_TYPE = 9, SLICE_NAME_ID, SLICE_TRACK, SLICE_NAME = 23, SLICE_VALUE = 30, SLICE_FLOW = 47,
       SLICE_ENDS_FLOW };
enum { SLICE_BEGIN = 1, SLICE_END, SLICE_INSTANT, SLICE_COUNTER };
// clang-format on

/* The top byte of a track's uuid. */
enum track_kind {
    KIND_PROCESS = 1,
    KIND_THREAD,
    KIND_CALLS,
    KIND_NAMED,
    KIND_SPANS,
    KIND_STATES,
};

enum {
    TRACK_SEQUENCE = 1, /* of all but perf samples, which have one for each event after it */
    COUNTED_CPUS = 8192,
    MAX_NESTING = 250, /* past 255 slices, Perfetto drops a begin but applies its end */
};

/* A sample, a marker or a sensor's reading. */
struct moment {
    uint64_t time;
    uint64_t value; /* the period, or the reading */
    uint32_t what;  /* the stack, or an index into `texts` */
    thread_id thread;
    uint32_t cpu;
    uint32_t event_type : 24;
    uint32_t kind : 8;
};

/* The slices that are open on one track. */
struct calls {
    uint64_t uuid;
    uint64_t time;
    node_id node;
};

struct perfetto {
    FILE *file;
    struct profile profile;
    const struct catalog *catalog;
    VEC(struct moment) moments;
    size_t first_input_moments;
    struct string_table texts;

    struct proto out;
    struct map defined; /* tracks by uuid, and interned entries by sequence, field and id */
    VEC(struct calls) calls;
    struct keyed_sums counts; /* the periods so far, by CPU and event */
    VEC(label_id) path;
    struct buffer scratch;
    bool has_clocks;
    bool has_cut_calls;
    bool failed;
};

void perfetto_begin_packet(struct perfetto *writer, uint32_t sequence, unsigned flags);
/* Ends every field that is open in the packet too. */
void perfetto_end_packet(struct perfetto *writer);
/* True only the first time. */
bool perfetto_is_new(struct perfetto *writer, uint64_t key);
uint64_t perfetto_uuid(enum track_kind kind, uint64_t id);
void perfetto_begin_track(struct perfetto *writer, uint64_t uuid);
/* Gives the uuid of the thread's track. Only the first call for a task names it. */
uint64_t perfetto_define_task(struct perfetto *writer, thread_id id, enum track_kind kind);
void perfetto_begin_track_event(struct perfetto *writer, uint64_t uuid, uint64_t time, unsigned type);

/* perfetto_activity.c */
void perfetto_put_activity(struct perfetto *writer);
