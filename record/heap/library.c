#include "record/heap/library.h"

#include "base/compression.h"
#include "base/embed.h"
#include "base/file.h"
#include "base/macros.h"
#include "base/parse.h"
#include "decode/elf/elf_file.h"
#include "record/events/sysfs.h"
#include "record/program.h"
#include "record/targets.h"

#include <errno.h>
#include <fcntl.h>
#include <glob.h>
#include <stdio.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <sys/statvfs.h>
#include <unistd.h>

#define NAME_PREFIX "/eprof-heap-"
#define NAME_SUFFIX ".so"

EMBED_FILE(own_library, "preload.so.gz");
EMBED_FILE(compat_library, "preload-compat.so.gz");

static enum status check_program(const char *path, const struct elf_file *file, struct error *error)
{
    struct stat info;
    uint64_t address;
    if (stat(path, &info) == 0 && ((info.st_mode & S_ISUID && info.st_uid != getuid()) ||
                                   (info.st_mode & S_ISGID && info.st_gid != getgid())))
        return FAIL(error, STATUS_UNSUPPORTED,
                    "the heap of %s cannot be seen: it is setuid or setgid, so its loader preloads nothing; "
                    "record a plain copy of it, "
                    "or run eprof as its owner",
                    path);
    if (!elf_file_needed(file, 0))
        return FAIL(error, STATUS_UNSUPPORTED,
                    "the heap of %s cannot be seen: it is static, so nothing can be preloaded; link it "
                    "dynamically, or sample "
                    "page faults with -e page-faults",
                    path);
    const char *needed;
    for (size_t i = 0; (needed = elf_file_needed(file, i)); i++)
        if (strstr(needed, "san.so") && !strstr(needed, "ubsan"))
            return FAIL(error, STATUS_UNSUPPORTED,
                        "the heap of %s cannot be seen: %s must be the first library; build it without that",
                        path, needed);
    if (elf_file_find_export(file, "malloc", &address))
        return FAIL(error, STATUS_UNSUPPORTED,
                    "the heap of %s cannot be seen: it has a malloc of its own; link that allocator as a "
                    "shared library",
                    path);
    return STATUS_OK;
}

/* A script, or a command that is not found, gets the library for eprof's own CPU. */
static enum status choose_library(const char *command, struct bytes *packed, struct error *error)
{
    char *path = program_find_command(command);
    struct bytes content = {0};
    struct elf_file file;
    enum status status = STATUS_OK;
    *packed = (struct bytes){own_library, own_library_size};
    if (path && file_map(path, &content, NULL) == STATUS_OK && elf_file_parse(&file, content)) {
        status = check_program(path, &file, error);
        if (file.arch != arch_host())
            *packed =
                (struct bytes){compat_library, file.arch == arch_host()->compat ? compat_library_size : 0};
        if (status == STATUS_OK && !packed->size)
            status = FAIL(error, STATUS_UNSUPPORTED,
                          "%s is a program for %s, and this eprof has no heap library for that; use the "
                          "eprof that is built for its CPU",
                          path, file.arch->name);
        elf_file_free(&file);
    }
    file_unmap(content);
    free(path);
    return status;
}

static bool is_in_some_environment(const char *path)
{
    struct target_list processes = {0};
    struct buffer environment = {0};
    bool is_found = !targets_list_all_processes(&processes);
    for (size_t i = 0; i < processes.count && !is_found; i++) {
        environment.size = 0;
        sysfs_read(&environment, "/proc/%u/environ", processes.items[i].pid);
        is_found = environment.size && memmem(environment.data, environment.size, path, strlen(path));
    }
    VEC_FREE(&processes);
    buffer_free(&environment);
    return is_found;
}

static void remove_leftovers(const char *folder)
{
    char pattern[PATH_MAX];
    glob_t found = {0};
    if (snprintf(pattern, sizeof pattern, "%s" NAME_PREFIX "??????" NAME_SUFFIX, folder) < PATH_MAX)
        glob(pattern, 0, NULL, &found);
    for (size_t i = 0; i < found.gl_pathc; i++) {
        int fd = -1;
        struct stat info;
        if (file_open(found.gl_pathv[i], &fd, NULL) != STATUS_OK)
            continue;
        if (fstat(fd, &info) == 0 && info.st_uid == geteuid() && info.st_size &&
            flock(fd, LOCK_EX | LOCK_NB) == 0 && !is_in_some_environment(found.gl_pathv[i]))
            unlink(found.gl_pathv[i]);
        close(fd);
    }
    globfree(&found);
}

/* LD_PRELOAD has no way to quote a colon or a space. Anyone may read the file, since the program may change
 * users. */
static bool write_in(struct heap_library *library, const char *folder, struct bytes content)
{
    char real[PATH_MAX];
    struct statvfs mount;
    if (!folder || !realpath(folder, real) || strpbrk(real, ": \t\n$") || statvfs(real, &mount) != 0 ||
        mount.f_flag & ST_NOEXEC ||
        snprintf(library->path, sizeof library->path, "%s" NAME_PREFIX "XXXXXX" NAME_SUFFIX,
                 real[1] ? real : "") >= PATH_MAX)
        return false;
    remove_leftovers(real);
    library->lock = mkostemps(library->path, strlen(NAME_SUFFIX), O_CLOEXEC);
    if (library->lock < 0)
        return false;
    flock(library->lock, LOCK_EX);
    if (file_write_all(library->lock, content) && fchmod(library->lock, 0555) == 0)
        return true;
    unlink(library->path);
    close(library->lock);
    return false;
}

enum status heap_library_write(struct heap_library *library, const char *command,
                               const struct heap_setup *setup, struct error *error)
{
    /* Under run-as, only the working directory is the app's to write in. */
    const char *const folders[] = {getenv("TMPDIR"), "/data/local/tmp", "/tmp", "/dev/shm", "."};
    struct bytes packed;
    struct buffer content = {0};
    TRY(choose_library(command, &packed, error));
    uint8_t *place = decompress(packed, COMPRESSION_GZIP, MIB, &content) == STATUS_OK
                         ? memmem(content.data, content.size, setup->marker, sizeof setup->marker)
                         : NULL;
    bool is_written = false;
    if (place)
        memcpy(place, setup, sizeof *setup);
    for (size_t i = 0; place && i < COUNT_OF(folders) && !is_written; i++)
        is_written = write_in(library, folders[i], buffer_bytes(&content));
    buffer_free(&content);
    if (is_written)
        return STATUS_OK;
    library->path[0] = 0;
    return place ? FAIL(error, STATUS_SYSTEM,
                        "--heap needs a folder from which a library can be run; set TMPDIR to one")
                 : FAIL_NO_MEMORY(error);
}

void heap_library_remove(struct heap_library *library)
{
    if (!*library->path)
        return;
    if (!is_in_some_environment(library->path))
        unlink(library->path);
    close(library->lock);
    library->path[0] = 0;
}
