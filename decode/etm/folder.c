#include "decode/etm/folder.h"

#include "base/file.h"
#include "base/parse.h"
#include "decode/etm/ini.h"

#include <dirent.h>
#include <stdio.h>
#include <strings.h>
#include <unistd.h>

#define INDEX_NAME "snapshot.ini"
#define TEXT(bytes) (int)MIN_OF((bytes).size, 200), (bytes).size ? (const char *)(bytes).data : ""

enum {
    ALL_WORLDS = (1 << ETM_WORLDS) - 1,
    SYNC_SEARCH_SIZE = 4096
};

struct dump {
    struct mapping mapping;
    unsigned worlds;
};

struct device {
    struct ini ini;
    struct bytes name;
    struct bytes sink; /* of a source: the name of its buffer; none if it may write to any */
    VEC(struct dump) dumps;
    uint32_t core; /* its number among the cores, plus 1; or 0 */
    uint16_t unit; /* its index among the units, plus 1; or 0 */
};

struct loader {
    struct etm_recording *recording;
    const struct notifier *notifier;
    struct error *error;
    struct bytes folder;
    struct buffer path; /* of the file that was named last */
    struct ini index;
    struct ini trace;
    VEC(struct device) devices;
    VEC(struct bytes) contents; /* by image */
    uint32_t core_count;
    uint32_t space_count;
};

/* A trace folder from Windows may spell a file's name in another case. */
static void match_case(char *path)
{
    char *slash = strrchr(path, '/');
    if (!slash || access(path, F_OK) == 0)
        return;
    *slash = 0;
    DIR *folder = opendir(path);
    *slash = '/';
    for (const struct dirent *entry; folder && (entry = readdir(folder));)
        if (strcasecmp(entry->d_name, slash + 1) == 0)
            memcpy(slash + 1, entry->d_name, strlen(entry->d_name));
    if (folder)
        closedir(folder);
}

static const char *path_in(struct buffer *path, struct bytes folder, struct bytes name)
{
    path->size = 0;
    if (!name.size || name.data[0] != '/') {
        buffer_put(path, folder.data, folder.size);
        if (folder.data[folder.size - 1] != '/')
            buffer_u8(path, '/');
    }
    for (size_t i = 0; i < name.size; i++)
        buffer_u8(path, name.data[i] == '\\' ? '/' : name.data[i]);
    if (*buffer_string(path))
        match_case((char *)path->data);
    return buffer_string(path);
}

static const char *path_of(struct loader *loader, struct bytes name)
{
    return path_in(&loader->path, loader->folder, name);
}

static struct bytes folder_of(const char *path)
{
    const char *name = file_base_name(path);
    if (strcasecmp(name, INDEX_NAME) != 0)
        return bytes_of_string(*path ? path : ".");
    return name == path ? bytes_of_string(".") : (struct bytes){bytes_of_string(path).data, name - path};
}

bool etm_is_folder(const char *path)
{
    struct buffer index = {0};
    const bool exists =
        *path && access(path_in(&index, folder_of(path), bytes_of_string(INDEX_NAME)), F_OK) == 0;
    buffer_free(&index);
    return exists;
}

static struct bytes value_in(const struct ini *ini, const char *section, const char *key)
{
    return ini_value(ini, bytes_of_string(section), key);
}

static enum status read_ini(struct loader *loader, struct ini *ini, struct bytes name)
{
    const enum status status = ini_read(ini, path_of(loader, name), loader->error);
    if (status == STATUS_NOT_FOUND)
        return FAIL(loader->error, status, "%s; copy the whole snapshot folder", loader->error->message);
    return status;
}

/* Leaves `number` alone if the text is empty. */
static enum status read_number(struct loader *loader, const struct device *device, const char *key,
                               struct bytes text, uint64_t *number)
{
    if (!text.size || parse_number(text, number))
        return STATUS_OK;
    return FAIL(loader->error, STATUS_CORRUPT, "device %.*s has '%.*s' for %s; give a number, such as 0x1f",
                TEXT(device->name), TEXT(text), key);
}

