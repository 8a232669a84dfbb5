#include "record/heap/live_blocks.h" /* HOT FILE: the build compiles it for speed. */

#include <math.h>

enum {
    TIME_STEP_NS = 1 << 16 /* finer times would be most of the trace */
};

static struct catalog *catalog_of(const struct live_blocks *live)
{
    return machine_config(live->machine)->catalog;
}

/* A block is hit with the chance 1 - exp(-size / interval), and so stands for its size over that. */
static uint64_t excess_of(const struct live_block *block)
{
    const double size = (double)block->size;
    return block->interval <= 1 || !block->size ? 0 : (uint64_t)(size / expm1(size / block->interval) + 0.5);
}

/* The thread may be long gone. */
static thread_id thread_of(const struct live_blocks *live, uint32_t tid)
{
    struct catalog *catalog = catalog_of(live);
    struct task *task = tasks_find(machine_tasks(live->machine), tid);
    if (task && task->process->pid == live->pid)
        return task_thread(task, catalog);
    task = tasks_find(machine_tasks(live->machine), live->pid);
    struct thread thread = catalog->threads.items[task ? task_thread(task, catalog) : 0];
    thread.pid = live->pid;
    thread.tid = tid;
    return catalog_thread(catalog, &thread);
}

static enum status emit(const struct live_blocks *live, uint32_t site_index, struct heap_change change,
                        uint64_t time, struct error *error)
{
    const struct heap_site *site = &live->sites.items[site_index];
    change.stack = catalog_pinned(catalog_of(live), site->pin);
    change.is_mapping = site->is_mapping;
    const struct event event = {EVENT_HEAP, thread_of(live, site->tid), NO_CPU,
                                time / TIME_STEP_NS * TIME_STEP_NS, .heap = change};
    return machine_emit(live->machine, &event, error);
}

static enum status emit_block(const struct live_blocks *live, enum heap_action action,
                              const struct live_block *block, uint64_t time, struct error *error)
{
    return emit(live, block->site,
                (struct heap_change){action, .size = block->size, .excess = excess_of(block)}, time, error);
}

static uint64_t key_of(const struct heap_site *site, stack_id stack)
{
    return (uint64_t)site->tid << 33 | (uint64_t)site->is_mapping << 32 | stack;
}

/* The index plus 1; 0 when memory runs out. */
static uint32_t find_site(struct live_blocks *live, const struct heap_site *wanted, stack_id stack)
{
    const uint64_t key = key_of(wanted, stack);
    uint32_t place = map_get(&live->site_index, key);
    if (place)
        return place;
    place = live->free_site ? live->free_site : live->sites.count + 1;
    if (!VEC_EXTEND_TO(&live->sites, place) || !map_add(&live->site_index, key, place))
        return 0;
    live->free_site = live->sites.items[place - 1].next_free;
    live->sites.items[place - 1] =
        (struct heap_site){wanted->tid, catalog_pin(catalog_of(live), stack), wanted->is_mapping, 0, 0};
    return place;
}

static void leave_site(struct live_blocks *live, uint32_t index)
{
    struct heap_site *site = &live->sites.items[index];
    if (--site->count)
        return;
    map_remove(&live->site_index, key_of(site, catalog_unpin(catalog_of(live), site->pin)));
    *site = (struct heap_site){.next_free = live->free_site};
    live->free_site = index + 1;
}

static enum status end_block(struct live_blocks *live, size_t index, enum heap_action action, uint64_t time,
                             struct error *error)
{
    const struct live_block block = live->blocks.items[index];
    const enum status status = emit_block(live, action, &block, time, error);
    leave_site(live, block.site);
    map_remove(&live->by_address, block.address);
    live->blocks.items[index] = live->blocks.items[--live->blocks.count];
    if (index < live->blocks.count)
        map_set(&live->by_address, live->blocks.items[index].address,
                index + 1); /* replaces a value, so it cannot fail */
    return status;
}

enum status live_blocks_free(struct live_blocks *live, uint64_t address, uint64_t time, struct error *error)
{
    const uint32_t place = map_get(&live->by_address, address);
    return place ? end_block(live, place - 1, HEAP_FREES, time, error) : STATUS_OK;
}

