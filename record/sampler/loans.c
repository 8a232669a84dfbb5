#include "record/sampler/loans.h" /* HOT FILE: the build compiles it for speed. */

enum {
    COPY_ROOM = 512 << 10 /* a recall must not fail, so this is reserved; it is seldom touched */
};

bool loans_init(struct loans *loans, pthread_mutex_t *lock)
{
    *loans = (struct loans){.lock = lock};
    return buffer_reserve(&loans->copies, COPY_ROOM);
}

void loans_free(struct loans *loans)
{
    buffer_free(&loans->copies);
}

static bool settle(void *context, size_t used, bool needs_copy, struct bytes *copy)
{
    const struct lent_stack *lent = context;
    struct loans *loans = lent->owner;
    loans->last_used = used;
    if (needs_copy) {
        pthread_mutex_lock(loans->lock);
        loans_recall(loans);
        pthread_mutex_unlock(loans->lock);
    }
    /* The flag is set before a ring gets its room back, so whoever has read overwritten bytes sees it. */
    atomic_thread_fence(memory_order_acquire);
    if (!atomic_load_explicit(&loans->are_recalled, memory_order_acquire) ||
        lent->loan.stack.data == lent->copy.data)
        return false;
    *copy = lent->copy;
    for (size_t i = 0; i < loans->count; i++)
        loans->items[i].loan.stack = loans->items[i].copy;
    return true;
}

bool loans_add(struct loans *loans, struct bytes stack, struct register_set registers, size_t record_end)
{
    struct lent_stack *lent = &loans->items[loans->count++];
    *lent = (struct lent_stack){{stack, settle, lent, registers}, record_end, .owner = loans};
    loans->lent_bytes += stack.size;
    return loans->count < MOST_LOANS && loans->lent_bytes + RECORD_MAX_SIZE <= COPY_ROOM;
}

void loans_recall(struct loans *loans)
{
    if (!loans->count || atomic_load_explicit(&loans->are_recalled, memory_order_relaxed))
        return;
    for (struct lent_stack *lent = loans->items; lent < loans->items + loans->count; lent++) {
        lent->copy = (struct bytes){loans->copies.data + loans->copies.size, lent->loan.stack.size};
        buffer_put(&loans->copies, lent->loan.stack.data, lent->loan.stack.size);
    }
    atomic_store_explicit(&loans->are_recalled, true, memory_order_release);
}

void loans_end(struct loans *loans)
{
    loans->count = loans->lent_bytes = loans->copies.size = 0;
    atomic_store_explicit(&loans->are_recalled, false, memory_order_relaxed);
}
