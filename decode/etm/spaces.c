#include "decode/etm/spaces.h"

static const struct address_space *mappings_of(const struct etm_spaces *spaces, uint32_t space)
{
    return &etm_space_at(spaces, etm_space_at(spaces, space)->owner)->mappings;
}

/* Adds a space to the end of a process's chain, with the mappings of `model` or none. Gives 0 on failure. */
static uint32_t add_space(struct etm_spaces *spaces, uint32_t pid, uint64_t time, uint32_t model)
{
    const uint32_t id = spaces->all.count + 1;
    const uint32_t previous = etm_spaces_newest(spaces, pid);
    const struct etm_space space = {.owner = model ? etm_space_at(spaces, model)->owner : id,
                                    .previous = previous,
                                    .program = id,
                                    .since = time,
                                    .is_kernel = pid == ETM_KERNEL_PID};
    if (!VEC_PUSH(&spaces->all, space) || !map_set(&spaces->newest, pid, id))
        return 0;
    if (previous) {
        etm_space_at(spaces, previous)->next = id;
        spaces->last_change = MAX_OF(spaces->last_change, time);
    }
    return id;
}

/* The space that a change to a running program goes into. */
static uint32_t revise(struct etm_spaces *spaces, uint32_t pid, uint64_t time)
{
    const uint32_t newest = etm_spaces_newest(spaces, pid);
    if (!newest)
        return add_space(spaces, pid, 0, 0);
    const struct etm_space old = *etm_space_at(spaces, newest);
    if (old.ordinal >= ETM_MAX_SPACES_OF_PROCESS)
        return newest;
    const uint32_t id = add_space(spaces, pid, time, newest);
    if (id) {
        struct etm_space *space = etm_space_at(spaces, id);
        space->ordinal = old.ordinal + 1;
        space->program = old.program;
        space->main_thread = old.main_thread;
    }
    return id;
}

bool etm_spaces_map(struct etm_spaces *spaces, uint32_t pid, uint64_t time, const struct mapping *mapping)
{
    uint32_t id = etm_spaces_newest(spaces, pid);
    if (!id || address_space_would_replace(mappings_of(spaces, id), mapping))
        id = revise(spaces, pid, time);
    if (!id)
        return false;
    struct etm_space *space = etm_space_at(spaces, id);
    if (space->owner != id && !address_space_copy(&space->mappings, mappings_of(spaces, id)))
        return false;
    space->owner = id;
    return address_space_map(&space->mappings, mapping);
}

bool etm_spaces_exec(struct etm_spaces *spaces, uint32_t pid, uint64_t time)
{
    return add_space(spaces, pid, time, 0);
}

bool etm_spaces_fork(struct etm_spaces *spaces, uint32_t pid, uint32_t parent, uint64_t time)
{
    const uint32_t model = etm_spaces_newest(spaces, parent);
    if (!model || pid == parent)
        return true;
    const uint32_t id = add_space(spaces, pid, time, model);
    if (id)
        etm_space_at(spaces, id)->has_run = true;
    return id;
}

static bool keep(struct etm_spaces *spaces, struct bytes *bytes)
{
    const void *copy = arena_copy(&spaces->code.copies, *bytes);
    bytes->data = copy;
    return copy;
}

bool etm_spaces_poke(struct etm_spaces *spaces, uint64_t time, uint64_t address, struct bytes before,
                     struct bytes after)
{
    if (spaces->pokes.count == ETM_MAX_POKES)
        return true;
    if (!etm_spaces_newest(spaces, ETM_KERNEL_PID) && !revise(spaces, ETM_KERNEL_PID, 0))
        return false;
    const uint32_t space = revise(spaces, ETM_KERNEL_PID, time);
    return space && keep(spaces, &before) && keep(spaces, &after) &&
           VEC_PUSH(&spaces->pokes, (struct etm_poke){address, before, after, space});
}

void etm_spaces_free(struct etm_spaces *spaces)
{
    VEC_EACH (space, &spaces->all)
        address_space_free(&space->mappings);
    VEC_FREE(&spaces->all);
    VEC_FREE(&spaces->pokes);
    map_free(&spaces->newest);
    etm_code_free(&spaces->code);
}

