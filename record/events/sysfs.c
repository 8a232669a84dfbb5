#include "record/events/sysfs.h"

#include "base/file.h"
#include "base/parse.h"
#include "record/events/kernel.h"

#include <dirent.h>
#include <errno.h>
#include <stdarg.h>
#include <stdio.h>
#include <sys/utsname.h>
#include <unistd.h>

#define MAX_FILE_SIZE MIB

struct path {
    char text[1024];
};

__attribute__((format(printf, 2, 0))) static void format_path(struct path *path, const char *format,
                                                              va_list arguments)
{
    const size_t root = snprintf(path->text, sizeof path->text / 2, "%s", kernel_root());
    const size_t room = sizeof path->text - root;
    if (root >= sizeof path->text / 2 ||
        (size_t)vsnprintf(path->text + root, room, format, arguments) >= room)
        path->text[0] = 0;
}

#define FORMAT_PATH(path, format)             \
    do {                                      \
        va_list arguments;                    \
        va_start(arguments, format);          \
        format_path(path, format, arguments); \
        va_end(arguments);                    \
    } while (0)

enum status sysfs_read(struct buffer *content, const char *path, ...)
{
    struct path full;
    FORMAT_PATH(&full, path);
    return file_read(full.text, MAX_FILE_SIZE, content, NULL);
}

static bool read_line(const struct path *path, struct sysfs_line *line)
{
    struct buffer content = {0};
    const enum status status = file_read(path->text, sizeof line->text - 1, &content, NULL);
    const struct bytes text = status == STATUS_OK ? text_trim(buffer_bytes(&content)) : (struct bytes){0};
    if (text.size)
        memcpy(line->text, text.data, text.size);
    line->text[text.size] = 0;
    buffer_free(&content);
    return status == STATUS_OK;
}

bool sysfs_line(struct sysfs_line *line, const char *path, ...)
{
    struct path full;
    FORMAT_PATH(&full, path);
    return read_line(&full, line);
}

int64_t sysfs_number(int64_t otherwise, const char *path, ...)
{
    struct path full;
    FORMAT_PATH(&full, path);
    struct sysfs_line line;
    uint64_t value;
    if (!read_line(&full, &line))
        return otherwise;
    const bool is_negative = line.text[0] == '-';
    if (!parse_number(bytes_of_string(line.text + is_negative), &value))
        return otherwise;
    return (int64_t)(is_negative ? -value : value);
}

static int compare_names(const void *a, const void *b)
{
    return strverscmp(*(const char *const *)a, *(const char *const *)b);
}

static bool read_names(DIR *folder, struct arena *memory, struct name_list *names)
{
    for (const struct dirent *entry; (entry = readdir(folder));) {
        if (entry->d_name[0] == '.')
            continue;
        const char *name = arena_copy(memory, bytes_of_string(entry->d_name));
        if (!name || !VEC_PUSH(names, name))
            return false;
    }
    VEC_SORT(names, compare_names);
    return true;
}

enum status sysfs_list(struct name_list *names, struct arena *memory, const char *path, ...)
{
    struct path full;
    FORMAT_PATH(&full, path);
    DIR *folder = opendir(full.text);
    if (!folder)
        return errno == EACCES || errno == EPERM ? STATUS_DENIED : STATUS_NOT_FOUND;
    struct name_list found = {0};
    const bool is_whole = read_names(folder, memory, &found);
    closedir(folder);
    names->items = is_whole ? arena_alloc(memory, (found.count + 1) * sizeof *found.items) : NULL;
    for (size_t i = 0; names->items && i < found.count; i++)
        names->items[names->count++] = found.items[i];
    VEC_FREE(&found);
    return names->items ? STATUS_OK : STATUS_NO_MEMORY;
}

bool sysfs_exists(const char *path, ...)
{
    struct path full;
    FORMAT_PATH(&full, path);
    return access(full.text, F_OK) == 0;
}

const struct arch *kernel_arch(void)
{
    /* Unlike uname, this file (Linux 6.1) is not swayed by a 32-bit personality. */
    struct sysfs_line line;
    if (sysfs_line(&line, SYSCTL_FOLDER "/arch"))
        return arch_by_name(line.text);
    struct utsname system;
    return uname(&system) == 0 ? arch_by_name(system.machine) : arch_host();
}
