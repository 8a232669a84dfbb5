/* Whether a host's file is the one that was recorded, where no build ID can tell. */
#include "base/clock.h"
#include "base/macros.h"
#include "decode/elf/image_state.h"
#include "decode/elf/lines.h"

#include <sys/stat.h>
#include <zlib.h>

enum {
    MAX_FINGERPRINTED_BYTES = 1 << 20, /* a recorder may have to read them from a slow card */
    MAX_NOTES_OF_A_KIND = 3
};

struct fingerprint fingerprint_of(const struct elf_file *file)
{
    uint64_t layout = file->entry;
    VEC_EACH (segment, &file->segments)
        layout = hash_pair(hash_pair(layout, segment->address), segment->memory_size);
    struct fingerprint print = {.layout = hash_mix(layout) >> 32 | 1};
    size_t left = MAX_FINGERPRINTED_BYTES;
    VEC_EACH (section, &file->code_sections) {
        const size_t size = MIN_OF(section->bytes.size, left);
        if (size)
            print.code = crc32_z(print.code, section->bytes.data, size);
        left -= size;
    }
    /* This lists every function's start, and so also covers the code past the limit. */
    const struct bytes starts = file->sections[SECTION_EH_FRAME_HDR].bytes;
    if (print.code && starts.size)
        print.code = crc32_z(print.code, starts.data, MIN_OF(starts.size, MAX_FINGERPRINTED_BYTES));
    return print;
}

bool image_is_recorded_file(const struct image *image, const struct mapped_file *mapped, int fd)
{
    struct stat info;
    /* A rebuilt file often gets the inode of the one that it replaces. */
    return mapped->inode && mapped_file_is(mapped, fd) && fstat(fd, &info) == 0 &&
           clock_nanoseconds(info.st_ctim) <= image->origin.written_at;
}

void report_unproven(struct image *image, const struct found_file *found)
{
    struct image_set *set = image->set;
    if (!found || !found->is_unproven || set->search.live)
        return;
    if (image->is_bytecode)
        notify(set->search.notifier,
               "using %s, which cannot be shown to be the recorded %s: another build gives wrong names",
               found->path, image->identity.path);
    else if (++set->unproven_files <= MAX_NOTES_OF_A_KIND)
        notify(set->search.notifier,
               "using %s, which cannot be shown to be the recorded %s: there is no build ID to compare, so a "
               "rebuilt file gives wrong names; link with -Wl,--build-id",
               found->path, image->identity.path);
    else if (set->unproven_files == MAX_NOTES_OF_A_KIND + 1)
        notify(set->search.notifier, "more files without a build ID are used in the same way");
}

/* The device's clock may be anything, so only this machine's files tell the time. A copied program is younger
 * than its build, and then the recording may be the closer bound. */
bool image_source_is_newer(const struct image *image, const char *path)
{
    const struct found_file *found = image->state->copies[0] ? image->state->copies[0] : image->state->file;
    uint64_t built_before = found && found->modified_at ? found->modified_at : UINT64_MAX;
    if (image->origin.written_at)
        built_before = MIN_OF(built_before, image->origin.written_at);
    struct stat info;
    return stat(path, &info) == 0 && clock_nanoseconds(info.st_mtim) > built_before;
}

void image_check_source(const struct image *image, const char *path)
{
    struct image_set *set = image->set;
    const uint64_t key = hash_bytes(bytes_of_string(path));
    if (map_get(&set->checked_sources, key) || !map_add(&set->checked_sources, key, 1) ||
        !image_source_is_newer(image, path))
        return;
    if (++set->edited_sources <= MAX_NOTES_OF_A_KIND)
        notify(
            set->search.notifier,
            "%s is newer than %s, whose line numbers may no longer fit it; give the source that was compiled",
            path, image->identity.path);
    else if (set->edited_sources == MAX_NOTES_OF_A_KIND + 1)
        notify(set->search.notifier,
               "more source files are newer than the programs that were built from them");
}