/* A dump's space is an exception level, a security state or both: EL2, S, EL1N, H... */
static unsigned worlds_of(struct bytes space)
{
    enum {
        SECURE = 0x55,
        NON_SECURE = 0xaa
    };
    static const unsigned by_level[] = {0x0f, 0x0f, 0x30, 0xc0};
    struct cursor text = cursor_over(space);
    unsigned worlds = ini_is(space, "H") ? by_level[2] : ALL_WORLDS;
    if (ini_starts_with(space, "EL")) {
        cursor_skip(&text, 2);
        worlds = by_level[cursor_u8(&text) & 3];
    }
    const struct bytes state = cursor_bytes(&text, MIN_OF(cursor_left(&text), 1));
    if (ini_is(state, "S") || ini_is(state, "N"))
        worlds &= ini_is(state, "S") ? SECURE : NON_SECURE;
    return worlds;
}

/* Cores usually share their dumps, so each file is mapped once. */
static enum status open_dump(struct loader *loader, struct bytes name, struct image **image)
{
    struct etm_code *code = &loader->recording->code;
    const struct image_identity identity = {.kind = IMAGE_FILE, .path = path_of(loader, name)};
    *image = image_set_intern(loader->recording->history.catalog->images, &identity);
    if (!*image || !VEC_EXTEND_TO(&loader->contents, (*image)->id + 1))
        return FAIL_NO_MEMORY(loader->error);
    struct bytes *content = &loader->contents.items[(*image)->id];
    if (content->size || etm_code_map_file(code, identity.path, content, NULL) != STATUS_OK)
        return STATUS_OK;
    return etm_code_borrow(code, *image, 0, *content) ? STATUS_OK : FAIL_NO_MEMORY(loader->error);
}

/* `entries` are those of one section. */
static enum status read_dump(struct loader *loader, struct device *device, const struct ini *entries)
{
    const struct bytes section = entries->entries.items->section;
    const struct bytes file = ini_value(entries, section, "file");
    if (!ini_starts_with(section, "dump") || !file.size)
        return STATUS_OK;
    if (device->dumps.count == ETM_MAX_DUMPS)
        return FAIL(loader->error, STATUS_LIMIT, "device %.*s has more than %d dumps; join some",
                    TEXT(device->name), ETM_MAX_DUMPS);
    struct dump dump = {.worlds = worlds_of(ini_value(entries, section, "space"))};
    uint64_t length = 0;
    const struct bytes address = ini_value(entries, section, "address");
    if (!address.size)
        return FAIL(loader->error, STATUS_CORRUPT,
                    "device %.*s does not place %.*s; add address= under [%.*s]", TEXT(device->name),
                    TEXT(file), TEXT(section));
    TRY(read_number(loader, device, "address", address, &dump.mapping.start));
    TRY(read_number(loader, device, "offset", ini_value(entries, section, "offset"), &dump.mapping.offset));
    TRY(read_number(loader, device, "length", ini_value(entries, section, "length"), &length));
    TRY(open_dump(loader, file, &dump.mapping.image));
    const uint64_t size = loader->contents.items[dump.mapping.image->id].size;
    if (!length)
        length = size - MIN_OF(size, dump.mapping.offset);
    if (!length)
        notify(loader->notifier, "the memory dump %s is missing or empty", dump.mapping.image->identity.path);
    dump.mapping.end = dump.mapping.start + length;
    return VEC_PUSH(&device->dumps, dump) ? STATUS_OK : FAIL_NO_MEMORY(loader->error);
}

static enum status read_dumps(struct loader *loader, struct device *device)
{
    const size_t count = device->ini.entries.count;
    for (size_t first = 0, end = 0; first < count; first = end) {
        struct ini_entry *entries = device->ini.entries.items;
        while (end < count && entries[end].section.data == entries[first].section.data)
            end++;
        TRY(read_dump(loader, device, &(struct ini){.entries = {entries + first, end - first, 0}}));
    }
    return STATUS_OK;
}

