#include "decode/etm/blocks.h" /* HOT FILE: the build compiles it for speed. */

/* Reads instructions in order, across the seams between regions. */
struct walk {
    struct etm_blocks *blocks;
    const struct etm_memory *memory;
    const struct etm_view *view;
    struct etm_region region;
    struct cursor code;
    uint64_t address;
};

static inline void enter_region(struct walk *walk, uint64_t address)
{
    struct etm_region *last = &walk->blocks->last_region;
    const uint64_t distance = address - last->start.address;
    if (walk->blocks->last_space == walk->view->space && distance < last->code.size) {
        walk->region = (struct etm_region){{address, last->start.offset + distance, last->start.image},
                                           {last->code.data + distance, last->code.size - distance},
                                           last->is_unrelocated,
                                           true};
    } else {
        walk->region = walk->memory->find(walk->memory->context, walk->view->space, address);
        *last = walk->region.is_uniform ? walk->region : (struct etm_region){0};
        walk->blocks->last_space = walk->view->space;
    }
    walk->code = cursor_over(walk->region.code);
}

static uint16_t read_halfword(struct walk *walk)
{
    if (!cursor_left(&walk->code) && !walk->code.failed)
        enter_region(walk, walk->region.start.address + walk->code.size);
    return cursor_u16(&walk->code);
}

/* Gives false where the code ends. */
static bool read_instruction(struct walk *walk, struct branch_info *instruction)
{
    const enum isa isa = walk->view->isa;
    const uint16_t first = read_halfword(walk);
    const uint32_t second = isa != ISA_T32 || t32_is_wide(first) ? read_halfword(walk) : 0;
    const uint32_t word = second << 16 | first;
    if (walk->code.failed)
        return false;
    if (isa == ISA_A64)
        *instruction =
            a64_may_branch(word) ? a64_classify(walk->address, word) : (struct branch_info){.size = 4};
    else
        *instruction =
            isa == ISA_A32 ? a32_classify(walk->address, word) : t32_classify(walk->address, first, second);
    if (instruction->flow == WAYPOINT_WAIT && !walk->view->traces_waits)
        instruction->flow = WAYPOINT_NONE;
    walk->address += instruction->size;
    return true;
}

static bool ends_block(const struct etm_block *block, const struct branch_info *last, struct etm_bound bound)
{
    if (bound.end)
        return block->size >= bound.end - block->start;
    if (bound.instructions)
        return block->instructions == bound.instructions || waypoint_is_branch(last->flow);
    return last->flow != WAYPOINT_NONE;
}

static void describe_end(struct etm_block *block, const struct branch_info *last, bool is_unrelocated)
{
    block->flow = last->flow;
    block->target = last->target;
    block->is_indirect = last->is_indirect;
    block->is_conditional = last->is_conditional;
    block->target_is_thumb = last->target_is_thumb;
    /* Until it is relocated, a branch leads to itself. */
    block->target_is_unknown = is_unrelocated && last->target == block->start + block->size - last->size;
}

/* Passes over A64 instructions that cannot branch, which most are. */
static void skip_plain(struct walk *walk, struct etm_block *block)
{
    struct cursor ahead = walk->code;
    uint32_t count = 0;
    while (count < ETM_MAX_BLOCK_SIZE / 4 && cursor_left(&ahead) >= 4 && !a64_may_branch(cursor_u32(&ahead)))
        count++;
    cursor_skip(&walk->code, 4 * count);
    walk->address += 4 * count;
    block->instructions += count;
    block->size += 4 * count;
    block->last_size = 4;
}

static void read_block(struct walk walk, struct etm_bound bound, struct etm_block *block)
{
    const struct etm_view *view = walk.view;
    enter_region(&walk, walk.address);
    *block = (struct etm_block){.start = walk.address,
                                .offset = walk.region.start.offset,
                                .image = walk.region.start.image,
                                .isa = view->isa,
                                .is_kernel = view->is_kernel};
    struct branch_info last;
    if (view->isa == ISA_A64 && !bound.end && !bound.instructions)
        skip_plain(&walk, block);
    while (walk.region.code.size && block->size < ETM_MAX_BLOCK_SIZE && read_instruction(&walk, &last)) {
        block->instructions++;
        block->size += last.size;
        block->last_size = last.size;
        if (ends_block(block, &last, bound)) {
            describe_end(block, &last, walk.region.is_unrelocated);
            break;
        }
    }
}

static bool make_room(struct etm_blocks *blocks, uint32_t number)
{
    if (blocks->count / ETM_BLOCKS_IN_CHUNK < blocks->chunks.count)
        return true;
    struct etm_block *items = malloc(ETM_BLOCKS_IN_CHUNK * sizeof *items);
    if (items && VEC_EXTEND_TO(&blocks->links, number + 2 * ETM_BLOCKS_IN_CHUNK) &&
        VEC_EXTEND_TO(&blocks->lengths, blocks->links.count) && VEC_PUSH(&blocks->chunks, items))
        return true;
    free(items);
    return false;
}

uint32_t etm_blocks_get(struct etm_blocks *blocks, const struct etm_memory *memory,
                        const struct etm_view *view, uint64_t address, struct etm_bound bound)
{
    uint64_t salt = etm_view_salt(view);
    if (bound.end || bound.instructions)
        salt = hash_mix(hash_pair(salt + bound.end, bound.instructions));
    const uint32_t known = etm_blocks_find(blocks, salt, address);
    if (known)
        return known;
    const uint32_t number = 2 * (blocks->count + 1);
    if (!make_room(blocks, number)) {
        blocks->failed = true;
        return 0;
    }
    struct etm_block *block = etm_block_at(blocks, number);
    read_block((struct walk){blocks, memory, view, .address = address}, bound, block);
    blocks->failed |= block->instructions && !map_add(&blocks->index, salt + address, number);
    if (!block->instructions || blocks->failed)
        return 0;
    /* The trace may well go there next, and that code is seldom in the cache. */
    const uint64_t distance = block->target - blocks->last_region.start.address;
    if (distance < blocks->last_region.code.size)
        prefetch(blocks->last_region.code.data + distance);
    blocks->count++;
    return number;
}

void etm_blocks_link(struct etm_blocks *blocks, uint32_t edge, uint32_t next)
{
    const uint32_t instructions = etm_block_at(blocks, edge)->instructions;
    blocks->links.items[edge] = next;
    blocks->lengths.items[edge] = instructions <= UINT8_MAX ? instructions : 0;
}

void etm_blocks_free(struct etm_blocks *blocks)
{
    VEC_EACH (chunk, &blocks->chunks)
        free(*chunk);
    VEC_FREE(&blocks->chunks);
    VEC_FREE(&blocks->links);
    VEC_FREE(&blocks->lengths);
    map_free(&blocks->index);
    *blocks = (struct etm_blocks){0};
}
