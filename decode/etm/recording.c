#include "decode/etm/recording.h"

enum {
    MAX_POKES = 65536
};

#define GUEST_PID (KERNEL_PID - 1)

struct etm_poke {
    uint64_t address;
    struct bytes before;
    struct bytes after;
    uint32_t epoch; /* the kernel's first in which the poke holds */
};

void etm_recording_free(struct etm_recording *recording)
{
    VEC_FREE(&recording->units.all);
    buffer_free(&recording->units.info);
    VEC_FREE(&recording->pokes);
    history_free(&recording->history);
    etm_code_free(&recording->code);
}

static bool learn_poke(struct etm_recording *recording, const struct event *event)
{
    struct history *history = &recording->history;
    if (recording->pokes.count == MAX_POKES)
        return true;
    if (!history_newest(history, KERNEL_PID) && !history_start(history, KERNEL_PID, 0, 0))
        return false;
    const uint32_t epoch = history_revise(history, KERNEL_PID, event->time);
    const void *copy = arena_copy(&recording->code.copies, event->text_poke.old_then_new);
    if (!epoch || !copy)
        return false;
    struct cursor text = cursor_over((struct bytes){copy, event->text_poke.old_then_new.size});
    const struct bytes before = cursor_bytes(&text, event->text_poke.old_size);
    const struct bytes after = cursor_bytes(&text, cursor_left(&text));
    return VEC_PUSH(&recording->pokes, (struct etm_poke){event->text_poke.address, before, after, epoch});
}

bool etm_recording_learn(struct etm_recording *recording, const struct event *event)
{
    if (!history_learn(&recording->history, event))
        return false;
    if (event->kind == EVENT_SWITCH && event->context_switch.kind == SWITCH_IN && recording->units.all.count)
        return history_add_switch(&recording->history, event);
    if (event->kind == EVENT_CODE) {
        struct image *image = image_set_get(recording->history.catalog->images, event->code.image);
        return !image || etm_code_copy(&recording->code, image, event->code.offset, event->code.bytes);
    }
    return event->kind != EVENT_TEXT_POKE || learn_poke(recording, event);
}

bool etm_recording_needs_time(const struct etm_recording *recording, const struct etm_buffer *buffer)
{
    if (recording->history.last_change > (buffer->has_wrapped ? buffer->end : buffer->begin))
        return true;
    for (size_t id = 0; recording->history.last_switch > buffer->begin && id < COUNT_OF(buffer->routes.units);
         id++) {
        const unsigned route = buffer->routes.units[id];
        if (route && recording->units.all.items[route - 1].config.task_source == ETM_TASK_UNTRACED)
            return true;
    }
    return false;
}

static bool is_entry_point(const struct mapping *mapping, uint64_t address)
{
    const uint64_t entry = mapping ? image_entry_offset(mapping->image) : 0;
    return entry && entry == mapping_offset_of(mapping, address);
}

static bool has_begun(struct etm_recording *recording, uint32_t id, const struct etm_moment *moment)
{
    const struct epoch *epoch = history_epoch(&recording->history, id);
    if (epoch->since <= moment->earliest || epoch->since > moment->latest)
        return epoch->since <= moment->earliest;
    if (epoch->program == id)
        return epoch->has_run || (moment->is_exact && epoch->since <= moment->estimate);
    recording->had_to_guess |= !moment->has_timestamps;
    return epoch->since <= moment->estimate;
}

/* An epoch after `id` that the address proves to have begun, or else `id`. */
static uint32_t proven_epoch(const struct history *history, uint32_t id, uint64_t address, uint64_t latest)
{
    const bool is_mapped = history_mapping(history, id, address);
    const bool may_exec = history_epoch(history, id)->has_run ||
                          !is_entry_point(history_mapping(history, id, address), address);
    for (uint32_t later = id; (later = history_epoch(history, later)->next);) {
        const struct epoch *epoch = history_epoch(history, later);
        if (epoch->since > latest)
            break;
        const struct mapping *mapping = history_mapping(history, later, address);
        if (mapping &&
            (!is_mapped || (epoch->program == later && may_exec && is_entry_point(mapping, address))))
            return later;
    }
    return id;
}

/* Streams are not always decoded in order, so trace from before a change may come after trace from after it.
 */
static uint32_t latest_epoch_that_maps(const struct history *history, uint32_t id, uint64_t address,
                                       uint64_t earliest)
{
    for (uint32_t earlier = id; earlier; earlier = history_epoch(history, earlier)->previous) {
        if (history_mapping(history, earlier, address))
            return earlier;
        if (history_epoch(history, earlier)->since <= earliest)
            break;
    }
    return id;
}

/* The epoch in which `pid` ran `address`. Around an exec the time is too coarse to tell, but the address is
 * either the new program's entry point, or mapped in only one of the two. */
static uint32_t select_epoch(struct etm_recording *recording, uint32_t pid, uint64_t address,
                             const struct etm_moment *moment)
{
    const struct history *history = &recording->history;
    uint32_t id = history_newest(history, pid);
    if (!id)
        return 0;
    while (history_epoch(history, id)->previous && !has_begun(recording, id, moment))
        id = history_epoch(history, id)->previous;
    if (history_epoch(history, id)->next)
        id = proven_epoch(history, id, address, moment->latest);
    id = latest_epoch_that_maps(history, id, address, moment->earliest);
    history_epoch(history, id)->has_run = true;
    /* A buffer that has wrapped reaches back an unknown time. */
    if (moment->earliest == moment->latest)
        for (uint32_t earlier = id; earlier; earlier = history_epoch(history, earlier)->previous)
            if (history_mapping(history, earlier, address))
                return earlier;
    return id;
}

