/* A stand-in for what the board's real drivers cannot give: TRBE, SPE, trace in samples, cycle counts and
 * kernel code. It registers `cs_etm` and `arm_spe_0` with the real layout in sysfs, and writes through the
 * kernel's own AUX buffers. Like those drivers, it ends a run with an interrupt when its room is used up.
 *
 * A test writes a known execution, as steps, to /dev/trace_stand_in. The traced program then calls
 * ioctl(fd, PLAY_SEGMENT, N) as it goes, and whichever trace event is running on its CPU traces the steps of
 * segment N, under that event's real terms. */
#pragma once

#include <linux/perf_event.h>

enum {
    PLAY_SEGMENT = 0xe700,
    SINK_TRBE = 0x2000 /* plus the CPU */
};

/* The bits of an event's config. */
enum {
    TERM_CYCLE_COUNTS = 12,
    TERM_CONTEXT_ID = 14,
    TERM_TIMESTAMPS = 28
};

enum step_end {
    END_NOT_TAKEN,
    END_BARRIER,
    END_JUMP,
    END_CALL,
    END_INDIRECT_JUMP,
    END_INDIRECT_CALL,
    END_SYSTEM_CALL,
    END_INTERRUPT
};

/* Straight-line A64 code. A segment's last step ends with an exception. */
struct step {
    u64 start;
    u64 end;
    u32 segment;
    u16 how; /* an enum step_end */
    u16 level;
};

/* Where a trace unit's bytes go: a ring that keeps the newest, or with `stops_when_full` the oldest. */
struct sink {
    u8 *data;
    size_t size; /* a power of two */
    size_t written;
    bool stops_when_full;
};

struct encoder {
    const struct perf_event *event;
    struct sink *sink;
    bool gives_thread_id;

    size_t since_sync;
    bool is_synced;
    bool is_on;
    u64 cycles;
};

/* encoder.c */
void encode_etm(struct encoder *encoder, const struct step *steps, size_t count);
void encode_spe(struct encoder *encoder, const struct step *steps, size_t count);

/* sysfs.c */
extern const struct attribute_group *etm_groups[];
extern const struct attribute_group *spe_groups[];
int units_publish(struct device *pmu);
void units_withdraw(void);
