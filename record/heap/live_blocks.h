/* The sampled blocks that are live, so that each free can be given with its block's stack. Blocks that a
 * thread allocated with one stack share a site, which pins that stack. */
#pragma once

#include "decode/machine/machine.h"

struct heap_site {
    uint32_t tid;
    pin_id pin;
    bool is_mapping;
    uint32_t count; /* of its sampled blocks; 0 in a free place */
    uint32_t next_free;
};

struct live_block {
    uint64_t address;
    uint64_t size;
    uint32_t site;
    uint32_t interval;
};

/* One process's. The caller sets the first two members, and zeroes the rest. */
struct live_blocks {
    struct machine *machine;
    uint32_t pid;
    VEC(struct live_block) blocks;
    VEC(struct live_block) mappings;
    struct map by_address; /* to an index in `blocks`, plus 1 */
    VEC(struct heap_site) sites;
    struct map site_index; /* by tid and stack, to an index plus 1 */
    uint32_t free_site;    /* the same */
};

/* Each gives the machine the events that it amounts to. `block.site` is ignored. */
enum status live_blocks_add(struct live_blocks *live, struct live_block block, const struct heap_site *site,
                            stack_id stack, uint64_t time, struct error *error);
/* An address that is not known is no failure: the block may be its parent's. */
enum status live_blocks_free(struct live_blocks *live, uint64_t address, uint64_t time, struct error *error);
enum status live_blocks_unmap(struct live_blocks *live, uint64_t address, uint64_t size, uint64_t time,
                              struct error *error);
/* Gives up on every block. */
enum status live_blocks_doubt(struct live_blocks *live, uint64_t time, struct error *error);
/* Call it first in each new segment, which must tell what is live. */
enum status live_blocks_restate(struct live_blocks *live, uint64_t time, struct error *error);
void live_blocks_release(struct live_blocks *live);
