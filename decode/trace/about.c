/* The chunk that describes the recording: its facts and event types. */
#include "decode/trace/coding.h"

#include <inttypes.h>
#include <stdio.h>

enum {
    ABOUT_FACTS,
    ABOUT_EVENT_TYPES,
    ABOUT_SEGMENT,
    ABOUT_COLUMN_COUNT
};
enum {
    TYPE_HAS_BRANCH_STACKS = 1,
    TYPE_STROBES_TRACE = 2,
    MAX_FACTS = 1024,
    MAX_EVENT_TYPES = 8192
};

size_t about_encode(const struct catalog *catalog, struct buffer *columns)
{
    VEC_EACH (fact, &catalog->facts) {
        put_string(&columns[ABOUT_FACTS], fact->key);
        put_string(&columns[ABOUT_FACTS], fact->value);
    }
    struct buffer *out = &columns[ABOUT_EVENT_TYPES];
    VEC_EACH (type, &catalog->event_types) {
        put_string(out, type->name);
        put_string(out, type->format);
        const unsigned flags = (type->has_branch_stacks ? TYPE_HAS_BRANCH_STACKS : 0) |
                               (type->strobes_trace ? TYPE_STROBES_TRACE : 0);
        const uint64_t numbers[] = {type->kind,      type->unit,   type->origin,
                                    type->frequency, type->period, flags};
        put_numbers(out, numbers, COUNT_OF(numbers));
    }
    buffer_uleb(&columns[ABOUT_SEGMENT], catalog->segment);
    return ABOUT_COLUMN_COUNT;
}

static struct event_type decode_event_type(struct cursor *in, uint32_t version)
{
    const char *name = cursor_string(in);
    const char *format = cursor_string(in);
    if (version == 1)
        return version_1_event_type(name, format, in);
    uint64_t n[6];
    get_numbers(in, cursor_uleb(in), n, COUNT_OF(n));
    return (struct event_type){
        name, format, n[0], n[1], n[2], n[3], n[4], n[5] & TYPE_HAS_BRANCH_STACKS, n[5] & TYPE_STROBES_TRACE};
}

void about_decode(struct chunk *chunk, struct id_maps *ids)
{
    /* The header's version has no checksum, and this has. */
    ids->version = cursor_left(&chunk->columns[ABOUT_SEGMENT]) ? TRACE_VERSION : 1;
    struct cursor *in = &chunk->columns[ABOUT_FACTS];
    while (cursor_left(in) && ids->catalog->facts.count < MAX_FACTS) {
        const char *key = cursor_string(in);
        catalog_set_fact(ids->catalog, key, cursor_string(in));
    }
    ids->functions_are_symbols = catalog_fact(ids->catalog, FACT_INSTRUCTION_TRACE);
    in = &chunk->columns[ABOUT_EVENT_TYPES];
    for (uint32_t id = 0; cursor_left(in) && id < MAX_EVENT_TYPES; id++) {
        const struct event_type type = decode_event_type(in, ids->version);
        if (!in->failed && !map_get(&ids->event_types, id))
            ids->catalog->failed |=
                !map_add(&ids->event_types, id, catalog_event_type(ids->catalog, &type) + 1);
    }
}

uint32_t id_maps_event_type(struct id_maps *ids, uint64_t file_id)
{
    const uint32_t known = map_get(&ids->event_types, file_id);
    if (known)
        return known - 1;
    /* An event whose definition was damaged gets a stand-in, which keeps its samples apart from all others.
     */
    char name[64];
    snprintf(name, sizeof name, "[damaged event %u.%" PRIu64 "]", ids->catalog->input + 1,
             MIN_OF(file_id, MAX_EVENT_TYPES) + 1);
    return catalog_event_type(ids->catalog, &(struct event_type){.name = name});
}
