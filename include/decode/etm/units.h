/* The trace units of a recording, and which of them each trace ID in a buffer belongs to. */
#pragma once

#include "base/buffer.h"
#include "base/error.h"
#include "base/vec.h"
#include "decode/etm/config.h"
#include "decode/etm/frames.h"

/* Each starts a unit's part of an AUXTRACE_INFO record. */
#define ETM_MAGIC_ETM3 UINT64_C(0x3030303030303030)
#define ETM_MAGIC_ETM4 UINT64_C(0x4040404040404040)
#define ETM_MAGIC_ETE UINT64_C(0x5050505050505050)

enum {
    ETM_MAX_UNITS = 8192,
    ETM_WORLDS = 8 /* four exception levels, secure and not */
};

struct etm_unit {
    struct etm_config config;
    char name[32];
    char other_protocol[16]; /* "" for ETMv4 and ETE */
    uint32_t cpu;
    uint8_t trace_id;
    bool was_met; /* the trace holds bytes of this unit, in that other protocol */
    uint32_t sink;
    uint64_t announcement;       /* the order of its latest HW_ID record, from 1; 0 without one */
    uint64_t hardware_id;        /* that record's word */
    uint32_t spaces[ETM_WORLDS]; /* in a trace folder: its core's memory, by etm_world */
};

/* A zeroed table is empty. */
struct etm_units {
    VEC(struct etm_unit) all;
    struct buffer info;     /* the AUXTRACE_INFO record that they came from */
    bool count_system_time; /* every unit's timestamps come from the architected timer */
    bool ids_are_dynamic;   /* the kernel chooses trace IDs, and the header's are only a guess */
    uint64_t announcements;
};

/* By trace ID: an index into the units, plus 1; or 0. */
struct etm_routes {
    uint16_t units[ETM_FIRST_RESERVED_ID];
};

/* Replaces the units with those of an AUXTRACE_INFO record, from perf (versions 0 to 2) or simpleperf. */
enum status etm_units_parse(struct etm_units *units, struct bytes info, struct error *error);
/* Takes the word of an AUX_OUTPUT_HW_ID record. */
void etm_units_announce(struct etm_units *units, uint32_t cpu, uint64_t word);
/* Routes a buffer that `cpu` closed, which may be NO_CPU. A raw buffer always gets a unit, if there is any.
 */
struct etm_routes etm_units_route(const struct etm_units *units, uint32_t cpu, bool is_raw);

static inline unsigned etm_world(unsigned level, bool is_non_secure)
{
    return level * 2 + is_non_secure;
}
