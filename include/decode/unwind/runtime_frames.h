/* What the unwinder and a runtime tell each other, through the functions of struct runtime. */
#pragma once

#include "decode/elf/runtime.h"
#include "decode/unwind/row.h"
#include "decode/unwind/unwind.h"

struct jit_table {
    struct image_section frames;
    bool is_debug_frame;
};

struct frame_query {
    const struct frame_abi *abi;
    struct image *image;
    uint64_t offset; /* inside the call, for a return address */
};

enum runtime_frame {
    RUNTIME_ROW,
    RUNTIME_ROOT,
    RUNTIME_CHANGES_STACK, /* the row may lead astray, so its caller must be confirmed */
    RUNTIME_OWN_CODE,      /* the tables are wrong here, and only the code tells */
    RUNTIME_LACKS_RECORD   /* the usual sources serve, but the frame pointer is an ordinary register */
};

struct runtime_rule {
    enum runtime_frame kind;
    bool has_record; /* once the function has called, the frame pointer points at the pair that the row saves
                      */
    struct row row;
};

/* The current frame of one walk. */
struct frame_view {
    const struct frame_abi *abi;
    const struct address_space *space;
    const struct mapping *mapping;
    uint64_t address;
    bool is_interrupted;
    const uint64_t *registers;
    uint64_t known; /* a bit for each register that has a value */
    /* Reads the stack copy, or any memory of a stopped thread. */
    bool (*read_word)(void *context, uint64_t address, uint64_t *value);
    void *context;
};

/* The row holds when the stack pointer has this value. */
struct found_frame {
    uint64_t stack_pointer;
    struct row row;
};

/* Places are offsets in the image, or 0 for one that is unknown or elsewhere. */
struct stack_change {
    const struct frame_abi *abi;
    struct image *image;
    uint64_t place;   /* in the function that changes stacks */
    uint64_t callee;  /* in the function that it called */
    uint64_t called;  /* the target of the call that the supposed caller made */
    uint64_t skipped; /* the runtime sets this to a function that stands between those two */
};

struct stopped_stack {
    const struct unwind_result *native;
    const struct memory_reader *memory;
};

struct interpreted_frame {
    size_t host; /* the index of the native frame that runs it */
    struct image *source;
    size_t name; /* an offset in `names` */
    uint32_t first_line;
    uint32_t line; /* 0 when unknown */
};

/* The leaf first. A zeroed list is empty. */
struct interpreted_frames {
    VEC(struct interpreted_frame);
    struct buffer names;
    bool is_incomplete; /* the interpreter was between two states */
};
