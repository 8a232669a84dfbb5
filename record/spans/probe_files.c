/* Finds the files in which to look for a function. */
#include "base/file.h"
#include "base/parse.h"
#include "decode/elf/elf_file.h"
#include "record/proc.h"
#include "record/program.h"
#include "record/spans/probe_plan.h"

#include <glob.h>
#include <limits.h>
#include <unistd.h>

enum {
    MAX_FILES = 512
};

struct listing {
    struct probe_files *files;
    struct image_set *images;
    bool failed;
};

/* Adds an ELF file, if it is for `arch` or that is NULL. Gives whether it is in the list now. */
static bool add_file(struct listing *listing, const char *path, const struct arch *arch)
{
    struct image *image =
        image_set_intern(listing->images, &(struct image_identity){.kind = IMAGE_FILE, .path = path});
    const struct elf_file *file = image ? image_find_file(image) : NULL;
    listing->failed |= !image;
    if (!file || (arch && file->arch != arch))
        return false;
    VEC_EACH (known, listing->files)
        if (*known && file_identity((*known)->identity.path) == file_identity(path))
            return true;
    listing->failed |= listing->files->count < MAX_FILES && !VEC_PUSH(listing->files, image);
    return true;
}

static bool add_program(struct listing *listing, const char *name)
{
    char *path = program_find(name);
    const bool is_added = path && add_file(listing, path, NULL);
    free(path);
    return is_added;
}

/* The command has not run yet, so this looks where loaders usually do. */
static bool add_library(struct listing *listing, const struct image *user, const char *name)
{
    const char *own_folders = getenv("LD_LIBRARY_PATH");
    const char *path = user ? user->identity.path : "./";
    const int length = (int)(file_base_name(path) - path);
    struct buffer folders = {0};
    buffer_printf(
        &folders,
        "%s:%.*s:%.*s../lib:/usr/local/lib:/usr/lib/*-linux-*:/lib/*-linux-*:/usr/lib64:/lib64:/usr/lib:/lib:"
        "/apex/*/lib64/bionic:/system/lib64:/vendor/lib64",
        own_folders ? own_folders : "", length, path, length, path);
    bool is_found = false;
    for (struct cursor list = cursor_over(buffer_bytes(&folders)); !is_found && cursor_left(&list);) {
        const struct bytes folder = cursor_until(&list, ':');
        char pattern[PATH_MAX];
        glob_t matches = {0};
        snprintf(pattern, sizeof pattern, "%.*s/%s", (int)folder.size, folder.data, name);
        if (folder.size)
            glob(pattern, 0, NULL, &matches);
        for (size_t i = 0; i < matches.gl_pathc && !is_found; i++)
            is_found = add_file(listing, matches.gl_pathv[i], user ? arch_by_id(user->identity.arch) : NULL);
        globfree(&matches);
    }
    buffer_free(&folders);
    return is_found;
}

static void add_commands_files(struct listing *listing, char *const *command)
{
    add_program(listing, command[0]);
    /* The first word may only start the program, as taskset and env do. */
    for (char *const *word = command + 1; *word; word++)
        if (strchr(*word, '/') && access(*word, X_OK) == 0)
            add_program(listing, *word);
    for (size_t i = 0; i < listing->files->count; i++) {
        struct image *user = listing->files->items[i];
        const char *name;
        for (size_t needed = 0; (name = elf_file_needed(image_find_file(user), needed)); needed++)
            add_library(listing, user, name);
    }
}

static bool add_mapped(void *context, const struct mapped_file *mapped)
{
    char path[PATH_MAX];
    /* The process may have a root of its own, or the file may have been replaced. */
    snprintf(path, sizeof path, "/proc/%u/map_files/%llx-%llx", mapped->pid,
             (unsigned long long)mapped->start, (unsigned long long)mapped->end);
    if (!mapped->is_data && mapped->path[0] == '/')
        add_file(context,
                 file_identity(path) && file_identity(path) != file_identity(mapped->path) ? path
                                                                                           : mapped->path,
                 NULL);
    return true;
}

/* "libc" and "libc.so" stand for "libc.so.6" too. */
static bool is_named(const struct image *image, const char *name)
{
    const char *base = file_base_name(image->identity.path);
    return text_starts_with(base, name) && strchr(".-", base[strlen(name)]);
}

enum status probe_files_list(struct probe_files *files, struct image_set *images,
                             const struct record_plan *plan, const char *file, struct error *error)
{
    struct listing listing = {files, images, false};
    if (file && strchr(file, '/')) {
        add_program(&listing, file);
    } else {
        VEC_EACH (target, &plan->targets)
            proc_each_mapping(target->pid, add_mapped, &listing);
        if (plan->command && plan->scope != SCOPE_TARGETS)
            add_commands_files(&listing, plan->command);
    }
    if (file && !strchr(file, '/')) {
        size_t kept = 0;
        VEC_EACH (image, files)
            if (is_named(*image, file))
                files->items[kept++] = *image;
        files->count = kept;
        if (!kept && !add_program(&listing, file))
            add_library(&listing, NULL, file);
    }
    if (listing.failed)
        return FAIL_NO_MEMORY(error);
    if (!files->count && file)
        return FAIL(
            error, STATUS_USAGE,
            "'%s' is no program or library that can be read; give the path of the ELF file after the @",
            file);
    if (!files->count)
        return FAIL(error, STATUS_USAGE,
                    "%s; name the program or library that holds the function, as in FUNCTION@FILE",
                    plan->scope == SCOPE_COMMAND ? "the command is a script, or was not found"
                                                 : "no program is named");
    return STATUS_OK;
}
