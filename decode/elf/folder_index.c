#include "decode/elf/folder_index.h"

#include "base/buffer.h"
#include "base/parse.h"

#include <dirent.h>

enum {
    MAX_FOLDER_DEPTH = 32,
    MAX_FOLDER_ENTRIES = 2000000
};

/* The kernel calls demo-net.ko demo_net. */
static uint64_t hash_of_stem(const char *name)
{
    uint64_t hash = 0;
    for (; *name && *name != '.'; name++)
        hash = hash_pair(hash, *name == '-' ? '_' : *name);
    return hash;
}

static bool is_source_or_object(const char *name)
{
    static const char *const endings[] = {".c", ".h", ".cc", ".cpp", ".rs", ".o", ".d", ".a", ".cmd"};
    for (size_t i = 0; i < sizeof endings / sizeof *endings; i++)
        if (text_ends_with(name, endings[i]))
            return true;
    return false;
}

static bool add_file(struct folder_index *index, struct bytes path, const char *name)
{
    const char *copy = arena_copy(&index->memory, path);
    return copy && VEC_PUSH(&index->paths, copy) &&
           map_add(&index->by_stem, hash_of_stem(name), index->paths.count);
}

static bool add_folder(struct folder_index *index, struct buffer *path, unsigned depth)
{
    DIR *folder = depth < MAX_FOLDER_DEPTH ? opendir(buffer_string(path)) : NULL;
    if (!folder)
        return true;
    const size_t length = path->size;
    bool has_memory = true;
    for (const struct dirent *entry;
         has_memory && index->entries_seen++ < MAX_FOLDER_ENTRIES && (entry = readdir(folder));) {
        if (is_source_or_object(entry->d_name) ||
            (entry->d_name[0] == '.' && strcmp(entry->d_name, ".libs") != 0 &&
             strcmp(entry->d_name, ".debug") != 0))
            continue;
        path->size = length;
        buffer_printf(path, "/%s", entry->d_name);
        if (entry->d_type != DT_DIR)
            has_memory = add_file(index, buffer_bytes(path), entry->d_name);
        if (has_memory && (entry->d_type == DT_DIR || entry->d_type == DT_UNKNOWN))
            has_memory = add_folder(index, path, depth + 1);
    }
    closedir(folder);
    return has_memory && !path->failed;
}

void folder_index_add(struct folder_index *index, const char *folder)
{
    struct buffer path = {0};
    buffer_printf(&path, "%s", folder);
    add_folder(index, &path, 0);
    buffer_free(&path);
}

void folder_index_free(struct folder_index *index)
{
    VEC_FREE(&index->paths);
    map_free(&index->by_stem);
    arena_free(&index->memory);
}

bool folder_index_visit(const struct folder_index *index, const char *name,
                        bool (*visit)(void *context, const char *path), void *context)
{
    struct map_probe probe = map_probe(&index->by_stem, hash_of_stem(name));
    for (uint32_t id; (id = map_next(&index->by_stem, &probe));)
        if (visit(context, index->paths.items[id - 1]))
            return true;
    return false;
}
