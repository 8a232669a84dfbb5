#include "record/flight/saved_files.h"

#include "base/file.h"

#include <sys/stat.h>
#include <unistd.h>

enum status saved_files_prepare(struct saved_files *files, const char *path, struct error *error)
{
    struct output trial = {0};
    enum status status =
        path && strcmp(path, "-") == 0 ? STATUS_OK : output_open(&trial, path, OUTPUT_RECORDING, error);
    if (status == STATUS_OK && !trial.is_regular)
        status = FAIL(error, STATUS_USAGE, "--keep writes a file for each save; name a regular file with -o");
    memcpy(files->pattern, trial.path, sizeof files->pattern);
    output_abandon(&trial);
    return status;
}

static void name_file(struct saved_files *files, unsigned number)
{
    const char *name = file_base_name(files->pattern);
    const char *dot = strrchr(name, '.');
    const char *extension = dot && dot > name ? dot : name + strlen(name);
    snprintf(files->latest, sizeof files->latest, "%.*s-%u%s", (int)(extension - files->pattern),
             files->pattern, number, extension);
}

/* This comes before the writing, since the limit may stand for a disk that is nearly full. */
static void make_room(struct saved_files *files, uint64_t size)
{
    VEC_EACH (file, &files->kept)
        size += file->size;
    while (size > files->max_size && files->kept.count) {
        name_file(files, files->kept.items[0].number);
        unlink(files->latest);
        size -= files->kept.items[0].size;
        memmove(files->kept.items, files->kept.items + 1, --files->kept.count * sizeof *files->kept.items);
    }
}

enum status saved_files_add(struct saved_files *files, const struct bytes *parts, size_t count,
                            struct error *error)
{
    uint64_t size = 0;
    for (size_t i = 0; i < count; i++)
        size += parts[i].size;
    if (files->max_size)
        make_room(files, size);
    struct stat info;
    do
        name_file(files, ++files->last_number);
    while (lstat(files->latest, &info) == 0);
    struct output output;
    const enum status status = output_open(&output, files->latest, OUTPUT_TRACE, error);
    for (size_t i = 0; status == STATUS_OK && i < count; i++)
        if (parts[i].size)
            fwrite(parts[i].data, 1, parts[i].size, output.file);
    /* A board may lose its power soon after the fault that is saved. */
    if (status == STATUS_OK && fflush(output.file) == 0)
        fdatasync(fileno(output.file));
    TRY(output_close(&output, status, error));
    const bool is_noted =
        !files->max_size || VEC_PUSH(&files->kept, (struct saved_file){files->last_number, size});
    return is_noted ? STATUS_OK : FAIL_NO_MEMORY(error);
}
