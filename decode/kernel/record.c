#include "decode/kernel/record.h" /* HOT FILE: the build compiles it for speed. */

#include "base/parse.h"

#include <sys/mman.h>
#include <sys/sysmacros.h>

enum {
    KERNEL_BUILD_ID_SIZE = 20
};

#define ORIGIN_FIELDS \
    (SAMPLE_TID | SAMPLE_TIME | SAMPLE_ID | SAMPLE_STREAM_ID | SAMPLE_CPU | SAMPLE_IDENTIFIER)

static const struct record_origin unknown_origin = {.pid = UINT32_MAX, .tid = UINT32_MAX, .cpu = NO_CPU};

/* The size of one eight-byte word for each set bit. */
static size_t words_size(uint64_t mask)
{
    return sizeof(uint64_t) * __builtin_popcountll(mask);
}

static uint64_t word_if(struct cursor *cursor, uint64_t present)
{
    return present ? cursor_u64(cursor) : 0;
}

bool perf_next_record(struct cursor *cursor, struct perf_record *record)
{
    record->type = cursor_u32(cursor);
    record->misc = cursor_u16(cursor);
    const uint64_t size = cursor_u16(cursor);
    record->body = cursor_bytes(cursor, size - RECORD_HEADER_SIZE);
    return !cursor->failed;
}

static void read_task_and_time(struct cursor *cursor, uint64_t type, struct record_origin *origin)
{
    if (type & SAMPLE_TID) {
        origin->pid = cursor_u32(cursor);
        origin->tid = cursor_u32(cursor);
    }
    origin->time = word_if(cursor, type & SAMPLE_TIME);
}

static void read_id_and_cpu(struct cursor *cursor, uint64_t type, struct record_origin *origin)
{
    if (type & SAMPLE_ID)
        origin->id = cursor_u64(cursor);
    word_if(cursor, type & SAMPLE_STREAM_ID);
    if (type & SAMPLE_CPU)
        origin->cpu = cursor_u64(cursor);
}

static inline void read_sample_start(struct cursor *cursor, uint64_t type, struct record_origin *origin,
                                     uint64_t *address, uint64_t *data_address)
{
    origin->id = word_if(cursor, type & SAMPLE_IDENTIFIER);
    *address = word_if(cursor, type & SAMPLE_IP);
    read_task_and_time(cursor, type, origin);
    *data_address = word_if(cursor, type & SAMPLE_ADDR);
    read_id_and_cpu(cursor, type, origin);
}

bool perf_parse_origin(const struct perf_attr *attr, const struct perf_record *record,
                       struct record_origin *origin, struct bytes *payload)
{
    const uint64_t type = attr->sample_type;
    struct cursor cursor = cursor_over(record->body);
    *origin = unknown_origin;
    *payload = record->body;
    if (record->type == RECORD_SAMPLE) {
        uint64_t unused;
        read_sample_start(&cursor, type, origin, &unused, &unused);
    } else if (attr->flags & ATTR_SAMPLE_ID_ALL) {
        *payload = cursor_bytes(&cursor, (uint64_t)record->body.size - words_size(type & ORIGIN_FIELDS));
        read_task_and_time(&cursor, type, origin);
        read_id_and_cpu(&cursor, type, origin);
        if (type & SAMPLE_IDENTIFIER)
            origin->id = cursor_u64(&cursor);
    }
    return !cursor.failed;
}

uint64_t perf_record_id(const struct perf_attr *attr, const struct perf_record *record)
{
    const uint64_t type = attr->sample_type;
    const bool is_sample = record->type == RECORD_SAMPLE;
    if (!(type & (SAMPLE_IDENTIFIER | SAMPLE_ID)) || (!is_sample && !(attr->flags & ATTR_SAMPLE_ID_ALL)))
        return 0;
    const uint64_t others =
        is_sample ? SAMPLE_IP | SAMPLE_TID | SAMPLE_TIME | SAMPLE_ADDR : SAMPLE_STREAM_ID | SAMPLE_CPU;
    const size_t from_edge = type & SAMPLE_IDENTIFIER ? 0 : words_size(type & others);
    const uint64_t offset = is_sample ? from_edge : record->body.size - sizeof(uint64_t) - from_edge;
    struct cursor cursor = cursor_at(record->body, offset);
    return cursor_u64(&cursor);
}

