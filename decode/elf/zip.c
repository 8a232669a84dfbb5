#include "decode/elf/zip.h"

#include "base/macros.h"

enum {
    END_MAGIC = 0x06054b50,
    END_SIZE = 22,
    MAX_COMMENT = 65535,
    ENTRY_MAGIC = 0x02014b50,
    LOCAL_MAGIC = 0x04034b50,
    METHOD_STORED = 0,
    METHOD_DEFLATED = 8,
};

struct entry {
    struct bytes name;
    uint16_t method;
    uint32_t size;
    uint32_t header_offset;
};

struct cursor zip_directory(struct bytes archive)
{
    for (size_t back = END_SIZE; back <= MIN_OF(archive.size, END_SIZE + MAX_COMMENT); back++) {
        struct cursor end = cursor_at(archive, archive.size - back);
        if (cursor_u32(&end) != END_MAGIC)
            continue;
        cursor_skip(&end, 8);
        const uint32_t size = cursor_u32(&end);
        struct cursor start = cursor_at(archive, cursor_u32(&end));
        const struct cursor directory = cursor_split(&start, size);
        if (!directory.failed && cursor_u16(&end) <= back - END_SIZE)
            return directory;
    }
    return (struct cursor){0};
}

static bool next_entry(struct cursor *directory, struct entry *entry)
{
    if (cursor_u32(directory) != ENTRY_MAGIC)
        return false;
    cursor_skip(directory, 6);
    entry->method = cursor_u16(directory);
    cursor_skip(directory, 8);
    entry->size = cursor_u32(directory);
    cursor_skip(directory, 4);
    const uint16_t name_size = cursor_u16(directory);
    const uint16_t extra_size = cursor_u16(directory);
    const uint16_t comment_size = cursor_u16(directory);
    cursor_skip(directory, 8);
    entry->header_offset = cursor_u32(directory);
    entry->name = cursor_bytes(directory, name_size);
    cursor_skip(directory, extra_size + comment_size);
    return !directory->failed;
}

/* zipalign pads the local header, so only that says where the content starts. */
static bool open_entry(struct bytes archive, const struct entry *entry, struct zip_member *member)
{
    struct cursor cursor = cursor_at(archive, entry->header_offset);
    const uint32_t magic = cursor_u32(&cursor);
    cursor_skip(&cursor, 22);
    const uint16_t name_size = cursor_u16(&cursor);
    const uint16_t extra_size = cursor_u16(&cursor);
    cursor_skip(&cursor, name_size + extra_size);
    member->name = entry->name;
    member->offset = cursor.at;
    member->content = cursor_bytes(&cursor, entry->size);
    member->is_deflated = entry->method == METHOD_DEFLATED;
    return magic == LOCAL_MAGIC && (member->is_deflated || entry->method == METHOD_STORED) && !cursor.failed;
}

bool zip_next(struct bytes archive, struct cursor *directory, struct zip_member *member)
{
    for (struct entry entry; next_entry(directory, &entry);)
        if (open_entry(archive, &entry, member))
            return true;
    return false;
}

bool zip_find_named(struct bytes archive, const char *name, struct zip_member *member)
{
    const struct bytes wanted = bytes_of_string(name);
    struct cursor directory = zip_directory(archive);
    for (struct entry entry; next_entry(&directory, &entry);)
        if (bytes_equal(entry.name, wanted))
            return open_entry(archive, &entry, member);
    return false;
}

bool zip_find_at(struct bytes archive, uint64_t offset, struct zip_member *member)
{
    struct entry nearest = {0};
    struct cursor directory = zip_directory(archive);
    for (struct entry entry; next_entry(&directory, &entry);)
        if (entry.header_offset <= offset && entry.header_offset >= nearest.header_offset)
            nearest = entry;
    return open_entry(archive, &nearest, member) && !member->is_deflated &&
           offset - member->offset < member->content.size;
}
