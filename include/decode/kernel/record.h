/* The layouts of the kernel's records. Parsing copies nothing: the results point into the record. */
#pragma once

#include "decode/kernel/abi.h"
#include "decode/model/event.h"

struct perf_record {
    uint32_t type;
    uint16_t misc;
    struct bytes body; /* what follows the header */
};

/* Who, when and where: in a sample, and at the end of other records under ATTR_SAMPLE_ID_ALL. */
struct record_origin {
    uint32_t pid; /* these three are UINT32_MAX when absent */
    uint32_t tid;
    uint32_t cpu;
    uint64_t time;
    uint64_t id;
};

struct perf_sample {
    struct record_origin origin;
    uint16_t misc;
    uint64_t address;
    uint64_t period;
    uint32_t field_mask;
    uint64_t fields[FIELD_COUNT];
    struct bytes counters; /* see perf_counter_at */
    size_t counter_count;
    struct bytes chain; /* eight bytes an entry, context markers included */
    struct bytes raw;
    struct bytes branches; /* PERF_BRANCH_SIZE bytes each: from, to, flags */
    struct register_set user_registers;
    struct register_set interrupt_registers;
    struct bytes stack_slot; /* all that the kernel reserved */
    struct bytes stack;      /* its valid part */
    struct bytes aux;
};

enum {
    PERF_BRANCH_SIZE = 24
};

/* Takes the next record. Gives false, and fails the cursor, when it is cut short or its size is impossible.
 */
bool perf_next_record(struct cursor *cursor, struct perf_record *record);

/* These two give false when the record is too short for what `attr` promises. */
bool perf_parse_sample(const struct perf_attr *attr, const struct perf_record *record,
                       struct perf_sample *sample);
/* For any record. `payload` is the body without the origin at its end. */
bool perf_parse_origin(const struct perf_attr *attr, const struct perf_record *record,
                       struct record_origin *origin, struct bytes *payload);

/* The type of an attr's samples. It borrows the two strings. */
struct event_type perf_event_type(const char *name, const char *format, const struct perf_attr *attr);

/* The id of the event that wrote a record, or 0. Any attr of the recording will do, as all agree on its
 * place. */
uint64_t perf_record_id(const struct perf_attr *attr, const struct perf_record *record);

struct perf_counter {
    uint64_t value;
    uint64_t id; /* 0 without READ_ID */
};
struct perf_counter perf_counter_at(const struct perf_attr *attr, const struct perf_sample *sample,
                                    size_t index);

struct perf_mapping {
    struct mapped_file file;
    uint32_t protection; /* mmap's */
    bool is_kernel;
    bool is_data;
};
/* For MMAP and MMAP2, from the payload that perf_parse_origin gives. False when that is too short. */
bool perf_parse_mapping(const struct perf_record *record, struct bytes payload, struct perf_mapping *mapping);
