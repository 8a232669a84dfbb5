/* The optional parts of a sample: a mask of those that are present, then each in the order of its bit. */
#include "decode/trace/coding.h"

enum detail_part {
    PART_FIELDS = 1 << 0,
    PART_BRANCHES = 1 << 1,
    PART_COUNTERS = 1 << 2,
    PART_USER_REGISTERS = 1 << 3,
    PART_INTERRUPT_REGISTERS = 1 << 4,
    PART_RAW = 1 << 5,
    PART_AUX = 1 << 6,
    PART_FAILED_UNWIND = 1 << 7,
};

enum {
    UNWIND_STACK_REQUESTED = 1,
    UNWIND_CHAIN_IS_FULL = 2
};
enum {
    MAX_LIST_LENGTH = 1 << 16
};

static size_t get_length(struct cursor *in)
{
    const uint64_t length = cursor_uleb(in);
    if (length > MAX_LIST_LENGTH)
        cursor_fail(in);
    return in->failed ? 0 : length;
}

static void encode_fields(const struct sample_detail *detail, struct buffer *numbers)
{
    buffer_uleb(numbers, detail->field_mask);
    for (unsigned field = 0; field < FIELD_COUNT; field++)
        if (detail->field_mask & BIT(field))
            buffer_uleb(numbers, detail->fields[field]);
}

static void decode_fields(struct cursor *numbers, struct sample_detail *detail)
{
    const uint64_t mask = cursor_uleb(numbers);
    detail->field_mask = bit_field(mask, 0, FIELD_COUNT);
    for (uint64_t left = mask; left; left &= left - 1) {
        const unsigned field = __builtin_ctzll(left);
        const uint64_t value = cursor_uleb(numbers);
        if (field < FIELD_COUNT)
            detail->fields[field] = value;
    }
}

static void encode_branches(const struct sample_detail *detail, struct buffer *numbers)
{
    buffer_uleb(numbers, detail->branch_count);
    uint64_t last = 0;
    for (size_t i = 0; i < detail->branch_count; i++) {
        const struct branch *branch = &detail->branches[i];
        put_signed(numbers, branch->to_address - last);
        put_signed(numbers, branch->from_address - branch->to_address);
        buffer_uleb(numbers, branch->from);
        buffer_uleb(numbers, branch->to);
        buffer_uleb(numbers, branch->flags);
        last = branch->from_address;
    }
}

static void decode_branches(struct event_decoder *decoder, struct cursor *numbers)
{
    struct branch branch = {0};
    decoder->branches.count = 0;
    for (size_t left = get_length(numbers); left && !numbers->failed; left--) {
        branch.to_address = branch.from_address + get_signed(numbers);
        branch.from_address = branch.to_address + get_signed(numbers);
        branch.from = map_get(&decoder->ids->frames, cursor_uleb(numbers));
        branch.to = map_get(&decoder->ids->frames, cursor_uleb(numbers));
        branch.flags = cursor_uleb(numbers);
        decoder->ids->catalog->failed |= !VEC_PUSH(&decoder->branches, branch);
    }
    decoder->detail.branches = decoder->branches.items;
    decoder->detail.branch_count = decoder->branches.count;
}

static void encode_counters(const struct sample_detail *detail, struct buffer *numbers)
{
    buffer_uleb(numbers, detail->counter_count);
    for (size_t i = 0; i < detail->counter_count; i++) {
        buffer_uleb(numbers, detail->counters[i].event_type);
        buffer_uleb(numbers, detail->counters[i].value);
    }
}

static void decode_counters(struct event_decoder *decoder, struct cursor *numbers)
{
    decoder->counters.count = 0;
    for (size_t left = get_length(numbers); left && !numbers->failed; left--) {
        const uint32_t event_type = id_maps_event_type(decoder->ids, cursor_uleb(numbers));
        const struct counter_value counter = {event_type, cursor_uleb(numbers)};
        decoder->ids->catalog->failed |= !VEC_PUSH(&decoder->counters, counter);
    }
    decoder->detail.counters = decoder->counters.items;
    decoder->detail.counter_count = decoder->counters.count;
}

static void encode_registers(const struct register_set *registers, struct buffer *columns)
{
    buffer_uleb(&columns[EVENTS_NUMBERS], registers->mask);
    buffer_uleb(&columns[EVENTS_NUMBERS], registers->is_32_bit);
    put_bytes(&columns[EVENTS_DATA], registers->values);
}

static struct register_set decode_registers(struct cursor *columns)
{
    struct register_set registers = {.mask = cursor_uleb(&columns[EVENTS_NUMBERS])};
    registers.is_32_bit = cursor_uleb(&columns[EVENTS_NUMBERS]) & 1;
    registers.values = get_bytes(&columns[EVENTS_DATA]);
    if (registers.values.size < sizeof(uint64_t) * __builtin_popcountll(registers.mask))
        cursor_fail(&columns[EVENTS_DATA]);
    return registers;
}

