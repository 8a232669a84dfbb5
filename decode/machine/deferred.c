/* Samples whose user chain the kernel delivers later, when the thread returns to user space. */
#include "decode/machine/machine_state.h"

/* Past either bound, all that waits is given up. */
enum {
    MAX_WAITING_SAMPLES = 4096,
    MAX_WAITING_BYTES = 16 << 20
};

/* Delivers and frees the sample, with `user_chain` or, given NULL, as cut. */
static enum status release(struct machine *machine, struct deferred_sample *waiting,
                           const struct bytes *user_chain, struct error *error)
{
    const struct perf_record record = {RECORD_SAMPLE, waiting->misc, buffer_bytes(&waiting->body)};
    struct perf_sample sample;
    perf_parse_sample(&machine->streams.items[waiting->stream].config.attr, &record, &sample);
    struct split_chain chain = chain_split(sample.chain, sample.misc);
    if (user_chain) {
        chain.user = *user_chain;
        chain.is_deferred = false;
    }
    const enum status status = sample_deliver(machine, waiting->stream, &sample, &chain, error);
    machine->deferred_bytes -= waiting->body.size;
    buffer_free(&waiting->body);
    return status;
}

/* Releases the samples of one thread, or with NULL of all. Those with the cookie get the chain; the thread's
 * others belong to an earlier visit to the kernel, whose chain was lost. */
static enum status release_thread(struct machine *machine, const uint32_t *tid, uint64_t cookie,
                                  const struct bytes *user_chain, struct error *error)
{
    enum status status = STATUS_OK;
    size_t kept = 0;
    VEC_EACH (waiting, &machine->deferred) {
        if (status == STATUS_OK && (!tid || waiting->tid == *tid))
            status = release(machine, waiting, waiting->cookie == cookie ? user_chain : NULL, error);
        else
            machine->deferred.items[kept++] = *waiting;
    }
    machine->deferred.count = kept;
    return status;
}

enum status deferred_give_up(struct machine *machine, const uint32_t *tid, struct error *error)
{
    return release_thread(machine, tid, 0, NULL, error);
}

enum status deferred_join(struct machine *machine, uint32_t tid, const struct perf_record *record,
                          struct bytes payload, struct error *error)
{
    struct cursor cursor = cursor_over(payload);
    const uint64_t cookie = cursor_u64(&cursor);
    const struct bytes chain = cursor_array(&cursor, cursor_u64(&cursor), sizeof(uint64_t));
    if (cursor.failed) {
        machine_count_malformed(machine, record->body);
        return STATUS_OK;
    }
    const struct bytes user_chain = chain_split(chain, MODE_USER).user;
    return release_thread(machine, &tid, cookie, &user_chain, error);
}

enum status deferred_hold(struct machine *machine, const struct deferred_sample *waiting, struct bytes body,
                          struct error *error)
{
    if (machine->deferred.count >= MAX_WAITING_SAMPLES || machine->deferred_bytes >= MAX_WAITING_BYTES)
        TRY(deferred_give_up(machine, NULL, error));
    struct deferred_sample copy = *waiting;
    buffer_put(&copy.body, body.data, body.size);
    if (copy.body.failed || !VEC_PUSH(&machine->deferred, copy)) {
        buffer_free(&copy.body);
        return FAIL_NO_MEMORY(error);
    }
    machine->deferred_bytes += body.size;
    return STATUS_OK;
}
