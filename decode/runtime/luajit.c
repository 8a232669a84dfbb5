/* LuaJIT's traces have no tables and no frame pointer. They run on the frame of the interpreter, which they
 * enlarge by an amount that only the compiler knew. That frame ends with the return address of a call into
 * the middle of the interpreter's single unwind entry, which no compiled C makes. */
#include "base/macros.h"
#include "decode/elf/elf_file.h"
#include "decode/runtime/modules.h"
#include "decode/unwind/runtime_frames.h"
#include "decode/unwind/tables.h"

enum {
    MAX_SPILL_BYTES = 1024, /* a trace has at most 256 slots of four bytes */
    MAX_INTERPRETER_FRAME = 256,
    STACK_ALIGNMENT = 16
};

struct luajit_image {
    bool was_examined;
    bool is_luajit;
};

static bool is_luajit(struct image *image)
{
    const struct elf_file *file = image_find_file(image);
    struct luajit_image *known =
        file ? image_runtime_data(image, &luajit_runtime, sizeof *known, free) : NULL;
    uint64_t address;
    if (known && !known->was_examined)
        *known = (struct luajit_image){true, elf_file_find_export(file, "luaJIT_setmode", &address)};
    return known && known->is_luajit;
}

static bool find_interpreter_row(const struct frame_view *view, uint64_t return_address, struct row *row)
{
    const struct mapping *mapping = address_space_find(view->space, return_address);
    if (!mapping || mapping->image->identity.kind != IMAGE_FILE)
        return false;
    const uint64_t offset = mapping_offset_of(mapping, return_address);
    const struct image_section segment = image_segment(mapping->image, offset);
    uint64_t address;
    uint64_t target;
    struct extent extent;
    return image_address_of(mapping->image, offset, &address) &&
           view->abi->follows_call(&(struct code){segment.bytes, segment.address}, address, &target) &&
           target && tables_find(mapping->image, view->abi, target, &extent, row) == STATUS_OK &&
           extent.start != target && !row->cfa_is_expression && row->cfa_offset > STACK_ALIGNMENT &&
           is_luajit(mapping->image);
}

static bool find_frame(const struct frame_view *view, struct found_frame *found)
{
    const struct frame_abi *abi = view->abi;
    const uint64_t sp = view->registers[abi->sp];
    if (view->mapping->image->identity.kind != IMAGE_JIT || !(view->known & BIT(abi->sp)))
        return false;
    uint64_t word;
    for (uint64_t slot = sp;
         slot - sp < MAX_SPILL_BYTES + MAX_INTERPRETER_FRAME && view->read_word(view->context, slot, &word);
         slot += abi->word_size) {
        if (!find_interpreter_row(view, word, &found->row))
            continue;
        const struct recovery link = found->row.registers[found->row.return_register];
        found->stack_pointer = slot - link.value - found->row.cfa_offset;
        if (link.kind == RECOVER_AT_OFFSET && found->row.cfa_register == abi->sp &&
            found->stack_pointer >= sp)
            return true;
    }
    return false;
}

const struct runtime luajit_runtime = {.find_frame = find_frame};
