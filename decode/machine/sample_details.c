/* A sample's branches, counters, registers and other fields. */
#include "decode/machine/delivery.h" /* HOT FILE: the build compiles it for speed. */

static frame_id any_frame(struct machine *machine, const struct task *task, uint64_t address)
{
    const bool is_kernel = machine_is_kernel_address(machine, address);
    const struct frame frame =
        is_kernel ? kernel_frame(machine, address, false) : user_frame(machine, task, address, false);
    return catalog_frame(machine->config.catalog, &frame);
}

static bool add_branches(struct delivery *delivery)
{
    struct machine *machine = delivery->machine;
    machine->branches.count = 0;
    for (struct cursor cursor = cursor_over(delivery->sample->branches); cursor_left(&cursor);) {
        struct branch branch = {.from_address = cursor_u64(&cursor)};
        branch.to_address = cursor_u64(&cursor);
        branch.flags = cursor_u64(&cursor);
        branch.from = any_frame(machine, delivery->task, branch.from_address);
        branch.to = any_frame(machine, delivery->task, branch.to_address);
        if (!VEC_PUSH(&machine->branches, branch))
            return false;
    }
    delivery->detail.branches = machine->branches.items;
    delivery->detail.branch_count = machine->branches.count;
    return true;
}

static bool add_counters(struct delivery *delivery)
{
    struct machine *machine = delivery->machine;
    const struct perf_attr *attr = &delivery->stream->config.attr;
    /* Each thread's copy of an inherited event has the id of the original, and a total of its own. */
    struct counter_totals *totals = attr->flags & ATTR_INHERIT ? &delivery->task->totals : &machine->totals;
    machine->counters.count = 0;
    for (size_t i = 0; i < delivery->sample->counter_count; i++) {
        const struct perf_counter counter = perf_counter_at(attr, delivery->sample, i);
        const struct stream *owner = counter.id ? machine_stream_by_id(machine, counter.id) : NULL;
        if (!owner && i == 0)
            owner = delivery->stream;
        if (!owner || !has_event_type(owner))
            continue;
        struct counter_value value = {owner->event_type, counter.value};
        const uint64_t id =
            counter.id ? counter.id : hash_pair(delivery->sample->origin.id, delivery->sample->origin.cpu);
        if (!counter_totals_advance(totals, id, &value.value) || !VEC_PUSH(&machine->counters, value))
            return false;
    }
    delivery->detail.counters = machine->counters.items;
    delivery->detail.counter_count = machine->counters.count;
    return true;
}

static void add_user_registers(struct delivery *delivery)
{
    const struct register_set *sampled = &delivery->sample->user_registers;
    const uint64_t mask = sampled->mask & delivery->stream->config.kept_user_registers;
    size_t count = 0;
    for (uint64_t left = mask; left; left &= left - 1) {
        const uint64_t lower_bits = (left & -left) - 1;
        delivery->machine->kept_registers[count++] =
            word_at(sampled->values, __builtin_popcountll(sampled->mask & lower_bits));
    }
    delivery->detail.user_registers = (struct register_set){
        mask, {(const uint8_t *)delivery->machine->kept_registers, count * WORD}, sampled->is_32_bit};
}

bool delivery_add_details(struct delivery *delivery, const struct sample_detail **result)
{
    struct sample_detail *detail = &delivery->detail;
    const struct perf_sample *sample = delivery->sample;
    if (!add_branches(delivery) || !add_counters(delivery))
        return false;
    add_user_registers(delivery);
    detail->field_mask = sample->field_mask;
    memcpy(detail->fields, sample->fields, sizeof detail->fields);
    detail->interrupt_registers = sample->interrupt_registers;
    detail->raw = sample->raw;
    detail->aux = sample->aux;
    const bool any = detail->field_mask || detail->branch_count || detail->counter_count ||
                     detail->user_registers.mask || detail->interrupt_registers.mask || detail->raw.size ||
                     detail->aux.size || detail->failed_unwind;
    *result = any ? detail : NULL;
    return true;
}
