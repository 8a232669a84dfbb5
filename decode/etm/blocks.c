#include "decode/etm/blocks.h" /* HOT FILE: the build compiles it for speed. */

/* Reads instructions in order, across the seams between regions. */
struct walk {
    const struct etm_memory *memory;
    const struct etm_view *view;
    struct etm_region region;
    struct cursor code;
    uint64_t address;
};

static void enter_region(struct walk *walk, uint64_t address)
{
    walk->region = walk->memory->find(walk->memory->context, walk->view->space, address);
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

static struct etm_block read_block(const struct etm_memory *memory, const struct etm_view *view,
                                   uint64_t address, struct etm_bound bound)
{
    struct walk walk = {.memory = memory, .view = view, .address = address};
    enter_region(&walk, address);
    struct etm_block block = {.start = address,
                              .offset = walk.region.start.offset,
                              .image = walk.region.start.image,
                              .isa = view->isa,
                              .is_kernel = view->is_kernel};
    struct branch_info last;
    if (view->isa == ISA_A64 && !bound.end && !bound.instructions)
        skip_plain(&walk, &block);
    while (walk.region.code.size && block.size < ETM_MAX_BLOCK_SIZE && read_instruction(&walk, &last)) {
        block.instructions++;
        block.size += last.size;
        block.last_size = last.size;
        if (ends_block(&block, &last, bound)) {
            describe_end(&block, &last, walk.region.is_unrelocated);
            break;
        }
    }
    return block;
}

static uint32_t store(struct etm_blocks *blocks, uint64_t key, const struct etm_block *block)
{
    const uint32_t number = 2 * (blocks->count + 1);
    if (blocks->count / ETM_BLOCKS_IN_CHUNK == blocks->chunks.count) {
        struct etm_block *items = malloc(ETM_BLOCKS_IN_CHUNK * sizeof *items);
        if (!items || !VEC_EXTEND_TO(&blocks->links, number + 2 * ETM_BLOCKS_IN_CHUNK) ||
            !VEC_PUSH(&blocks->chunks, items)) {
            free(items);
            return 0;
        }
    }
    if (!map_add(&blocks->index, key, number))
        return 0;
    blocks->count++;
    *etm_block_at(blocks, number) = *block;
    return number;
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
    const struct etm_block block = read_block(memory, view, address, bound);
    if (!block.instructions)
        return 0;
    const uint32_t number = store(blocks, salt + address, &block);
    blocks->failed |= !number;
    return number;
}

void etm_blocks_link(struct etm_blocks *blocks, uint32_t edge, uint32_t next)
{
    const uint32_t instructions = etm_block_at(blocks, edge)->instructions;
    if (instructions < BIT(ETM_LINK_SHIFT) && next < BIT(32 - ETM_LINK_SHIFT))
        blocks->links.items[edge] = next << ETM_LINK_SHIFT | instructions;
}

void etm_blocks_free(struct etm_blocks *blocks)
{
    VEC_EACH (chunk, &blocks->chunks)
        free(*chunk);
    VEC_FREE(&blocks->chunks);
    VEC_FREE(&blocks->links);
    map_free(&blocks->index);
    *blocks = (struct etm_blocks){0};
}