/* A copy of the kernel may be from before a poke or from after it, so the pokes themselves decide: the last
 * that has happened, or else the first that has not. */
static struct bytes apply_pokes(const struct etm_recording *recording, uint32_t epoch, uint64_t address,
                                struct bytes code)
{
    bool is_poked = false;
    uint64_t room = UINT64_MAX;
    VEC_EACH (poke, &recording->pokes) {
        const bool has_happened = poke->epoch <= epoch;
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

static uint32_t traced_tid(const struct etm_query *query)
{
    const enum etm_task_source source = query->unit->config.task_source;
    if (source == ETM_TASK_UNTRACED)
        return 0;
    return source == ETM_TASK_IN_VMID ? query->context->vmid : query->context->context_id;
}

/* A kernel without CONFIG_PID_IN_CONTEXTIDR leaves 0 in the trace, and a pid namespace other numbers. */
static uint32_t running_tid(const struct history *history, const struct etm_query *query)
{
    const uint32_t traced = traced_tid(query);
    if (traced && history_thread(history, traced))
        return traced;
    const struct switch_in *running = history_running(history, query->unit->cpu, query->moment.estimate);
    if (running)
        return running->tid;
    return query->buffer->tid ? query->buffer->tid : traced;
}

/* A thread that no event has named takes the name of its trace unit. */
static thread_id thread_of(const struct history *history, const struct etm_unit *unit, uint32_t tid,
                           const struct epoch *epoch)
{
    const struct known_thread *known = history_thread(history, tid);
    if (known)
        return epoch && epoch->main_thread && known->pid == tid ? epoch->main_thread : known->latest;
    const string_id name = catalog_name(history->catalog, unit->name);
    return catalog_thread(history->catalog, &(struct thread){tid, tid, name, .process_name = name});
}

/* One image without code stands for all that a guest runs. Gives 0 when memory runs out. */
static uint32_t guest_epoch(struct etm_recording *recording)
{
    struct history *history = &recording->history;
    if (history_newest(history, GUEST_PID))
        return history_newest(history, GUEST_PID);
    const struct image_identity identity = {.kind = IMAGE_JIT, .path = ETM_GUEST_IMAGE};
    const struct mapping everything = {0, UINT64_MAX, 0,
                                       image_set_intern(history->catalog->images, &identity)};
    const uint32_t id = everything.image ? history_start(history, GUEST_PID, 0, 0) : 0;
    return id && address_space_map(&history_epoch(history, id)->mappings, &everything) ? id : 0;
}

uint32_t etm_recording_select(struct etm_recording *recording, const struct etm_query *query,
                              struct etm_origin *origin)
{
    const struct etm_context *context = query->context;
    const struct history *history = &recording->history;
    pthread_mutex_lock(&recording->lock);
    const uint32_t tid = running_tid(history, query);
    const struct known_thread *known = history_thread(history, tid);
    const uint32_t pid = known ? known->pid : tid;
    uint32_t id = query->unit->spaces[etm_world(context->level, context->security != ETM_SECURE)];
    const bool is_dump = id;
    /* A kernel that keeps its threads' ids in the VMID runs at EL2, and so EL1 is a guest's. */
    if (!is_dump && context->level == 1 && query->unit->config.task_source == ETM_TASK_IN_VMID)
        id = guest_epoch(recording);
    else if (!is_dump)
        id = select_epoch(recording, context->level ? KERNEL_PID : pid, query->address, &query->moment);
    const struct epoch *epoch = is_dump || context->level ? NULL : history_epoch(history, id);
    origin->program = epoch ? epoch->program : 0;
    if (query->wants_thread)
        origin->thread = thread_of(history, query->unit, tid, epoch);
    pthread_mutex_unlock(&recording->lock);
    return id;
}

struct etm_region etm_recording_find(struct etm_recording *recording, uint32_t epoch, uint64_t address)
{
    pthread_mutex_lock(&recording->lock);
    struct etm_region region = {.start = {address, address, 0}};
    const struct mapping *mapping = history_mapping(&recording->history, epoch, address);
    const bool is_kernel = epoch && history_epoch(&recording->history, epoch)->is_kernel;
    if (mapping) {
        bool is_from_file;
        region.start.image = mapping->image->id;
        region.start.offset = mapping_offset_of(mapping, address);
        region.code = etm_code_of(&recording->code, mapping->image, region.start.offset, &is_from_file);
        region.code.size = MIN_OF(region.code.size, mapping->end - address);
        region.is_unrelocated = is_from_file && mapping->image->identity.kind == IMAGE_MODULE;
        region.is_uniform = !recording->code.source.read && !is_kernel &&
                            (!is_from_file || mapping->image->id >= recording->code.stored.count);
    } else {
        region.code = etm_code_in_kcore(&recording->code, address);
    }
    if (is_kernel)
        region.code = apply_pokes(recording, epoch, address, region.code);
    pthread_mutex_unlock(&recording->lock);
    return region;
}

bool etm_is_strobed(const struct catalog *catalog)
{
    VEC_EACH (type, &catalog->event_types)
        if (type->strobes_trace)
            return true;
    return false;
}