static enum status read_registers(struct loader *loader, const struct device *device, struct etm_unit *unit)
{
    struct etm_registers registers = {0};
    uint32_t trace_id = 0;
    const struct {
        const char *name;
        uint32_t *value;
        bool is_needed;
    } wanted[] = {{"TRCCONFIGR", &registers.configr, true}, {"TRCIDR0", &registers.idr0, true},
                  {"TRCIDR1", &registers.idr1, true},       {"TRCIDR2", &registers.idr2, true},
                  {"TRCIDR8", &registers.idr8, false},      {"TRCDEVARCH", &registers.devarch, false},
                  {"TRCTRACEIDR", &trace_id, false}};
    for (size_t i = 0; i < COUNT_OF(wanted); i++) {
        const struct bytes text = value_in(&device->ini, "regs", wanted[i].name);
        if (!text.size && wanted[i].is_needed)
            return FAIL(loader->error, STATUS_CORRUPT,
                        "device %.*s lacks the register %s; add it under [regs]", TEXT(device->name),
                        wanted[i].name);
        uint64_t value = 0;
        TRY(read_number(loader, device, wanted[i].name, text, &value));
        *wanted[i].value = value;
    }
    unit->config = etm_config_of(&registers);
    unit->config.trusts_code = true;
    unit->trace_id = bit_field(trace_id, 0, 7);
    return STATUS_OK;
}

static uint8_t foreign_trace_id(const struct ini *ini)
{
    uint64_t value;
    if (parse_number(value_in(ini, "regs", "ETMTRACEIDR"), &value))
        return bit_field(value, 0, 7);
    if (parse_number(value_in(ini, "regs", "STMTCSR"), &value) ||
        parse_number(value_in(ini, "regs", "ITMTCR"), &value))
        return bit_field(value, 16, 7);
    return 0;
}

static enum status read_unit(struct loader *loader, struct device *device)
{
    const struct bytes type = value_in(&device->ini, "device", "type");
    struct etm_unit unit = {.cpu = NO_CPU};
    snprintf(unit.name, sizeof unit.name, "%.*s", TEXT(device->name));
    if (ini_starts_with(type, "ETM4") || ini_starts_with(type, "ETMv4") || ini_starts_with(type, "ETE")) {
        TRY(read_registers(loader, device, &unit));
    } else {
        snprintf(unit.other_protocol, sizeof unit.other_protocol, "%.*s",
                 TEXT(type.size ? type : bytes_of_string("unknown")));
        unit.trace_id = foreign_trace_id(&device->ini);
    }
    if (!VEC_PUSH(&loader->recording->units.all, unit))
        return FAIL_NO_MEMORY(loader->error);
    device->unit = loader->recording->units.all.count;
    return STATUS_OK;
}

static enum status read_device(struct loader *loader, struct bytes file)
{
    if (loader->devices.count == ETM_MAX_DEVICES)
        return FAIL(loader->error, STATUS_LIMIT, "the snapshot has more than %d devices; leave some out",
                    ETM_MAX_DEVICES);
    if (!VEC_PUSH(&loader->devices, (struct device){0}))
        return FAIL_NO_MEMORY(loader->error);
    struct device *device = &loader->devices.items[loader->devices.count - 1];
    TRY(read_ini(loader, &device->ini, file));
    device->name = value_in(&device->ini, "device", "name");
    const struct bytes class = value_in(&device->ini, "device", "class");
    if (!device->name.size)
        return FAIL(loader->error, STATUS_CORRUPT, "%s names no device; it needs name= under [device]",
                    buffer_string(&loader->path));
    if (ini_is(class, "core"))
        device->core = ++loader->core_count;
    return ini_is(class, "trace_source") ? read_unit(loader, device) : read_dumps(loader, device);
}

static const struct device *device_named(const struct loader *loader, struct bytes name)
{
    VEC_EACH (device, &loader->devices)
        if (ini_equal(device->name, name))
            return device;
    return NULL;
}

/* Of two dumps at one address, the first counts. */
static bool map_dumps(struct address_space *space, const struct device *device, unsigned world)
{
    for (size_t i = device->dumps.count; i-- > 0;)
        if (device->dumps.items[i].worlds >> world & 1 &&
            !address_space_map(space, &device->dumps.items[i].mapping))
            return false;
    return true;
}

