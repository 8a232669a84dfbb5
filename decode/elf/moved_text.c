/* Text that a program has unpacked, or copied to huge pages, is anonymous memory to the kernel. Its ELF
 * header is still in the process, not far below, and tells whose code it is. */
#include "base/macros.h"
#include "decode/elf/search.h"

#include <limits.h>
#include <stdio.h>

enum {
    MAX_CANDIDATES = 4
};

/* The last few mappings that start at or below an address. */
struct candidates {
    uint64_t address;
    size_t count;
    struct mapped_file mappings[MAX_CANDIDATES];
    char paths[MAX_CANDIDATES][PATH_MAX];
};

static bool keep_candidate(void *context, const struct mapped_file *mapped)
{
    struct candidates *candidates = context;
    if (mapped->start > candidates->address)
        return false;
    const size_t place = candidates->count++ % MAX_CANDIDATES;
    snprintf(candidates->paths[place], PATH_MAX, "%s", mapped->path);
    candidates->mappings[place] = *mapped;
    candidates->mappings[place].path = candidates->paths[place];
    return true;
}

/* Fills in the build ID and the offset, if the ELF file whose header is at `header` has code in the mapping.
 */
static bool claim(const struct live_system *live, uint64_t header, struct mapped_file *mapped)
{
    struct loaded_headers loaded;
    if (!loaded_headers_read(&loaded, live, mapped->pid, header))
        return false;
    bool is_claimed = false;
    VEC_EACH (segment, &loaded.file.segments) {
        const uint64_t start = loaded.bias + segment->address;
        if (segment->is_code && start < mapped->end && mapped->start < start + segment->file_size) {
            mapped->offset = mapped->start - start + segment->offset;
            mapped->build_id = loaded.file.build_id;
            is_claimed = true;
        }
    }
    elf_file_free(&loaded.file);
    return is_claimed;
}

enum text_origin moved_text_find(const struct live_system *live, struct mapped_file *mapped,
                                 char path[PATH_MAX])
{
    struct candidates *candidates = calloc(1, sizeof *candidates);
    enum text_origin origin = TEXT_GENERATED;
    if (!candidates)
        return origin;
    candidates->address = mapped->start;
    live->each_mapping(mapped->pid, keep_candidate, candidates);
    for (size_t back = 1; back <= MIN_OF(candidates->count, MAX_CANDIDATES) && !origin; back++) {
        const struct mapped_file *header = &candidates->mappings[(candidates->count - back) % MAX_CANDIDATES];
        if (!claim(live, header->start, mapped))
            continue;
        origin = mapping_has_file(header->path) ? TEXT_OF_FILE : TEXT_UNPACKED;
        mapped->device = origin == TEXT_OF_FILE ? header->device : 0;
        mapped->inode = origin == TEXT_OF_FILE ? header->inode : 0;
        mapped->path = path;
        snprintf(path, PATH_MAX, "%s", header->path);
        if (origin == TEXT_UNPACKED)
            live->program_path(mapped->pid, path, PATH_MAX);
    }
    free(candidates);
    return origin;
}
