/* What samples.c, which builds a sample's stack, shares with sample_details.c, which adds the rest. */
#pragma once

#include "decode/machine/machine_state.h"

enum {
    WORD = sizeof(uint64_t)
};

/* One sample on its way to becoming an event. */
struct delivery {
    struct machine *machine;
    const struct stream *stream;
    const struct perf_sample *sample;
    const struct split_chain *chain;
    struct task *task;
    bool is_own_copy; /* the thread made it, and no sample will hold it */
    struct failed_unwind unwind;
    struct sample_detail detail;
};

static inline uint64_t word_at(struct bytes words, size_t index)
{
    struct cursor cursor = cursor_at(words, index * WORD);
    return cursor_u64(&cursor);
}

struct frame kernel_frame(struct machine *machine, uint64_t address, bool is_return);
struct frame user_frame(struct machine *machine, const struct task *task, uint64_t address, bool is_return);

/* Points `result` at the delivery's details, or at NULL for a plain sample. Gives false when memory runs out.
 */
bool delivery_add_details(struct delivery *delivery, const struct sample_detail **result);
