/* Reading files whose names may come from a mapping or a trace, and so may be FIFOs or devices. Only
 * regular files are opened, and nothing here blocks on another kind. Failures are STATUS_NOT_FOUND,
 * STATUS_DENIED, STATUS_LIMIT, STATUS_NO_MEMORY or STATUS_SYSTEM; `error` may be NULL. */
#pragma once

#include "base/buffer.h"
#include "base/error.h"

#include <sys/stat.h>

/* Opens a regular file read-only and close-on-exec. */
enum status file_open(const char *path, int *fd, struct error *error);

/* Maps an open file, which may then be closed. If another process truncates it, the missing part reads
 * as zeros instead of raising SIGBUS. */
enum status file_map_fd(int fd, const char *path, struct bytes *content, struct error *error);
enum status file_map(const char *path, struct bytes *content, struct error *error);
void file_unmap(struct bytes content);
/* Gives back the memory of a mapped file's part, which starts at a page. It stays readable. */
void file_release_pages(struct bytes part);

/* Keeps a large mapped file from filling memory, by releasing its pages whenever a few MiB have been read. */
struct file_meter {
    struct bytes content;
    size_t passed; /* since the last release */
};
/* Counts bytes as read. `meter` may be NULL. */
void file_meter_pass(struct file_meter *meter, size_t bytes);

/* Appends the file to `content`. Past `limit` bytes, it stops with STATUS_LIMIT and keeps what it has read.
 * It is for /proc and /sys, whose files cannot be mapped. */
enum status file_read(const char *path, size_t limit, struct buffer *content, struct error *error);
/* Like file_read, from any descriptor, until its end. */
enum status file_read_fd(int fd, const char *path, size_t limit, struct buffer *content, struct error *error);

/* Writes everything, or gives false with errno set. */
bool file_write_all(int fd, struct bytes bytes);

/* A number that is the same for all names of one file or folder, through links of either kind; 0 for anything
 * else. "-" is standard input. */
uint64_t file_identity(const char *path);
uint64_t file_identity_of(const struct stat *info);

/* The part after the last slash. */
const char *file_base_name(const char *path);
