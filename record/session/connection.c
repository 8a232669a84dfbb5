#include "record/session/connection.h"

#include "record/session/signals.h"

#include <sys/stat.h>
#include <unistd.h>

struct connection connection_find(bool is_any_pipe)
{
    const struct connection none = {{-1, -1}};
    struct stat out = {0};
    struct stat err = {0};
    fstat(STDOUT_FILENO, &out);
    fstat(STDERR_FILENO, &err);
    if (signals_are_under_nohup())
        return none;
    const bool is_out_channel = S_ISSOCK(out.st_mode) || S_ISFIFO(out.st_mode);
    const bool is_err_channel = S_ISSOCK(err.st_mode) || S_ISFIFO(err.st_mode);
    if (is_any_pipe)
        return is_out_channel || isatty(STDOUT_FILENO) ? (struct connection){{STDOUT_FILENO, -1}} : none;
    /* adb gives sockets, and ssh a pipe for each stream. */
    if (is_out_channel && is_err_channel && out.st_ino != err.st_ino)
        return (struct connection){{STDOUT_FILENO, STDERR_FILENO}};
    if (isatty(STDOUT_FILENO) || isatty(STDERR_FILENO) || !(S_ISSOCK(out.st_mode) || S_ISSOCK(err.st_mode)))
        return none;
    return (struct connection){{S_ISSOCK(out.st_mode) ? STDOUT_FILENO : STDERR_FILENO, -1}};
}

struct pollfd connection_pollfd(const struct connection *connection)
{
    return (struct pollfd){.fd = connection->fds[0]};
}

bool connection_note_hang_up(struct connection *connection)
{
    *connection = (struct connection){{connection->fds[1], -1}};
    return connection->fds[0] < 0;
}
