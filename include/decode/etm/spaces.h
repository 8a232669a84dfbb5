/* Address spaces over time. A buffer of trace arrives after the records of everything that happened while it
 * filled, so the mappings that it ran in may be gone by then.
 *
 * Each process has a chain of spaces. A mapping in free room joins the newest one, since earlier trace
 * cannot have run there; an exec, a mapping that replaces other code and a text poke each start a new one.
 * Space 0 is empty. A zeroed table is empty, and functions that give a bool give false when memory runs out.
 */
#pragma once

#include "decode/etm/blocks.h"
#include "decode/etm/code.h"
#include "decode/model/catalog.h"

#define ETM_KERNEL_PID UINT32_MAX

enum {
    ETM_MAX_SPACES_OF_PROCESS = 4096, /* later changes apply to the newest in place */
    ETM_MAX_POKES = 65536
};

struct etm_space {
    struct address_space mappings;
    uint32_t owner; /* the space whose mappings it uses: itself, or another until they differ */
    uint32_t previous;
    uint32_t next;
    uint32_t ordinal; /* in its chain */
    uint32_t program; /* the space that started this run of a program */
    uint64_t since;
    thread_id main_thread; /* under its latest name in this space */
    bool is_kernel;
    bool has_run;
};

struct etm_poke {
    uint64_t address;
    struct bytes before;
    struct bytes after;
    uint32_t space; /* the first in which it holds */
};

struct etm_spaces {
    VEC(struct etm_space) all; /* space N is item N - 1 */
    struct map newest;         /* by pid */
    VEC(struct etm_poke) pokes;
    struct etm_code code;
    uint64_t last_change; /* when a space last followed another */
    bool had_to_guess;    /* when code was replaced, in trace without timestamps */
};

/* When a piece of trace ran, in the samples' time. */
struct etm_moment {
    uint64_t earliest;
    uint64_t estimate;
    uint64_t latest;
    bool has_timestamps;
    bool is_exact;
};

bool etm_spaces_map(struct etm_spaces *spaces, uint32_t pid, uint64_t time, const struct mapping *mapping);
bool etm_spaces_exec(struct etm_spaces *spaces, uint32_t pid, uint64_t time);
bool etm_spaces_fork(struct etm_spaces *spaces, uint32_t pid, uint32_t parent, uint64_t time);
bool etm_spaces_poke(struct etm_spaces *spaces, uint64_t time, uint64_t address, struct bytes before,
                     struct bytes after);
void etm_spaces_free(struct etm_spaces *spaces);

/* The space in which `pid` ran `address`. Around an exec the time is too coarse to tell, but the address is
 * either the new program's entry point, or mapped in only one of the two. */
uint32_t etm_spaces_select(struct etm_spaces *spaces, uint32_t pid, uint64_t address,
                           const struct etm_moment *moment);
struct etm_region etm_spaces_find(const struct etm_spaces *spaces, uint32_t space, uint64_t address);

/* NULL for space 0. */
static inline struct etm_space *etm_space_at(const struct etm_spaces *spaces, uint32_t space)
{
    return space ? &spaces->all.items[space - 1] : NULL;
}

static inline uint32_t etm_spaces_newest(const struct etm_spaces *spaces, uint32_t pid)
{
    return map_get(&spaces->newest, pid);
}
