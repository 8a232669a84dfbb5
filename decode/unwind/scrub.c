#include "decode/unwind/scrub.h"

#include "decode/unwind/walk.h"

/* The last frame record in the copy points past its end, and the kernel's chain is joined there. */
#define MAX_STACK_REACH (8 * MIB)

/* Gives 0 unless the word is a code address, which may be signed. */
static uint64_t as_code_address(const struct walk *walk, uint64_t word)
{
    const struct site site = walk_locate(walk, word, false);
    return site.mapping ? site.address : 0;
}

static uint64_t as_address(const struct walk *walk, uint64_t word)
{
    const uint64_t untagged = walk_untagged(walk, word);
    const bool is_in_stack =
        untagged - walk->view.address < MAX_STACK_REACH && untagged % walk->abi->word_size == 0;
    return is_in_stack ? untagged : as_code_address(walk, word);
}

/* Gives the mask of those that it kept. A zero is kept, since it tells a new thread from its parent. */
static uint64_t put_registers(const struct walk *walk, struct buffer *out)
{
    const struct register_order order = walk_register_order(walk->input);
    uint64_t kept = 0;
    for (uint64_t left = walk->input->registers.mask; left; left &= left - 1) {
        const unsigned bit = __builtin_ctzll(left);
        const unsigned reg = bit < order.count ? order.numbers[bit] : NO_REGISTER;
        if (reg == NO_REGISTER || !walk_knows(walk, reg))
            continue;
        const uint64_t value = walk->registers[reg];
        const bool is_needed = reg == walk->abi->pc || reg == walk->abi->sp || reg == FRAME_VECTOR_GRANULE;
        const uint64_t harmless = is_needed ? value : as_address(walk, value);
        if (harmless || !value) {
            kept |= BIT(bit);
            buffer_uint(out, harmless, sizeof(uint64_t));
        }
    }
    return kept;
}

bool failed_unwind_scrub(struct failed_unwind *failed, struct buffer *storage)
{
    const struct unwind_input input = {failed->kernel, failed->space, failed->registers,
                                       .pac_mask = failed->pac_mask};
    struct walk walk;
    if (!walk_begin(&walk, NULL, &input)) {
        failed->registers = (struct register_set){0};
        failed->stack = failed->chain = (struct bytes){0};
        return true;
    }
    storage->size = 0;
    failed->registers.mask = put_registers(&walk, storage);
    const size_t registers_size = storage->size;
    const size_t word_size = walk.abi->word_size;
    for (struct cursor stack = cursor_over(failed->stack); cursor_left(&stack) >= word_size;)
        buffer_uint(storage, as_address(&walk, cursor_uint(&stack, word_size)), word_size);
    const size_t stack_size = storage->size - registers_size;
    /* A register that is no frame pointer leads the kernel to list any data as the chain. */
    for (struct cursor chain = cursor_over(failed->chain); cursor_left(&chain) >= sizeof(uint64_t);)
        buffer_uint(storage, as_code_address(&walk, cursor_u64(&chain)), sizeof(uint64_t));

    struct cursor parts = cursor_over(buffer_bytes(storage));
    failed->registers.values = cursor_bytes(&parts, registers_size);
    failed->stack = cursor_bytes(&parts, stack_size);
    failed->chain = cursor_bytes(&parts, cursor_left(&parts));
    return !storage->failed;
}
