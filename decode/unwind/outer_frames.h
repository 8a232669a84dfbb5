/* The outer part of the last stack, from some frame up to its root. A thread's next stack mostly shares it,
 * and comparing the words that a walk read there costs less than half of finding them by their rules. Only
 * frames with a shortcut are kept, since those words and the frame pointer are all that such a frame's caller
 * depends on. */
#pragma once

#include "decode/unwind/unwind.h"

enum {
    MAX_OUTER_FRAMES = 256
};

/* What led from a frame to its caller. */
struct outer_step {
    uint64_t fp;          /* what the frame pointer must be in this frame; 0 if nothing depends on it */
    uint64_t link_at;     /* where the caller's address is */
    uint64_t saved_fp_at; /* where the caller's `fp` is; 0 if nothing depends on that */
    bool enters_mapping;  /* the caller's code is in another, or there is no caller */
};

/* A mapping as it was when a frame in it was kept. */
struct outer_mapping {
    uint64_t start;
    uint64_t end;
    uint64_t key; /* of its rules */
};

/* A zeroed one is empty. */
struct outer_frames {
    size_t count;
    uint64_t last_root; /* the stack pointer at which the last whole walk ended */
    uint64_t walk;      /* the number of the last walk that ended in these frames */
    /* Added to an address on the stack, it gives that word's place in the next walk's copy. It is 0 unless
     * that copy is known, and is of this stack. */
    uintptr_t next_copy;
    /* These are filled from their ends, where the root is. */
    struct unwound_frame frames[MAX_OUTER_FRAMES];
    struct outer_step steps[MAX_OUTER_FRAMES];
    struct outer_mapping mappings[MAX_OUTER_FRAMES]; /* only of the steps that enter one */
};

struct walk;

/* How many of the frames, counted from the root, this walk would pass again if it came to the innermost of
 * them. */
size_t outer_frames_check(struct walk *walk);
/* Has the next check fetch the same words of `stack`, which starts at `address`, into the CPU's cache. Gives
 * how many frames that is for. */
size_t outer_frames_expect(struct outer_frames *outer, struct bytes stack, uint64_t address);
/* The frame that has `count` - 1 callers. */
static inline const struct unwound_frame *outer_frame(const struct outer_frames *outer, size_t count)
{
    return &outer->frames[MAX_OUTER_FRAMES - count];
}

/* The walk has listed frames with a shortcut from `first` on, and has the stack pointer of the checked frame
 * `count`. If it is at that frame, this lists the rest, and moves the walk to the root. */
bool outer_frames_join(struct walk *walk, size_t first, size_t count);
/* The walk has come to a root by frames with a shortcut from `first` on. */
void outer_frames_keep(struct walk *walk, size_t first);
