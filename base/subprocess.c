#include "base/subprocess.h"

#include "base/file.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <spawn.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

enum {
    MAX_CAPTURE = 16 << 20
};

pid_t subprocess_start(const char *const *arguments, const struct subprocess_options *options)
{
    /* posix_spawn takes no const strings, though it changes none. */
    char *const *words;
    memcpy(&words, &arguments, sizeof words);
    posix_spawn_file_actions_t actions;
    posix_spawnattr_t attributes;
    sigset_t defaults;
    posix_spawn_file_actions_init(&actions);
    posix_spawnattr_init(&attributes);
    sigemptyset(&defaults);
    sigaddset(&defaults, SIGPIPE);
    posix_spawnattr_setsigdefault(&attributes, &defaults);
    posix_spawnattr_setflags(&attributes,
                             POSIX_SPAWN_SETSIGDEF | (options->is_own_session ? POSIX_SPAWN_SETSID : 0));
    int cause = 0;
    for (int fd = STDIN_FILENO; fd <= STDERR_FILENO && !cause; fd++) {
        if (options->streams[fd] == STREAM_NULL)
            cause = posix_spawn_file_actions_addopen(&actions, fd, "/dev/null", O_RDWR, 0);
        else if (options->streams[fd] != STREAM_INHERITED)
            cause = posix_spawn_file_actions_adddup2(&actions, options->streams[fd], fd);
    }
    pid_t pid = -1;
    if (!cause)
        cause = posix_spawnp(&pid, arguments[0], &actions, &attributes, words, environ);
    posix_spawn_file_actions_destroy(&actions);
    posix_spawnattr_destroy(&attributes);
    errno = cause;
    return cause ? -1 : pid;
}

int subprocess_wait(pid_t pid)
{
    int status = 0;
    while (waitpid(pid, &status, 0) < 0 && errno == EINTR)
        continue;
    return WIFSIGNALED(status) ? EXIT_SIGNAL_BASE + WTERMSIG(status) : WEXITSTATUS(status);
}

int subprocess_capture(const char *const *arguments, struct buffer *output)
{
    int ends[2];
    if (pipe2(ends, O_CLOEXEC) != 0)
        return -1;
    const pid_t pid =
        subprocess_start(arguments, &(struct subprocess_options){{STREAM_NULL, ends[1], ends[1]}, true});
    const int cause = errno;
    close(ends[1]);
    file_read_fd(ends[0], arguments[0], MAX_CAPTURE, output, NULL);
    close(ends[0]);
    errno = cause;
    return pid < 0 ? -1 : subprocess_wait(pid);
}