static size_t counter_size(uint64_t format)
{
    const uint64_t times = format & READ_GROUP ? 0 : READ_TIME_ENABLED | READ_TIME_RUNNING;
    return sizeof(uint64_t) + words_size(format & (times | READ_ID | READ_LOST));
}

static void read_counters(struct cursor *cursor, uint64_t format, struct perf_sample *sample)
{
    uint64_t count = 1;
    if (format & READ_GROUP) {
        count = cursor_u64(cursor);
        cursor_skip(cursor, words_size(format & (READ_TIME_ENABLED | READ_TIME_RUNNING)));
    }
    sample->counters = cursor_array(cursor, count, counter_size(format));
    sample->counter_count = cursor->failed ? 0 : count;
}

struct perf_counter perf_counter_at(const struct perf_attr *attr, const struct perf_sample *sample,
                                    size_t index)
{
    const uint64_t format = attr->read_format;
    struct cursor cursor = cursor_at(sample->counters, index * counter_size(format));
    struct perf_counter counter = {.value = cursor_u64(&cursor)};
    if (!(format & READ_GROUP))
        cursor_skip(&cursor, words_size(format & (READ_TIME_ENABLED | READ_TIME_RUNNING)));
    counter.id = word_if(&cursor, format & READ_ID);
    return counter;
}

static struct bytes read_branches(struct cursor *cursor, uint64_t branch_type)
{
    const uint64_t count = cursor_u64(cursor);
    word_if(cursor, branch_type & BRANCH_HW_INDEX);
    const struct bytes branches = cursor_array(cursor, count, PERF_BRANCH_SIZE);
    if (branch_type & BRANCH_COUNTERS)
        cursor_array(cursor, count, sizeof(uint64_t));
    return branches;
}

static struct register_set read_registers(struct cursor *cursor, uint64_t mask)
{
    const uint64_t abi = cursor_u64(cursor);
    if (abi == REGS_ABI_NONE)
        return (struct register_set){0};
    return (struct register_set){mask, cursor_bytes(cursor, words_size(mask)), abi == REGS_ABI_32};
}

static void read_stack(struct cursor *cursor, struct perf_sample *sample)
{
    sample->stack_slot = cursor_bytes(cursor, cursor_u64(cursor));
    const uint64_t valid = word_if(cursor, sample->stack_slot.size);
    sample->stack = (struct bytes){sample->stack_slot.data, MIN_OF(valid, sample->stack_slot.size)};
}

static void read_field(struct cursor *cursor, uint64_t present, enum sample_field field, size_t size,
                       struct perf_sample *sample)
{
    if (!present)
        return;
    sample->fields[field] = cursor_uint(cursor, size);
    sample->field_mask |= 1U << field;
}

static void read_weights(struct cursor *cursor, uint64_t type, struct perf_sample *sample)
{
    const uint64_t in_parts = type & SAMPLE_WEIGHT_STRUCT;
    read_field(cursor, type & (SAMPLE_WEIGHT | SAMPLE_WEIGHT_STRUCT), FIELD_LATENCY, in_parts ? 4 : 8,
               sample);
    read_field(cursor, in_parts, FIELD_INSTRUCTION_LATENCY, 2, sample);
    read_field(cursor, in_parts, FIELD_THIRD_LATENCY, 2, sample);
}

