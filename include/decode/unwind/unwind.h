/* Turns one sample's user registers, stack bytes and frame-pointer chain into its call stack. A stack is
 * whole or it is cut, with the reason: no frame is ever a guess. In the steady state nothing is allocated,
 * and no symbol is ever read. */
#pragma once

#include "decode/model/address_space.h"
#include "decode/model/cut.h"
#include "decode/model/registers.h"

enum {
    UNWIND_MAX_FRAMES = 16384
};

enum unwind_mode {
    UNWIND_AUTO,
    UNWIND_FP,
    UNWIND_DWARF,
    UNWIND_FULL,
    UNWIND_NONE
};

/* The registers that a mode needs with each sample, as a perf mask. It may hold optional_registers. */
uint64_t unwind_register_mask(const struct arch *kernel, enum unwind_mode mode);

/* A process's memory. A read is whole, or fails. */
struct memory_reader {
    bool (*read)(void *context, uint64_t address, void *out, size_t size);
    void *context;
};

/* Any of the registers, the stack and the chain may be absent: the unwinder uses what there is. Without
 * a stack pointer and a program counter, the chain is taken as it is wherever no file contradicts it. */
struct unwind_input {
    const struct arch *kernel;
    const struct address_space *space;
    struct register_set registers;
    struct bytes stack;   /* the valid part of the copy, which starts at the stack pointer */
    bool stack_requested; /* so that an empty copy differs from none asked for */
    struct bytes chain;   /* the kernel's user chain: eight bytes an address, the sampled one first */
    bool chain_is_full;   /* the kernel stopped at its limit */
    const struct memory_reader *memory; /* NULL unless the thread is stopped */
    const struct memory_reader *code;   /* for code without a file, even as it runs; may be NULL */
    uint64_t pac_mask;                  /* 0 when unknown */
};

struct unwound_frame {
    uint64_t address;              /* without authentication bits or the Thumb bit */
    const struct mapping *mapping; /* NULL where nothing is mapped */
    bool is_return;   /* false for the leaf, a signal trampoline and the frame that a signal interrupted */
    bool is_bytecode; /* the next frame towards the leaf interprets it */
    uint64_t stack_pointer; /* where that is unknown, a lower one */
};

struct unwind_result {
    const struct unwound_frame *frames; /* the leaf first; valid until the next call */
    size_t count;
    enum cut_reason cut;
    bool has_bytecode;
    uint64_t number; /* of the walk, from 1 */
    size_t repeated; /* how many of the outermost frames are known to be those of the walk before it */
};

/* NULL when memory runs out. An unwinder serves one image set. */
struct unwinder *unwinder_create(void);
void unwinder_destroy(struct unwinder *unwinder);
/* Hastens the walk after the next: its stack comes into the CPU's cache meanwhile. It reads only `kernel`,
 * `registers` and `stack`. */
void unwinder_expect(struct unwinder *unwinder, const struct unwind_input *input);
struct unwind_result unwind(struct unwinder *unwinder, const struct unwind_input *input);

/* The extent, as offsets, of the unwind entry that covers `offset`: a stripped function's bounds. */
bool unwind_function_bounds(struct image *image, uint64_t offset, uint64_t *start, uint64_t *size);
