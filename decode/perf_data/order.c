#include "decode/perf_data/order.h" /* HOT FILE: the build compiles it for speed. */

static bool is_before(const struct queued_record *a, const struct queued_record *b)
{
    return a->time != b->time ? a->time < b->time : a->arrival < b->arrival;
}

bool queue_push(struct record_queue *queue, const struct file_record *next, uint64_t time)
{
    if (!VEC_RESERVE(&queue->heap, 1))
        return false;
    const struct queued_record added = {time, queue->arrivals++, next->record, next->block};
    struct queued_record *heap = queue->heap.items;
    size_t place = queue->heap.count++;
    for (; place && is_before(&added, &heap[(place - 1) / 2]); place = (place - 1) / 2)
        heap[place] = heap[(place - 1) / 2];
    heap[place] = added;
    if (added.block)
        added.block->references++;
    return true;
}

struct queued_record queue_pop(struct record_queue *queue)
{
    struct queued_record *heap = queue->heap.items;
    const struct queued_record oldest = heap[0];
    const size_t count = --queue->heap.count;
    size_t place = 0;
    for (size_t child = 1; child < count; child = 2 * place + 1) {
        child += child + 1 < count && is_before(&heap[child + 1], &heap[child]);
        if (!is_before(&heap[child], &heap[count]))
            break;
        heap[place] = heap[child];
        place = child;
    }
    heap[place] = heap[count];
    return oldest;
}
