#include "decode/etm/units.h"

#include "base/macros.h"

#include <inttypes.h>
#include <stdio.h>

#define ID_COMES_LATER BIT(31)

enum {
    NEWEST_VERSION = 2,
    ETM3_PARAMETERS = 4,
    ETM4_PARAMETERS = 7,
    ETE_PARAMETERS = 8
};

static bool is_magic(uint64_t word)
{
    return word == ETM_MAGIC_ETM3 || word == ETM_MAGIC_ETM4 || word == ETM_MAGIC_ETE;
}

/* simpleperf counts its parameters in its own way, so a count is believed only if a unit, or the end of the
 * record, comes after that many. */
static struct cursor split_parameters(struct cursor *info, uint64_t version, uint64_t magic)
{
    const uint64_t usual = magic == ETM_MAGIC_ETM3
                               ? ETM3_PARAMETERS
                               : (magic == ETM_MAGIC_ETE ? ETE_PARAMETERS : ETM4_PARAMETERS);
    const uint64_t stated = version ? cursor_u64(info) : usual;
    struct cursor after = *info;
    cursor_array(&after, stated, sizeof stated);
    const bool fits = stated >= usual && !after.failed;
    const uint64_t next = cursor_u64(&after);
    return cursor_split(info, (fits && (!next || is_magic(next)) ? stated : usual) * sizeof stated);
}

static bool parse_unit(struct etm_units *units, struct cursor *info, uint64_t version, struct etm_unit *unit)
{
    const uint64_t magic = cursor_u64(info);
    *unit = (struct etm_unit){.cpu = cursor_u64(info)};
    snprintf(unit->name, sizeof unit->name, "CPU %" PRIu32, unit->cpu);
    struct cursor parameters = split_parameters(info, version, magic);
    struct etm_registers registers = {.configr = cursor_u64(&parameters)};
    const uint64_t trace_id = cursor_u64(&parameters);
    unit->trace_id = bit_field(trace_id, 0, 7);
    units->ids_are_dynamic |= (trace_id & ID_COMES_LATER) != 0;
    if (magic == ETM_MAGIC_ETM3)
        snprintf(unit->other_protocol, sizeof unit->other_protocol, "ETMv3 or PTM");
    registers.idr0 = cursor_u64(&parameters);
    registers.idr1 = cursor_u64(&parameters);
    registers.idr2 = cursor_u64(&parameters);
    registers.idr8 = cursor_u64(&parameters);
    cursor_skip(&parameters, sizeof magic); /* TRCAUTHSTATUS */
    if (magic == ETM_MAGIC_ETE)
        registers.devarch = cursor_u64(&parameters);
    units->count_system_time &= cursor_u64(&parameters) == 1;
    unit->config = etm_config_of(&registers);
    return is_magic(magic) && !info->failed;
}

enum status etm_units_parse(struct etm_units *units, struct bytes info, struct error *error)
{
    struct cursor cursor = cursor_over(info);
    const uint64_t version = cursor_u64(&cursor);
    const uint32_t count = cursor_u32(&cursor);
    cursor_skip(&cursor, sizeof(uint32_t) + sizeof(uint64_t)); /* the PMU's type, and the trace folder flag */
    units->all.count = units->info.size = 0;
    buffer_put(&units->info, info.data, info.size);
    if (units->info.failed)
        return FAIL_NO_MEMORY(error);
    units->ids_are_dynamic = version >= 2;
    units->count_system_time = true;
    if (version > NEWEST_VERSION)
        return FAIL(error, STATUS_UNSUPPORTED,
                    "the CoreSight header has version %" PRIu64 ", and this eprof reads 0 to %d; update it",
                    version, NEWEST_VERSION);
    for (uint32_t i = 0; i < MIN_OF(count, ETM_MAX_UNITS); i++) {
        struct etm_unit unit;
        if (!parse_unit(units, &cursor, version, &unit))
            return FAIL(error, STATUS_CORRUPT,
                        "the CoreSight header is damaged at trace unit %" PRIu32 "; record again", i);
        if (!VEC_PUSH(&units->all, unit))
            return FAIL_NO_MEMORY(error);
    }
    return STATUS_OK;
}

static bool is_valid_id(uint64_t id)
{
    return id > 0 && id < ETM_FIRST_RESERVED_ID;
}

void etm_units_announce(struct etm_units *units, uint32_t cpu, uint64_t word)
{
    const uint64_t id = bit_field(word, 0, 8);
    const unsigned minor_version = bit_field(word, 56, 4);
    if (bit_field(word, 60, 4) || !is_valid_id(id))
        return;
    units->ids_are_dynamic = true;
    VEC_EACH (unit, &units->all) {
        if (unit->cpu != cpu)
            continue;
        unit->hardware_id = word;
        unit->trace_id = id;
        unit->sink = minor_version ? bit_field(word, 8, 32) : 0;
        unit->announcement = ++units->announcements;
    }
}

/* The CPU's own unit. Failing that, the one announced last, or the first. */
static const struct etm_unit *closest_unit(const struct etm_units *units, uint32_t cpu)
{
    const struct etm_unit *best = units->all.items;
    VEC_EACH (unit, &units->all) {
        if (unit->cpu == cpu)
            return unit;
        if (unit->announcement > best->announcement)
            best = unit;
    }
    return best;
}

/* Whether `unit` can have written into a buffer that `own` writes into. */
static bool may_share(const struct etm_units *units, const struct etm_unit *own, const struct etm_unit *unit)
{
    if (!unit->announcement)
        return !units->announcements || unit == own;
    return !own || unit->sink == own->sink;
}

struct etm_routes etm_units_route(const struct etm_units *units, uint32_t cpu, bool is_raw)
{
    struct etm_routes routes = {0};
    if (!units->all.count)
        return routes;
    const struct etm_unit *closest = closest_unit(units, cpu);
    const uint16_t closest_route = closest - units->all.items + 1;
    if (is_raw) {
        routes.units[ETM_RAW_ID] = closest_route;
        return routes;
    }
    const struct etm_unit *own = closest->cpu == cpu ? closest : NULL;
    bool id_is_missing = false;
    VEC_EACH (unit, &units->all) {
        id_is_missing |= units->ids_are_dynamic && !unit->announcement && (!own || unit == own);
        if (!is_valid_id(unit->trace_id) || !may_share(units, own, unit))
            continue;
        uint16_t *route = &routes.units[unit->trace_id];
        if (!*route || unit->announcement > units->all.items[*route - 1].announcement)
            *route = unit - units->all.items + 1;
    }
    /* The kernel drops HW_ID records when the ring is full. IDs that nobody claims are then this CPU's. */
    for (unsigned id = 1; id_is_missing && id < ETM_FIRST_RESERVED_ID; id++)
        if (!routes.units[id])
            routes.units[id] = closest_route;
    return routes;
}
