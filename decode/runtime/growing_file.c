#include "decode/runtime/growing_file.h"

#include "base/file.h"
#include "base/macros.h"

#include <unistd.h>

enum {
    TAIL_SIZE = 256,
    /* A file that only its process leads to is kept open, so that what it writes last is not lost. */
    MAX_HELD_FILES = 16
};

static unsigned held_files;

static bool is_in_our_root(int fd, const char *path)
{
    struct stat opened;
    struct stat named;
    return fstat(fd, &opened) == 0 && stat(path, &named) == 0 && opened.st_dev == named.st_dev &&
           opened.st_ino == named.st_ino;
}

void growing_file_adopt(struct growing_file *file, int fd, uint32_t pid, const char *path)
{
    const bool is_ours = is_in_our_root(fd, path);
    *file = (struct growing_file){.path = strdup(path), .pid = is_ours ? 0 : pid, .fd = fd};
    file->is_held = file->path && !is_ours && held_files < MAX_HELD_FILES;
    if (file->is_held)
        held_files++;
    else
        close(fd);
}

static uint64_t hash_before(struct bytes content, size_t end)
{
    const size_t size = MIN_OF(end, TAIL_SIZE);
    struct cursor cursor = cursor_at(content, end - size);
    return hash_bytes(cursor_bytes(&cursor, size));
}

static bool is_unchanged(const struct stat *a, const struct stat *b)
{
    return a->st_size == b->st_size && a->st_ino == b->st_ino && a->st_mtim.tv_sec == b->st_mtim.tv_sec &&
           a->st_mtim.tv_nsec == b->st_mtim.tv_nsec;
}

void growing_file_update(struct growing_file *file, const struct image_set *set,
                         growing_file_reader *read_names, struct jit_list *list)
{
    if (!file->path)
        return;
    const int fd = file->is_held ? file->fd : image_set_open(set, file->pid, file->path);
    struct stat now;
    struct bytes content;
    if (fd < 0)
        return;
    if (fstat(fd, &now) == 0 && !is_unchanged(&now, &file->seen) &&
        file_map_fd(fd, file->path, &content, NULL) == STATUS_OK) {
        if (file->done > content.size || hash_before(content, file->done) != file->tail_hash)
            file->done = 0;
        file->done = read_names(list, content, file->done);
        file->tail_hash = hash_before(content, file->done);
        file->seen = now;
        file_unmap(content);
    }
    if (!file->is_held)
        close(fd);
}

void growing_file_close(struct growing_file *file)
{
    free(file->path);
    if (!file->is_held)
        return;
    close(file->fd);
    held_files--;
}