enum status live_blocks_unmap(struct live_blocks *live, uint64_t address, uint64_t size, uint64_t time,
                              struct error *error)
{
    const uint64_t end = address + align_up(size, 4 * KIB);
    for (size_t i = live->mappings.count; i-- > 0;) {
        const struct live_block old = live->mappings.items[i];
        const uint64_t old_end = old.address + old.size;
        if (old.address >= end || old_end <= address)
            continue;
        const struct live_block rests[] = {{old.address, address - MIN_OF(address, old.address), old.site, 1},
                                           {end, old_end - MIN_OF(old_end, end), old.site, 1}};
        live->mappings.items[i] = live->mappings.items[--live->mappings.count];
        for (size_t side = 0; side < COUNT_OF(rests); side++) {
            if (rests[side].size && !VEC_PUSH(&live->mappings, rests[side]))
                return FAIL_NO_MEMORY(error);
            live->sites.items[old.site].count += rests[side].size != 0;
        }
        TRY(emit(live, old.site,
                 (struct heap_change){HEAP_FREES, .size = old.size - rests[0].size - rests[1].size}, time,
                 error));
        leave_site(live, old.site);
    }
    return STATUS_OK;
}

enum status live_blocks_add(struct live_blocks *live, struct live_block block, const struct heap_site *site,
                            stack_id stack, uint64_t time, struct error *error)
{
    /* Whatever was at the address has gone, by a way that the library does not see. */
    TRY(site->is_mapping ? live_blocks_unmap(live, block.address, block.size, time, error)
                         : live_blocks_free(live, block.address, time, error));
    const uint32_t place = find_site(live, site, stack);
    block.site = place - 1;
    if (!place || !(site->is_mapping ? VEC_PUSH(&live->mappings, block)
                                     : VEC_PUSH(&live->blocks, block) &&
                                           map_add(&live->by_address, block.address, live->blocks.count)))
        return FAIL_NO_MEMORY(error);
    live->sites.items[block.site].count++;
    return emit_block(live, HEAP_ALLOCATES, &block, time, error);
}

enum status live_blocks_doubt(struct live_blocks *live, uint64_t time, struct error *error)
{
    while (live->blocks.count)
        TRY(end_block(live, live->blocks.count - 1, HEAP_DOUBTS, time, error));
    return live_blocks_unmap(live, 0, BIT(63), time, error);
}

struct site_sums {
    uint64_t bytes;
    double blocks;
    double variance;
};

static void add_to_sums(struct site_sums *sums, const struct live_block *block)
{
    const double estimate = (double)(block->size + excess_of(block));
    sums[block->site].bytes += block->size + excess_of(block);
    sums[block->site].blocks += block->size ? estimate / (double)block->size : 1;
    sums[block->site].variance += estimate * (double)excess_of(block);
}

enum status live_blocks_restate(struct live_blocks *live, uint64_t time, struct error *error)
{
    struct site_sums *sums = calloc(live->sites.count + 1, sizeof *sums);
    if (!sums)
        return FAIL_NO_MEMORY(error);
    VEC_EACH (block, &live->blocks)
        add_to_sums(sums, block);
    VEC_EACH (block, &live->mappings)
        add_to_sums(sums, block);
    map_clear(&live->site_index);
    enum status status = STATUS_OK;
    for (uint32_t i = 0; status == STATUS_OK && i < live->sites.count; i++) {
        const struct heap_site *site = &live->sites.items[i];
        if (!site->count)
            continue;
        const uint64_t size = MIN_OF((uint64_t)((double)sums[i].bytes / sums[i].blocks + 0.5), sums[i].bytes);
        const struct heap_change change = {HEAP_HOLDS,           0,     size,
                                           sums[i].bytes - size, false, (uint64_t)sqrt(sums[i].variance)};
        status = map_add(&live->site_index, key_of(site, catalog_pinned(catalog_of(live), site->pin)), i + 1)
                     ? emit(live, i, change, time, error)
                     : FAIL_NO_MEMORY(error);
    }
    free(sums);
    return status;
}

void live_blocks_release(struct live_blocks *live)
{
    VEC_EACH (site, &live->sites)
        catalog_unpin(catalog_of(live), site->pin);
    VEC_FREE(&live->blocks);
    VEC_FREE(&live->mappings);
    VEC_FREE(&live->sites);
    map_free(&live->by_address);
    map_free(&live->site_index);
    live->free_site = 0;
}
