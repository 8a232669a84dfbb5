/* The chunk that describes the recording: its facts and event types. */
#include "decode/trace/coding.h"

enum {
    ABOUT_FACTS,
    ABOUT_EVENT_TYPES,
    ABOUT_COLUMN_COUNT
};
enum {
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
        buffer_uleb(out, type->period_is_time);
        put_bytes(out, (struct bytes){(const uint8_t *)&type->attr, sizeof type->attr});
    }
    return ABOUT_COLUMN_COUNT;
}

void about_decode(struct chunk *chunk, struct id_maps *ids)
{
    struct cursor *in = &chunk->columns[ABOUT_FACTS];
    while (cursor_left(in) && ids->catalog->facts.count < MAX_FACTS) {
        const char *key = cursor_string(in);
        catalog_set_fact(ids->catalog, key, cursor_string(in));
    }
    in = &chunk->columns[ABOUT_EVENT_TYPES];
    for (uint32_t id = 0; cursor_left(in) && id < MAX_EVENT_TYPES; id++) {
        struct event_type type = {.name = cursor_string(in)};
        type.format = cursor_string(in);
        type.period_is_time = cursor_uleb(in) & 1;
        struct cursor attr = cursor_over(get_bytes(in));
        cursor_copy(&attr, &type.attr, MIN_OF(attr.size, sizeof type.attr));
        if (!in->failed && !map_get(&ids->event_types, id))
            ids->catalog->failed |=
                !map_add(&ids->event_types, id, catalog_event_type(ids->catalog, &type) + 1);
    }
}

uint32_t id_maps_event_type(struct id_maps *ids, uint64_t file_id)
{
    const uint32_t known = map_get(&ids->event_types, file_id);
    return known ? known - 1 : catalog_event_type(ids->catalog, &(struct event_type){.name = "unknown"});
}
