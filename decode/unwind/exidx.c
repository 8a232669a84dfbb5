#include "decode/unwind/exidx.h"

#include "base/macros.h"

enum {
    ENTRY_SIZE = 8,
    CANT_UNWIND = 1,
    FINISH = 0xb0,
    MAX_OPCODE_BYTES = 3 + 255 * 4,
    MAX_FRAME_SIZE = 1 << 30
};

static uint32_t word_at(const struct image_section *index, size_t offset)
{
    struct cursor cursor = cursor_at(index->bytes, offset);
    return cursor_u32(&cursor);
}

/* A 31-bit offset from its own place. */
static uint32_t pointer_at(const struct image_section *index, size_t offset)
{
    return (index->address + offset + sign_extend(word_at(index, offset), 31)) & ~UINT64_C(1);
}

bool exidx_find(const struct image_section *index, uint64_t address, struct exidx_entry *entry)
{
    const size_t total = index->bytes.size / ENTRY_SIZE;
    const size_t after = UPPER_BOUND(i, total, pointer_at(index, i * ENTRY_SIZE) > address);
    if (!after)
        return false;
    const size_t offset = (after - 1) * ENTRY_SIZE;
    const uint32_t word = word_at(index, offset + 4);
    const uint64_t end = after < total ? pointer_at(index, offset + ENTRY_SIZE) : BIT(32);
    *entry = (struct exidx_entry){
        {pointer_at(index, offset), end}, word & BIT(31), word, pointer_at(index, offset + 4)};
    return word != CANT_UNWIND && address < end;
}

struct opcodes {
    size_t size;
    uint8_t bytes[MAX_OPCODE_BYTES];
};

static void append(struct opcodes *opcodes, uint32_t word, unsigned count)
{
    while (count--)
        opcodes->bytes[opcodes->size++] = word >> 8 * count;
}

/* The three compact models, and the layout that gcc's and clang's personality routines share. */
static enum status gather(const struct exidx_entry *entry, const struct image_section *extab,
                          struct opcodes *opcodes)
{
    struct cursor rest =
        entry->is_inline ? (struct cursor){0} : cursor_at(extab->bytes, entry->address - extab->address);
    const uint32_t first = entry->is_inline ? entry->word : cursor_u32(&rest);
    unsigned more_words = 0;
    opcodes->size = 0;
    if (first >> 24 == 0x80) {
        append(opcodes, first, 3);
    } else if (first >> 24 == 0x81 || first >> 24 == 0x82) {
        more_words = bit_field(first, 16, 8);
        append(opcodes, first, 2);
    } else if (!(first & BIT(31))) {
        const uint32_t second = cursor_u32(&rest);
        more_words = second >> 24;
        append(opcodes, second, 3);
    } else {
        return STATUS_UNSUPPORTED;
    }
    while (more_words--)
        append(opcodes, cursor_u32(&rest), 4);
    return rest.failed ? STATUS_CORRUPT : STATUS_OK;
}

/* Until the end, the row's CFA is the virtual stack pointer, and its offsets are from the CFA's register. */
struct simulation {
    const struct frame_abi *abi;
    struct row *row;
    uint32_t popped;
};

static enum status advance(struct simulation *simulation, int64_t bytes)
{
    const int64_t offset = simulation->row->cfa_offset + bytes;
    simulation->row->cfa_offset = offset;
    return offset > -MAX_FRAME_SIZE && offset < MAX_FRAME_SIZE ? STATUS_OK : STATUS_CORRUPT;
}

static enum status pop(struct simulation *simulation, uint32_t list)
{
    struct row *row = simulation->row;
    if (list & BIT(simulation->abi->sp))
        return STATUS_UNSUPPORTED;
    simulation->popped |= list;
    for (; list; list &= list - 1) {
        row->registers[__builtin_ctz(list)] = (struct recovery){RECOVER_AT_OFFSET, row->cfa_offset};
        TRY(advance(simulation, 4));
    }
    return STATUS_OK;
}

static enum status rebase(struct simulation *simulation, unsigned reg)
{
    if (simulation->popped || reg == simulation->abi->sp || reg == simulation->abi->pc)
        return STATUS_UNSUPPORTED;
    simulation->row->cfa_register = reg;
    simulation->row->cfa_offset = 0;
    return STATUS_OK;
}

/* Floating-point and iWMMXt registers only take room. The older VFP forms store a word more. */
static enum status pop_coprocessor(struct simulation *simulation, uint8_t opcode, struct cursor *code)
{
    if (opcode == 0xb3 || opcode == 0xc6 || opcode == 0xc8 || opcode == 0xc9)
        return advance(simulation, 8 * ((cursor_u8(code) & 15) + 1) + (opcode == 0xb3 ? 4 : 0));
    if (opcode == 0xc7)
        return advance(simulation, 4 * __builtin_popcount(cursor_u8(code)));
    if ((opcode >= 0xb8 && opcode <= 0xc5) || (opcode >= 0xd0 && opcode <= 0xd7))
        return advance(simulation, 8 * ((opcode & 7) + 1) + (opcode < 0xc0 ? 4 : 0));
    return STATUS_UNSUPPORTED;
}

static enum status run_opcode(struct simulation *simulation, uint8_t opcode, struct cursor *code)
{
    if (opcode < 0x80) {
        const int64_t size = 4 * (opcode & 0x3f) + 4;
        return advance(simulation, opcode & 0x40 ? -size : size);
    }
    if (opcode < 0x90) {
        const uint32_t list = (opcode & 15U) << 12 | cursor_u8(code) << 4;
        return list ? pop(simulation, list) : STATUS_NOT_FOUND;
    }
    if (opcode < 0xa0)
        return rebase(simulation, opcode & 15);
    if (opcode < 0xb0)
        return pop(simulation,
                   (BIT((opcode & 7) + 1) - 1) << 4 | (opcode & 8 ? BIT(simulation->abi->link) : 0));
    if (opcode == 0xb1) {
        const uint8_t list = cursor_u8(code);
        return list && list < 16 ? pop(simulation, list) : STATUS_UNSUPPORTED;
    }
    if (opcode == 0xb2) {
        const uint64_t words = cursor_uleb(code);
        return advance(simulation, 0x204 + 4 * MIN_OF(words, MAX_FRAME_SIZE));
    }
    return pop_coprocessor(simulation, opcode, code);
}

enum status exidx_row(const struct frame_abi *abi, const struct exidx_entry *entry,
                      const struct image_section *extab, struct row *row)
{
    struct opcodes opcodes;
    TRY(gather(entry, extab, &opcodes));
    *row = row_at_entry(abi);
    struct simulation simulation = {.abi = abi, .row = row};
    struct cursor code = cursor_over((struct bytes){opcodes.bytes, opcodes.size});
    while (cursor_left(&code) && cursor_peek(&code) != FINISH)
        TRY(run_opcode(&simulation, cursor_u8(&code), &code));
    for (uint32_t list = simulation.popped; list; list &= list - 1)
        row->registers[__builtin_ctz(list)].value -= row->cfa_offset;
    if (simulation.popped & BIT(abi->pc))
        row->return_register = abi->pc;
    return code.failed ? STATUS_CORRUPT : STATUS_OK;
}