bool perf_parse_sample(const struct perf_attr *attr, const struct perf_record *record,
                       struct perf_sample *sample)
{
    const uint64_t type = attr->sample_type;
    struct cursor cursor = cursor_over(record->body);
    *sample = (struct perf_sample){.origin = unknown_origin, .misc = record->misc};
    read_sample_start(&cursor, type, &sample->origin, &sample->address, &sample->fields[FIELD_ADDRESS]);
    if (type & SAMPLE_ADDR)
        sample->field_mask = 1U << FIELD_ADDRESS;
    if (type & SAMPLE_PERIOD)
        sample->period = cursor_u64(&cursor);
    else
        sample->period = attr->flags & ATTR_FREQ ? 1 : attr->sample_period;
    if (type & SAMPLE_READ)
        read_counters(&cursor, attr->read_format, sample);
    if (type & SAMPLE_CALLCHAIN)
        sample->chain = cursor_array(&cursor, cursor_u64(&cursor), sizeof(uint64_t));
    if (type & SAMPLE_RAW)
        sample->raw = cursor_bytes(&cursor, cursor_u32(&cursor));
    if (type & SAMPLE_BRANCH_STACK)
        sample->branches = read_branches(&cursor, attr->branch_sample_type);
    if (type & SAMPLE_REGS_USER)
        sample->user_registers = read_registers(&cursor, attr->sample_regs_user);
    if (type & SAMPLE_STACK_USER)
        read_stack(&cursor, sample);
    read_weights(&cursor, type, sample);
    read_field(&cursor, type & SAMPLE_DATA_SRC, FIELD_DATA_SOURCE, 8, sample);
    read_field(&cursor, type & SAMPLE_TRANSACTION, FIELD_TRANSACTION, 8, sample);
    if (type & SAMPLE_REGS_INTR)
        sample->interrupt_registers = read_registers(&cursor, attr->sample_regs_intr);
    read_field(&cursor, type & SAMPLE_PHYS_ADDR, FIELD_PHYSICAL_ADDRESS, 8, sample);
    read_field(&cursor, type & SAMPLE_CGROUP, FIELD_CGROUP, 8, sample);
    read_field(&cursor, type & SAMPLE_DATA_PAGE_SIZE, FIELD_DATA_PAGE_SIZE, 8, sample);
    read_field(&cursor, type & SAMPLE_CODE_PAGE_SIZE, FIELD_CODE_PAGE_SIZE, 8, sample);
    if (type & SAMPLE_AUX)
        sample->aux = cursor_bytes(&cursor, cursor_u64(&cursor));
    return !cursor.failed;
}

static void read_file_identity(struct cursor *cursor, uint16_t misc, struct mapped_file *file)
{
    if (misc & MISC_MMAP_BUILD_ID) {
        const uint8_t size = cursor_u32(cursor);
        file->build_id.size = MIN_OF(size, KERNEL_BUILD_ID_SIZE);
        cursor_copy(cursor, file->build_id.bytes, KERNEL_BUILD_ID_SIZE);
        return;
    }
    const uint32_t major_number = cursor_u32(cursor);
    const uint32_t minor_number = cursor_u32(cursor);
    file->device = makedev(major_number, minor_number);
    file->inode = cursor_u64(cursor);
    cursor_skip(cursor, sizeof(uint64_t));
}

bool perf_parse_mapping(const struct perf_record *record, struct bytes payload, struct perf_mapping *mapping)
{
    struct cursor cursor = cursor_over(payload);
    struct mapped_file file = {.pid = cursor_u32(&cursor)};
    const bool is_data = record->misc & MISC_MMAP_DATA;
    uint32_t protection = is_data ? PROT_READ : PROT_READ | PROT_EXEC;
    cursor_skip(&cursor, sizeof(uint32_t));
    file.start = cursor_u64(&cursor);
    if (__builtin_add_overflow(file.start, cursor_u64(&cursor), &file.end))
        file.end = UINT64_MAX;
    file.offset = cursor_u64(&cursor);
    if (record->type == RECORD_MMAP2) {
        read_file_identity(&cursor, record->misc, &file);
        protection = cursor_u32(&cursor);
        cursor_skip(&cursor, sizeof(uint32_t));
    }
    file.path = cursor_string(&cursor);
    const bool is_kernel = (record->misc & MISC_MODE_MASK) == MODE_KERNEL || file.pid == UINT32_MAX;
    *mapping = (struct perf_mapping){file, protection, is_kernel, is_data};
    return !cursor.failed;
}

struct event_type perf_event_type(const char *name, const char *format, const struct perf_attr *attr)
{
    const bool is_cycles = attr->type == PERF_TYPE_HARDWARE && (uint32_t)attr->config == PERF_HW_CYCLES;
    const bool is_frequency = attr->flags & ATTR_FREQ;
    /* SPE's PMU has no fixed type number, so its name in sysfs is all that identifies it. */
    return (struct event_type){.name = name,
                               .format = format,
                               .kind = is_cycles || attr_is_clock(attr) ? TYPE_ON_CPU : TYPE_COUNT,
                               .unit = attr_is_clock(attr) ? UNIT_NANOSECONDS : UNIT_EVENTS,
                               .origin = text_starts_with(name, SPE_PMU) ? ORIGIN_SPE : ORIGIN_SAMPLER,
                               .frequency = is_frequency ? attr->sample_period : 0,
                               .period = is_frequency ? 0 : attr->sample_period,
                               .has_branch_stacks = attr->sample_type & SAMPLE_BRANCH_STACK,
                               .strobes_trace = attr->aux_action};
}
