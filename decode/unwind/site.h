/* One code address, and everything that can be learnt about it from its image: the slow path behind the rule
 * cache. */
#pragma once

#include "decode/unwind/row.h"
#include "decode/unwind/unwind.h"

struct site {
    const struct frame_abi *abi;
    const struct mapping *mapping;
    uint64_t address;                      /* in the process, with the Thumb bit where it is known */
    bool is_interrupted;                   /* sampled, or stopped by a signal: no return address */
    const struct memory_reader *live_code; /* may be NULL */
};

enum rule_kind {
    FRAME_ROW,
    FRAME_SIGNAL, /* a signal trampoline */
    FRAME_ROOT,
    FRAME_NO_RULES,
    FRAME_NO_FILE,
    FRAME_UNREADABLE_FILE,
    FRAME_BAD_RULES
};

/* What the code says of how a return address came to be. */
enum return_origin {
    RETURN_UNCHECKED, /* the code cannot be read, or the site is no return address */
    RETURN_FALSE,
    RETURN_AFTER_CALL,
    RETURN_TO_TRAMPOLINE /* the kernel or makecontext left it */
};

struct frame_description {
    enum rule_kind kind;
    enum return_origin origin;
    bool is_inferred;      /* the row comes from the code, so its return address must be checked */
    bool is_root_in_child; /* a root if the system call's result is 0 */
    bool changes_stack;    /* its runtime must confirm the caller */
    bool has_record;       /* both of these are false where it takes a look at the code to know */
    bool lacks_record;
    uint16_t context; /* of a signal frame: from the stack pointer to its registers */
    struct row row;
};

void site_describe(const struct site *site, struct frame_description *description);

/* Whether the function may be one that entry code jumps to with the link register cleared, as musl's and
 * Bionic's does. Nothing else may have a return address of zero. */
bool site_continues_entry(const struct site *site);

/* The row that the code gives at an interrupted site, for when the table has led nowhere. */
bool site_infer(const struct site *site, struct row *row);
/* Whether the row of an interpreter gives the address of its bytecode, as register 0. */
bool row_has_bytecode_address(const struct row *row, const struct image *image);

/* The sites below are return addresses. */
/* The offset in the image of what the call before the site enters; 0 if it is indirect. */
uint64_t site_called_offset(const struct site *site);
/* Whether the function's code points the frame pointer at its saved pair. */
bool site_builds_record(const struct site *site);
/* Whether the function is the C library's caller of main or of a thread's function. */
bool site_is_start_code(const struct site *site);
/* Whether the site is in the part of clone that runs a new thread. musl's debug tables describe the parent
 * there. */
bool site_is_thread_entry(const struct site *site);
/* False when the call before the site surely entered another function than the one around `callee`, which has
 * no tables. */
bool site_may_have_called(const struct site *site, const struct site *callee);
