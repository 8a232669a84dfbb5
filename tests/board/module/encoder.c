/* Steps in, ETE or SPE packets out. */
#include "stand_in.h"

#include <asm/arch_timer.h>

enum {
    SYNC_PERIOD = 256,
    EXCEPTION_CALL = 2,
    EXCEPTION_IRQ = 14
};

static void store(struct sink *sink, u8 byte)
{
    if (!sink->stops_when_full || sink->written < sink->size)
        sink->data[sink->written & (sink->size - 1)] = byte;
    sink->written++;
}

static void put(struct encoder *encoder, u64 value, size_t size)
{
    for (encoder->since_sync += size; size--; value >>= 8)
        store(encoder->sink, value);
}

static bool has_term(const struct encoder *encoder, unsigned bit)
{
    return encoder->event->attr.config >> bit & 1;
}

static void put_address(struct encoder *encoder, u8 header, u64 address)
{
    put(encoder, header, 1);
    put(encoder, (address >> 2 & 0x7f) | (address >> 9 & 0x7f) << 8 | address >> 16 << 16, sizeof address);
}

static void put_stamp(struct encoder *encoder)
{
    if (has_term(encoder, TERM_CYCLE_COUNTS) && encoder->cycles) {
        put(encoder, 0x0e, 1);
        for (; encoder->cycles >= 0x80; encoder->cycles >>= 7)
            put(encoder, encoder->cycles | 0x80, 1);
        put(encoder, encoder->cycles, 1);
    }
    encoder->cycles = 0;
    if (!has_term(encoder, TERM_TIMESTAMPS))
        return;
    const u64 now = __arch_counter_get_cntvct();
    put(encoder, 0x02, 1);
    for (unsigned shift = 0; shift < 56; shift += 7)
        put(encoder, now >> shift | 0x80, 1);
    put(encoder, now >> 56, 1);
}

/* A sync point, a Trace On, or both; and then where the core is. */
static void put_position(struct encoder *encoder, const struct step *step)
{
    const bool has_context_id = has_term(encoder, TERM_CONTEXT_ID);
    if (!encoder->is_synced) {
        put(encoder, 0, 8);
        put(encoder, 0x80000000, 4);
        put(encoder, 0x0101 | has_term(encoder, TERM_CYCLE_COUNTS) << 16, 3);
        encoder->since_sync = 0;
    }
    if (!encoder->is_on)
        put(encoder, 0x04, 1);
    put_address(encoder, 0x85, step->start);
    put(encoder, step->level | 0x30 | has_context_id << 7, 1);
    if (has_context_id)
        put(encoder, encoder->gives_thread_id ? task_pid_nr(current) : 0, 4);
    put_stamp(encoder);
    encoder->is_synced = encoder->is_on = true;
}

static void put_branch(struct encoder *encoder, const struct step *step, u64 target)
{
    put(encoder, step->how == END_NOT_TAKEN ? 0xf6 : 0xf7, 1);
    if (step->how == END_NOT_TAKEN || step->how == END_BARRIER) {
        encoder->is_synced = encoder->since_sync < SYNC_PERIOD;
        return;
    }
    if (step->how >= END_INDIRECT_JUMP)
        put_address(encoder, 0x9d, target);
}

static bool is_excluded(const struct perf_event *event, const struct step *step)
{
    return step->level ? event->attr.exclude_kernel : event->attr.exclude_user;
}

void encode_etm(struct encoder *encoder, const struct step *steps, size_t count)
{
    for (const struct step *step = steps; step < steps + count; step++) {
        if (is_excluded(encoder->event, step)) {
            encoder->is_on = false;
            continue;
        }
        if (!encoder->is_on || !encoder->is_synced)
            put_position(encoder, step);
        encoder->cycles += (step->end - step->start) / 4;
        if (step->how < END_SYSTEM_CALL && step + 1 < steps + count) {
            put_branch(encoder, step, step[1].start);
            continue;
        }
        put(encoder, 0x06, 1);
        put(encoder, (step->how == END_SYSTEM_CALL ? EXCEPTION_CALL : EXCEPTION_IRQ) << 1 | 1, 1);
        put_address(encoder, 0x9d, step->end);
        put_stamp(encoder);
        encoder->is_on = false;
    }
}

/* Each step's first instruction is sampled, as a load from its last that hits in the first cache, and takes
 * a cycle for each of its instructions. */
void encode_spe(struct encoder *encoder, const struct step *steps, size_t count)
{
    for (const struct step *step = steps; step < steps + count; step++) {
        if (is_excluded(encoder->event, step))
            continue;
        put(encoder, 0xb0, 1);
        put(encoder, (step->start & GENMASK_ULL(55, 0)) | (u64)step->level << 61 | BIT_ULL(63), 8);
        put(encoder, 0x64 | (u64)task_pid_nr(current) << 8, 5); /* the id outside any pid namespace */
        put(encoder, 0x0049, 2);
        put(encoder, 0x001652, 3);
        put(encoder, 0xb2, 1);
        put(encoder, step->end, 8);
        put(encoder, 0x98 | (step->end - step->start) / 4 << 8, 3);
        put(encoder, 0x71, 1);
        put(encoder, __arch_counter_get_cntvct(), 8);
    }
}
