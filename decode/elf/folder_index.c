#include "decode/elf/folder_index.h"

#include "base/buffer.h"
#include "base/file.h"
#include "base/macros.h"
#include "base/parse.h"
#include "decode/elf/elf_file.h"
#include "decode/elf/zip.h"

#include <dirent.h>
#include <sys/stat.h>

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

static bool add_path(struct folder_index *index, struct bytes path)
{
    const char *copy = arena_copy(&index->memory, path);
    return copy && VEC_PUSH(&index->paths, copy) &&
           map_add(&index->by_stem, hash_of_stem(file_base_name(copy)), index->paths.count);
}

static bool add_file(struct folder_index *index, struct buffer *path)
{
    const char *name = buffer_string(path);
    const size_t length = path->size;
    struct bytes archive = {0};
    if (text_ends_with(name, ".zip") || text_ends_with(name, ".aab") || text_ends_with(name, ".apk"))
        file_map(name, &archive, NULL);
    bool has_memory = add_path(index, buffer_bytes(path));
    struct cursor directory = zip_directory(archive);
    for (struct zip_member member; has_memory && zip_next(archive, &directory, &member) &&
                                   index->entries_seen++ < MAX_FOLDER_ENTRIES;) {
        buffer_printf(path, "!/%.*s", (int)member.name.size, member.name.data);
        has_memory = add_path(index, buffer_bytes(path));
        path->size = length;
    }
    file_unmap(archive);
    return has_memory;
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
            has_memory = add_file(index, path);
        if (has_memory && (entry->d_type == DT_DIR || entry->d_type == DT_UNKNOWN))
            has_memory = add_folder(index, path, depth + 1);
    }
    closedir(folder);
    return has_memory && !path->failed;
}

void folder_index_add(struct folder_index *index, const char *folder)
{
    struct buffer path = {0};
    buffer_text(&path, folder);
    struct stat info;
    if (stat(folder, &info) == 0 && S_ISREG(info.st_mode))
        add_file(index, &path);
    else
        add_folder(index, &path, 0);
    index->entries_seen++;
    buffer_free(&path);
}

void folder_index_free(struct folder_index *index)
{
    VEC_FREE(&index->paths);
    map_free(&index->by_stem);
    map_free(&index->by_build_id);
    arena_free(&index->memory);
}

static bool visit_all(const struct folder_index *index, const struct map *map, uint64_t key,
                      bool (*visit)(void *context, const char *path), void *context)
{
    struct map_probe probe = map_probe(map, key);
    for (uint32_t id; (id = map_next(map, &probe));)
        if (visit(context, index->paths.items[id - 1]))
            return true;
    return false;
}

bool folder_index_visit(const struct folder_index *index, const char *name,
                        bool (*visit)(void *context, const char *path), void *context)
{
    return visit_all(index, &index->by_stem, hash_of_stem(name), visit, context);
}

/* Recorders pad and cut build IDs, but never in their first bytes. */
static uint64_t key_of(const struct build_id *id)
{
    struct cursor cursor = cursor_over((struct bytes){id->bytes, id->size});
    return cursor_uint(&cursor, MIN_OF(id->size, sizeof(uint64_t)));
}

static void read_build_ids(struct folder_index *index)
{
    index->has_build_ids = true;
    for (size_t i = 0; i < index->paths.count; i++) {
        struct bytes content;
        struct elf_file file;
        if (file_map(index->paths.items[i], &content, NULL) != STATUS_OK)
            continue;
        if (elf_file_parse(&file, content) && file.build_id.size)
            map_add(&index->by_build_id, key_of(&file.build_id), i + 1);
        elf_file_free(&file);
        file_unmap(content);
    }
}

bool folder_index_visit_build(struct folder_index *index, const struct build_id *id,
                              bool (*visit)(void *context, const char *path), void *context)
{
    if (id->size && !index->has_build_ids)
        read_build_ids(index);
    return id->size && visit_all(index, &index->by_build_id, key_of(id), visit, context);
}