/* A core sees its own dumps, and behind them those of every other device. Gives 0 when memory runs out. */
static uint32_t make_space(struct loader *loader, const struct device *core, unsigned world)
{
    struct history *history = &loader->recording->history;
    const uint32_t id = history_start(history, ++loader->space_count, 0, 0);
    if (!id)
        return 0;
    struct address_space *space = &history_epoch(history, id)->mappings;
    for (size_t i = loader->devices.count; i-- > 0;)
        if (&loader->devices.items[i] != core && !map_dumps(space, &loader->devices.items[i], world))
            return 0;
    if (core && !map_dumps(space, core, world))
        return 0;
    /* Equal spaces share their decoded blocks. */
    const struct bytes mappings = {(const uint8_t *)space->mappings.items,
                                   space->mappings.count * sizeof(struct mapping)};
    for (uint32_t other = 1; other < id; other++) {
        const struct address_space *known = &history_epoch(history, other)->mappings;
        if (bytes_equal(mappings, (struct bytes){(const uint8_t *)known->mappings.items,
                                                 known->mappings.count * sizeof(struct mapping)})) {
            address_space_free(space);
            history->epochs.count--;
            return other;
        }
    }
    return id;
}

static enum status connect_source(struct loader *loader, struct device *source)
{
    struct etm_unit *unit = &loader->recording->units.all.items[source->unit - 1];
    struct bytes core_name = {0};
    VEC_EACH (entry, &loader->trace.entries) {
        if (ini_is(entry->section, "core_trace_sources") && ini_equal(entry->value, source->name))
            core_name = entry->key;
        if (ini_is(entry->section, "source_buffers") && ini_equal(entry->key, source->name))
            source->sink = entry->value;
    }
    const struct device *core = device_named(loader, core_name);
    if (core && core->core) {
        unit->cpu = core->core - 1;
        snprintf(unit->name, sizeof unit->name, "%.*s", TEXT(core->name));
    }
    for (unsigned world = 0; world < ETM_WORLDS; world++)
        if (!(unit->spaces[world] = make_space(loader, core, world)))
            return FAIL_NO_MEMORY(loader->error);
    return STATUS_OK;
}

/* A capture from a port has sync frames on their own. In memory they come only as whole barriers. */
static bool is_from_port(struct bytes data)
{
    struct cursor cursor = cursor_over((struct bytes){data.data, MIN_OF(data.size, SYNC_SEARCH_SIZE)});
    while (cursor_left(&cursor) >= ETM_FRAME_SIZE) {
        unsigned syncs = 0;
        for (unsigned i = 0; i < ETM_FRAME_SIZE / sizeof(uint32_t); i++)
            syncs += cursor_u32(&cursor) == INT32_MAX;
        if (syncs % (ETM_FRAME_SIZE / sizeof(uint32_t)))
            return true;
    }
    return false;
}

static enum status choose_framing(struct loader *loader, struct bytes format, struct etm_buffer *buffer)
{
    if (ini_is(format, "source_data"))
        buffer->framing = ETM_RAW;
    else if (ini_is(format, "dstream_coresight"))
        buffer->framing = ETM_DSTREAM_FRAMES;
    else if (ini_is(format, "coresight") || !format.size)
        buffer->framing = is_from_port(buffer->data) ? ETM_PORT_FRAMES : ETM_MEMORY_FRAMES;
    else
        return FAIL(
            loader->error, STATUS_UNSUPPORTED,
            "a buffer has the format '%.*s'; eprof reads coresight, dstream_coresight and source_data",
            TEXT(format));
    return STATUS_OK;
}

/* Sources that name the buffer come before those that name none. Gives whether any can be told apart in it.
 */
static bool route_sources(const struct loader *loader, struct bytes buffer_name, struct etm_buffer *buffer)
{
    const bool is_raw = buffer->framing == ETM_RAW;
    const struct bytes sinks[] = {buffer_name, {0}};
    bool has_source = false;
    for (size_t i = 0; i < COUNT_OF(sinks); i++) {
        VEC_EACH (device, &loader->devices) {
            if (!device->unit || !ini_equal(device->sink, sinks[i]))
                continue;
            const struct etm_unit *unit = &loader->recording->units.all.items[device->unit - 1];
            const unsigned id = is_raw ? ETM_RAW_ID : unit->trace_id;
            if (id >= ETM_FIRST_RESERVED_ID || (!id && !is_raw) || buffer->routes.units[id])
                continue;
            buffer->routes.units[id] = device->unit;
            buffer->has_timestamps |= unit->config.has_timestamps;
            has_source = true;
        }
    }
    return has_source;
}

