#include "decode/trace/recent_lists.h"

/* Entry 0 is no list's. After a failure it stands for an empty one. */
static uint32_t add_entry(struct recent_lists *lists, struct recent_entry entry)
{
    lists->failed = lists->failed || !VEC_EXTEND_TO(&lists->entries, 1) ||
                    lists->entries.count >= UINT32_MAX || !VEC_PUSH(&lists->entries, entry);
    return lists->failed ? 0 : lists->entries.count - 1;
}

static uint32_t next_of(const struct recent_lists *lists, uint32_t entry)
{
    return entry ? lists->entries.items[entry].next : 0;
}

uint32_t recent_list_of(struct recent_lists *lists, uint64_t key)
{
    uint32_t head = map_get(&lists->heads, key);
    if (!head && (head = add_entry(lists, (struct recent_entry){0})))
        lists->failed = !map_add(&lists->heads, key, head);
    return head;
}

unsigned recent_length(const struct recent_lists *lists, uint32_t list)
{
    const uint32_t first = next_of(lists, list);
    return (first != 0) + (next_of(lists, first) != 0);
}

void recent_push(struct recent_lists *lists, uint32_t list, uint32_t value)
{
    const uint32_t added = add_entry(lists, (struct recent_entry){value, next_of(lists, list)});
    if (added)
        lists->entries.items[list].next = added;
}

/* Finds the entry that is in place `wanted` or, if that is 0, has the value. */
static unsigned bring_to_front(struct recent_lists *lists, uint32_t list, uint64_t wanted, uint32_t *value)
{
    struct recent_entry *entries = lists->entries.items;
    uint32_t before = list;
    for (uint32_t place = 1, at; place <= RECENT_MAX_PLACE && (at = next_of(lists, before));
         place++, before = at) {
        if (wanted ? place != wanted : entries[at].value != *value)
            continue;
        entries[before].next = entries[at].next;
        entries[at].next = entries[list].next;
        entries[list].next = at;
        *value = entries[at].value;
        return place;
    }
    return 0;
}

unsigned recent_find(struct recent_lists *lists, uint32_t list, uint32_t value)
{
    return bring_to_front(lists, list, 0, &value);
}

bool recent_take(struct recent_lists *lists, uint32_t list, uint64_t place, uint32_t *value)
{
    return place && bring_to_front(lists, list, place, value);
}

void recent_lists_free(struct recent_lists *lists)
{
    VEC_FREE(&lists->entries);
    map_free(&lists->heads);
}
