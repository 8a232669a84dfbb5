/* Straight runs of code, each read once and then linked to its successors, so that following a trace is
 * usually one table step per atom.
 *
 * A block is known by an even number from 2, and that number plus an atom (1 for E) is an *edge*. What a
 * step needs of an edge, its link and its length, is apart from the blocks and small enough to stay in the
 * cache. */
#pragma once

#include "arch/branches.h"
#include "base/map.h"
#include "base/vec.h"
#include "decode/etm/packets.h"

struct etm_place {
    uint64_t address;
    uint64_t offset; /* in the image; the address itself when there is none */
    uint32_t image;  /* 0 where nothing is mapped */
};

/* A stretch of an address space that lies in one image. */
struct etm_region {
    struct etm_place start;
    struct bytes code;   /* none when the image's code is missing */
    bool is_unrelocated; /* a module's file: its branches to other sections have no target yet */
    bool is_uniform;     /* the region at any later address in it is just the rest of it */
};

/* Where code comes from. A space is any number that names one address space at one time. */
struct etm_memory {
    /* Which space runs `address`. Asked after every break in the flow, and when an address has no code. */
    uint32_t (*select)(void *context, const struct etm_context *pe, uint64_t address);
    /* The region that starts at `address`. Its code must last until etm_decoder_feed returns. */
    struct etm_region (*find)(void *context, uint32_t space, uint64_t address);
    void *context;
};

struct etm_block {
    uint32_t instructions;
    uint32_t note; /* 0 at first, and free for the one consumer of the steps */
    uint64_t start;
    uint64_t target; /* of a direct branch */
    uint64_t offset; /* of `start`, in the image */
    uint32_t image;
    uint32_t size;
    /* The rest describes the last instruction. */
    uint8_t flow; /* an enum waypoint; WAYPOINT_NONE if the block was cut short */
    uint8_t isa;  /* an enum isa */
    uint8_t last_size;
    bool is_indirect;
    bool is_conditional;
    bool target_is_thumb;
    bool target_is_unknown;
    bool is_kernel;
};

/* All that decides what a block looks like, besides its address. */
struct etm_view {
    uint32_t space;
    enum isa isa;
    bool is_kernel;
    bool traces_waits;
    bool has_return_stack; /* its calls must stay unlinked, so that each one pushes */
};

enum {
    ETM_BLOCKS_IN_CHUNK = 1024,
    ETM_MAX_BLOCKS = 1 << 21,
    ETM_MAX_BLOCK_SIZE = 1 << 20
};

/* A zeroed cache is empty. */
struct etm_blocks {
    struct map index;
    VEC(struct etm_block *) chunks;
    /* Both are by edge. Each step waits for the last one's link, so that is a plain number. */
    VEC(uint32_t) links; /* the next block, or 0 after an indirect branch */
    VEC(uint8_t)
    lengths; /* the instructions in the edge's own block; 0 while a step must take the slow path */
    uint32_t count;
    struct etm_region last_region; /* a uniform one; empty it at the end of each feed */
    uint32_t last_space;
    bool failed; /* memory ran out */
};

/* Where a block must end, for those that do not end at the first traced instruction. */
struct etm_bound {
    uint64_t end;          /* after the instruction that reaches this address; or 0 */
    uint32_t instructions; /* after this many, or at the first branch; or 0 */
};

/* The block at `address`. It ends early, with WAYPOINT_NONE, where the code does; 0 if there is none. */
uint32_t etm_blocks_get(struct etm_blocks *blocks, const struct etm_memory *memory,
                        const struct etm_view *view, uint64_t address, struct etm_bound bound);
void etm_blocks_link(struct etm_blocks *blocks, uint32_t edge, uint32_t next);
void etm_blocks_free(struct etm_blocks *blocks);

/* Added to an address, it makes a key that two blocks share only by a chance of one in 2^64. */
static inline uint64_t etm_view_salt(const struct etm_view *view)
{
    return hash_mix((uint64_t)view->space << 8 | view->isa << 3 | view->is_kernel << 2 |
                    view->traces_waits << 1 | view->has_return_stack);
}

/* A block that etm_blocks_get has made before, or 0. */
static inline uint32_t etm_blocks_find(const struct etm_blocks *blocks, uint64_t salt, uint64_t address)
{
    return map_get(&blocks->index, salt + address);
}

/* Takes a block's number or an edge. */
static inline struct etm_block *etm_block_at(const struct etm_blocks *blocks, uint32_t edge)
{
    const uint32_t index = edge / 2 - 1;
    return &blocks->chunks.items[index / ETM_BLOCKS_IN_CHUNK][index % ETM_BLOCKS_IN_CHUNK];
}

static inline struct etm_place etm_block_place(const struct etm_block *block, uint32_t distance)
{
    return (struct etm_place){block->start + distance, block->offset + distance, block->image};
}