static const struct mapping *mapping_at(const struct etm_spaces *spaces, uint32_t space, uint64_t address)
{
    return space ? address_space_find(mappings_of(spaces, space), address) : NULL;
}

static bool is_entry_point(const struct mapping *mapping, uint64_t address)
{
    const uint64_t entry = mapping ? image_entry_offset(mapping->image) : 0;
    return entry && entry == mapping_offset_of(mapping, address);
}

static bool has_begun(struct etm_spaces *spaces, uint32_t id, const struct etm_moment *moment)
{
    const struct etm_space *space = etm_space_at(spaces, id);
    if (space->since <= moment->earliest || space->since > moment->latest)
        return space->since <= moment->earliest;
    if (space->program == id)
        return space->has_run || (moment->is_exact && space->since <= moment->estimate);
    spaces->had_to_guess |= !moment->has_timestamps;
    return space->since <= moment->estimate;
}

/* A space after `id` that the address proves to have begun, or else `id`. */
static uint32_t proven_space(const struct etm_spaces *spaces, uint32_t id, uint64_t address, uint64_t latest)
{
    const bool is_mapped = mapping_at(spaces, id, address);
    const bool may_exec =
        etm_space_at(spaces, id)->has_run || !is_entry_point(mapping_at(spaces, id, address), address);
    for (uint32_t later = id; (later = etm_space_at(spaces, later)->next);) {
        const struct etm_space *space = etm_space_at(spaces, later);
        if (space->since > latest)
            break;
        const struct mapping *mapping = mapping_at(spaces, later, address);
        if (mapping &&
            (!is_mapped || (space->program == later && may_exec && is_entry_point(mapping, address))))
            return later;
    }
    return id;
}

uint32_t etm_spaces_select(struct etm_spaces *spaces, uint32_t pid, uint64_t address,
                           const struct etm_moment *moment)
{
    uint32_t id = etm_spaces_newest(spaces, pid);
    if (!id)
        return 0;
    while (etm_space_at(spaces, id)->previous && !has_begun(spaces, id, moment))
        id = etm_space_at(spaces, id)->previous;
    if (etm_space_at(spaces, id)->next)
        id = proven_space(spaces, id, address, moment->latest);
    etm_space_at(spaces, id)->has_run = true;
    /* A buffer that has wrapped reaches back an unknown time. */
    if (moment->earliest == moment->latest)
        for (uint32_t earlier = id; earlier; earlier = etm_space_at(spaces, earlier)->previous)
            if (mapping_at(spaces, earlier, address))
                return earlier;
    return id;
}

/* A copy of the kernel may be from before a poke or from after it, so the pokes themselves decide: the last
 * that has happened, or else the first that has not. */
static struct bytes apply_pokes(const struct etm_spaces *spaces, uint32_t space, uint64_t address,
                                struct bytes code)
{
    bool is_poked = false;
    uint64_t room = UINT64_MAX;
    VEC_EACH (poke, &spaces->pokes) {
        const bool has_happened = poke->space <= space;
        struct cursor text = cursor_at(has_happened ? poke->after : poke->before, address - poke->address);
        if (poke->address > address) {
            room = MIN_OF(room, poke->address - address);
        } else if (cursor_left(&text) && (has_happened || !is_poked)) {
            code = cursor_bytes(&text, cursor_left(&text));
            is_poked = true;
        }
    }
    code.size = MIN_OF(code.size, room);
    return code;
}

struct etm_region etm_spaces_find(const struct etm_spaces *spaces, uint32_t space, uint64_t address)
{
    struct etm_region region = {.start = {address, address, 0}};
    const struct mapping *mapping = mapping_at(spaces, space, address);
    if (mapping) {
        bool is_from_file;
        region.start.image = mapping->image->id;
        region.start.offset = mapping_offset_of(mapping, address);
        region.code = etm_code_of(&spaces->code, mapping->image, region.start.offset, &is_from_file);
        region.code.size = MIN_OF(region.code.size, mapping->end - address);
        region.is_unrelocated = is_from_file && mapping->image->identity.kind == IMAGE_MODULE;
    } else {
        region.code = etm_code_in_kcore(&spaces->code, address);
    }
    if (space && etm_space_at(spaces, space)->is_kernel)
        region.code = apply_pokes(spaces, space, address, region.code);
    return region;
}