static void encode_failed_unwind(struct event_encoder *encoder, const struct failed_unwind *failed)
{
    struct buffer *numbers = &encoder->columns[EVENTS_NUMBERS];
    buffer_uleb(numbers, failed->user_frames);
    buffer_uleb(numbers, failed->kernel->id);
    buffer_uleb(numbers, failed->pac_mask);
    buffer_uleb(numbers, (failed->stack_requested ? UNWIND_STACK_REQUESTED : 0) |
                             (failed->chain_is_full ? UNWIND_CHAIN_IS_FULL : 0));
    encode_registers(&failed->registers, encoder->columns);
    put_bytes(&encoder->columns[EVENTS_DATA], failed->stack);
    put_bytes(&encoder->columns[EVENTS_DATA], failed->chain);
    const size_t count = MIN_OF(failed->space->mappings.count, MAX_LIST_LENGTH);
    buffer_uleb(numbers, count);
    for (size_t i = 0; i < count; i++) {
        const struct mapping *mapping = &failed->space->mappings.items[i];
        buffer_uleb(numbers, mapping->start);
        buffer_uleb(numbers, mapping->end - mapping->start);
        buffer_uleb(numbers, mapping->offset);
        buffer_uleb(numbers, mapping->image->id);
        table_encoder_need_image(encoder->tables, encoder->catalog, mapping->image->id);
    }
}

static void decode_mappings(struct event_decoder *decoder, struct cursor *numbers)
{
    struct catalog *catalog = decoder->ids->catalog;
    uint64_t last_end = 0;
    decoder->space.mappings.count = 0;
    for (size_t left = get_length(numbers); left && !numbers->failed; left--) {
        struct mapping mapping = {.start = cursor_uleb(numbers)};
        mapping.end = mapping.start + cursor_uleb(numbers);
        mapping.offset = cursor_uleb(numbers);
        mapping.image = image_set_get(catalog->images, map_get(&decoder->ids->images, cursor_uleb(numbers)));
        if (mapping.image && mapping.start >= last_end)
            catalog->failed |= !address_space_map(&decoder->space, &mapping);
        last_end = MAX_OF(last_end, mapping.end);
    }
}

static void decode_failed_unwind(struct event_decoder *decoder, struct cursor *numbers)
{
    struct failed_unwind *failed = &decoder->failed_unwind;
    failed->user_frames = get_length(numbers);
    failed->kernel = arch_by_id(cursor_uleb(numbers));
    failed->pac_mask = cursor_uleb(numbers);
    const uint64_t flags = cursor_uleb(numbers);
    failed->stack_requested = flags & UNWIND_STACK_REQUESTED;
    failed->chain_is_full = flags & UNWIND_CHAIN_IS_FULL;
    failed->registers = decode_registers(decoder->columns);
    failed->stack = get_bytes(&decoder->columns[EVENTS_DATA]);
    failed->chain = get_bytes(&decoder->columns[EVENTS_DATA]);
    failed->space = &decoder->space;
    decode_mappings(decoder, numbers);
    decoder->detail.failed_unwind = failed;
}

static unsigned parts_of(const struct sample_detail *detail)
{
    return (detail->field_mask ? PART_FIELDS : 0) | (detail->branch_count ? PART_BRANCHES : 0) |
           (detail->counter_count ? PART_COUNTERS : 0) |
           (detail->user_registers.mask ? PART_USER_REGISTERS : 0) |
           (detail->interrupt_registers.mask ? PART_INTERRUPT_REGISTERS : 0) |
           (detail->raw.size ? PART_RAW : 0) | (detail->aux.size ? PART_AUX : 0) |
           (detail->failed_unwind ? PART_FAILED_UNWIND : 0);
}

void detail_encode(struct event_encoder *encoder, const struct sample_detail *detail)
{
    struct buffer *numbers = &encoder->columns[EVENTS_NUMBERS];
    const unsigned parts = parts_of(detail);
    buffer_uleb(numbers, parts);
    if (parts & PART_FIELDS)
        encode_fields(detail, numbers);
    if (parts & PART_BRANCHES)
        encode_branches(detail, numbers);
    if (parts & PART_COUNTERS)
        encode_counters(detail, numbers);
    if (parts & PART_USER_REGISTERS)
        encode_registers(&detail->user_registers, encoder->columns);
    if (parts & PART_INTERRUPT_REGISTERS)
        encode_registers(&detail->interrupt_registers, encoder->columns);
    if (parts & PART_RAW)
        put_bytes(&encoder->columns[EVENTS_DATA], detail->raw);
    if (parts & PART_AUX)
        put_bytes(&encoder->columns[EVENTS_DATA], detail->aux);
    if (detail->failed_unwind)
        encode_failed_unwind(encoder, detail->failed_unwind);
}

void detail_decode(struct event_decoder *decoder)
{
    struct cursor *numbers = &decoder->columns[EVENTS_NUMBERS];
    struct sample_detail *detail = &decoder->detail;
    const uint64_t parts = cursor_uleb(numbers);
    *detail = (struct sample_detail){0};
    if (parts & PART_FIELDS)
        decode_fields(numbers, detail);
    if (parts & PART_BRANCHES)
        decode_branches(decoder, numbers);
    if (parts & PART_COUNTERS)
        decode_counters(decoder, numbers);
    if (parts & PART_USER_REGISTERS)
        detail->user_registers = decode_registers(decoder->columns);
    if (parts & PART_INTERRUPT_REGISTERS)
        detail->interrupt_registers = decode_registers(decoder->columns);
    if (parts & PART_RAW)
        detail->raw = get_bytes(&decoder->columns[EVENTS_DATA]);
    if (parts & PART_AUX)
        detail->aux = get_bytes(&decoder->columns[EVENTS_DATA]);
    if (parts & PART_FAILED_UNWIND)
        decode_failed_unwind(decoder, numbers);
}