static enum status read_buffer(struct loader *loader, struct bytes section, etm_buffer_list *buffers)
{
    const struct bytes file = ini_value(&loader->trace, section, "file");
    const struct bytes name = ini_value(&loader->trace, section, "name");
    struct etm_buffer buffer = {.is_mapped = true, .has_wrapped = true};
    const enum status status =
        etm_code_map_file(&loader->recording->code, path_of(loader, file), &buffer.data, loader->error);
    if (status != STATUS_OK)
        return FAIL(loader->error, status, "%s; copy the whole snapshot folder", loader->error->message);
    TRY(choose_framing(loader, ini_value(&loader->trace, section, "format"), &buffer));
    if (!route_sources(loader, name, &buffer))
        notify(
            loader->notifier,
            "no source writes to %.*s; give the name= of [%.*s] under [source_buffers], and each source its "
            "TRCTRACEIDR",
            TEXT(file), TEXT(section));
    return VEC_PUSH(buffers, buffer) ? STATUS_OK : FAIL_NO_MEMORY(loader->error);
}

static bool is_in_list(struct bytes list, struct bytes name)
{
    for (struct cursor items = cursor_over(list); cursor_left(&items);)
        if (ini_equal(text_trim(cursor_until(&items, ',')), name))
            return true;
    return false;
}

static enum status read_buffers(struct loader *loader, etm_buffer_list *buffers)
{
    const struct bytes listed = value_in(&loader->trace, "trace_buffers", "buffers");
    size_t count = 0;
    VEC_EACH (entry, &loader->trace.entries) {
        if (!ini_is(entry->key, "file"))
            continue;
        if (++count > ETM_MAX_BUFFERS)
            return FAIL(loader->error, STATUS_LIMIT, "the snapshot has more than %d buffers; leave some out",
                        ETM_MAX_BUFFERS);
        if (is_in_list(listed, entry->section))
            TRY(read_buffer(loader, entry->section, buffers));
    }
    return STATUS_OK;
}

static enum status load(struct loader *loader, etm_buffer_list *buffers)
{
    TRY(read_ini(loader, &loader->index, bytes_of_string(INDEX_NAME)));
    const struct bytes metadata = value_in(&loader->index, "trace", "metadata");
    if (!metadata.size)
        return FAIL(loader->error, STATUS_CORRUPT, "%s describes no trace; it needs metadata= under [trace]",
                    buffer_string(&loader->path));
    VEC_EACH (entry, &loader->index.entries)
        if (ini_is(entry->section, "device_list"))
            TRY(read_device(loader, entry->value));
    TRY(read_ini(loader, &loader->trace, metadata));
    VEC_EACH (device, &loader->devices)
        if (device->unit)
            TRY(connect_source(loader, device));
    TRY(read_buffers(loader, buffers));
    if (!buffers->count)
        return FAIL(
            loader->error, STATUS_CORRUPT,
            "%s describes no buffer; it needs buffers= under [trace_buffers], and file= under each buffer",
            path_of(loader, metadata));
    return STATUS_OK;
}

enum status etm_folder_load(const char *path, struct etm_recording *recording, etm_buffer_list *buffers,
                            const struct notifier *notifier, struct error *error)
{
    struct loader loader = {
        .recording = recording, .notifier = notifier, .error = error, .folder = folder_of(path)};
    const enum status status = load(&loader, buffers);
    VEC_EACH (device, &loader.devices) {
        ini_free(&device->ini);
        VEC_FREE(&device->dumps);
    }
    VEC_FREE(&loader.devices);
    VEC_FREE(&loader.contents);
    ini_free(&loader.index);
    ini_free(&loader.trace);
    buffer_free(&loader.path);
    return status;
}
