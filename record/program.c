#include "record/program.h"

#include "decode/elf/symbols.h"

#include <errno.h>
#include <inttypes.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

/* An empty item of PATH is the working directory. */
static char *find_on_path(const char *name, int access_mode)
{
    char *found = NULL;
    const char *folders = getenv("PATH");
    for (struct cursor list = cursor_over(bytes_of_string(folders ? folders : ""));
         !found && cursor_left(&list);) {
        const struct bytes folder = cursor_until(&list, ':');
        char candidate[PATH_MAX];
        snprintf(candidate, sizeof candidate, "%.*s%s%s", (int)folder.size, folder.data,
                 folder.size ? "/" : "", name);
        struct stat about;
        if (stat(candidate, &about) == 0 && S_ISREG(about.st_mode) && access(candidate, access_mode) == 0)
            found = realpath(candidate, NULL);
    }
    return found;
}

char *program_find_command(const char *name)
{
    return strchr(name, '/') ? realpath(name, NULL) : find_on_path(name, X_OK);
}

char *program_find(const char *name)
{
    char *found = realpath(name, NULL);
    const int cause = errno;
    if (!found)
        found = program_find_command(name);
    /* A library need not be executable. */
    if (!found && !strchr(name, '/'))
        found = find_on_path(name, F_OK);
    errno = cause;
    return found;
}

struct program {
    struct image_set *images;
    struct image *image;
};

static enum status open_program(struct program *program, const char *path, struct error *error)
{
    static const struct image_search search = {0};
    const struct image_identity identity = {.kind = IMAGE_FILE, .path = path};
    program->images = image_set_create(&search);
    program->image = program->images ? image_set_intern(program->images, &identity) : NULL;
    if (program->image && image_find_file(program->image))
        return STATUS_OK;
    const bool has_memory = program->image;
    if (program->images)
        image_set_destroy(program->images);
    return has_memory ? FAIL(error, STATUS_USAGE,
                             "%s is not a program or a library; name the ELF file that holds the code", path)
                      : FAIL_NO_MEMORY(error);
}

enum status program_function(const char *path, const char *name, struct program_range *range,
                             struct error *error)
{
    struct program program;
    struct symbol symbol = {0};
    TRY(open_program(&program, path, error));
    const bool found = image_find_symbol_named(program.image, name, &symbol);
    range->offset = symbol.start;
    range->size = symbol.size;
    image_set_destroy(program.images);
    return found ? STATUS_OK
                 : FAIL(error, STATUS_USAGE,
                        "%s has no function '%s'; `nm -C` lists them, or give a file offset", path, name);
}

enum status program_code(const char *path, struct program_range *range, struct error *error)
{
    struct program program;
    TRY(open_program(&program, path, error));
    range->offset = program.image->identity.code_offset;
    range->size = image_code(program.image, range->offset).size;
    image_set_destroy(program.images);
    return range->size ? STATUS_OK
                       : FAIL(error, STATUS_USAGE, "%s holds no code; name the file that runs", path);
}

enum status program_offset_of(const char *path, uint64_t address, uint64_t *offset, struct error *error)
{
    struct program program;
    TRY(open_program(&program, path, error));
    const bool found = image_offset_of(program.image, address, offset);
    image_set_destroy(program.images);
    return found ? STATUS_OK
                 : FAIL(error, STATUS_USAGE,
                        "%s has nothing at 0x%" PRIx64 "; give an address as `nm` prints it", path, address);
}
