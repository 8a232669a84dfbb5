#include "report/adb/device.h"

#include "arch/arch.h"
#include "base/file.h"
#include "base/macros.h"
#include "base/parse.h"
#include "base/subprocess.h"

#include <errno.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>
#include <zlib.h>

void shell_append_word(struct buffer *script, const char *word)
{
    buffer_put(script, " '", 2);
    for (; *word; word++)
        buffer_put(script, *word == '\'' ? "'\\''" : word, *word == '\'' ? 4 : 1);
    buffer_u8(script, '\'');
}

pid_t device_start(struct device *device, const char *script, int input_fd, int output_fd)
{
    const char *const words[] = {"adb", "-s", buffer_string(&device->serial), "shell", script, NULL};
    return subprocess_start(words,
                            &(struct subprocess_options){{input_fd, output_fd, STREAM_INHERITED}, true});
}

static bool run_adb(struct device *device, const char *verb, const char *first, const char *second,
                    struct buffer *output)
{
    const char *const words[] = {"adb", "-s", buffer_string(&device->serial), verb, first, second, NULL};
    return subprocess_capture(words, output) == 0;
}

bool device_run(struct device *device, const char *script, struct buffer *output)
{
    return run_adb(device, "shell", script, NULL, output);
}

bool device_pull_into(struct device *device, const char *path, const char *root)
{
    /* The path comes from a trace, and must not lead out of `root`. */
    char local[PATH_MAX];
    if (path[0] != '/' || strstr(path, "/../") || text_ends_with(path, "/..") ||
        snprintf(local, sizeof local, "%s%s%s", root[0] == '/' ? "" : "./", root, path) >= PATH_MAX)
        return false;
    for (char *slash = local; (slash = strchr(slash + 1, '/')); *slash = '/') {
        *slash = 0;
        mkdir(local, 0777);
    }
    struct buffer output = {0};
    const bool pulled = run_adb(device, "pull", path, local, &output);
    buffer_free(&output);
    return pulled;
}

/* The last line that a program printed, for a message. */
static const char *last_line(struct buffer *output)
{
    const struct bytes text = text_trim(buffer_bytes(output));
    output->size = text.size ? (size_t)(text.data - output->data) + text.size : 0;
    const char *all = buffer_string(output);
    const char *newline = strrchr(all, '\n');
    return newline ? newline + 1 : all;
}

static enum status check_state(const char *serial, struct bytes state, struct error *error)
{
    if (text_is(state, "device"))
        return STATUS_OK;
    if (text_is(state, "unauthorized") || text_is(state, "authorizing"))
        return FAIL(error, STATUS_DENIED,
                    "%s has not authorised this computer; unlock it and allow USB debugging", serial);
    if (text_is(state, "no"))
        return FAIL(
            error, STATUS_DENIED,
            "this user may not open the USB device %s; add a udev rule for it, or join the plugdev group",
            serial);
    return FAIL(error, STATUS_NOT_FOUND, "%s is not ready (%.*s); let it boot, or run `adb reconnect`",
                serial, (int)state.size, state.data);
}

static enum status choose_from(struct device *device, struct bytes listing, const char *wanted,
                               struct error *error)
{
    struct buffer all = {0};
    struct bytes state = {0};
    size_t matches = 0;
    for (struct cursor lines = cursor_over(listing); cursor_left(&lines);) {
        struct cursor line = cursor_over(cursor_until(&lines, '\n'));
        const struct bytes serial = cursor_until(&line, '\t');
        if (!cursor_left(&line))
            continue;
        buffer_printf(&all, "%s%.*s", all.size ? ", " : "", (int)serial.size, serial.data);
        if ((!wanted || text_is(serial, wanted)) && matches++ == 0) {
            buffer_put(&device->serial, serial.data, serial.size);
            state = text_word(&line);
        }
    }
    enum status status = check_state(buffer_string(&device->serial), state, error);
    if (!all.size)
        status = FAIL(error, STATUS_NOT_FOUND,
                      "adb sees no device; plug one in with USB debugging on, or run `adb connect ADDRESS`");
    else if (matches == 0)
        status = FAIL(error, STATUS_NOT_FOUND, "adb sees no device called %s; choose with -s from: %s",
                      wanted, buffer_string(&all));
    else if (matches > 1)
        status = FAIL(error, STATUS_NOT_FOUND, "adb sees several devices; choose with -s from: %s",
                      buffer_string(&all));
    buffer_free(&all);
    return status;
}

static enum status choose(struct device *device, const char *serial, struct buffer *output,
                          struct error *error)
{
    const int status = subprocess_capture((const char *const[]){"adb", "devices", NULL}, output);
    if (status < 0)
        return FAIL(error, STATUS_NOT_FOUND, "cannot run adb: %s; install it, as with `sudo apt install adb`",
                    strerror(errno));
    if (status > 0)
        return FAIL(error, STATUS_SYSTEM, "`adb devices` failed: %s", last_line(output));
    const char *from_environment = getenv("ANDROID_SERIAL");
    if (!serial && from_environment && *from_environment)
        serial = from_environment;
    return choose_from(device, buffer_bytes(output), serial, error);
}

static enum status identify(struct device *device, const struct arch **arch, struct buffer *output,
                            struct error *error)
{
    output->size = 0;
    if (!device_run(device, "for d in /data/local/tmp /tmp; do [ -w $d ] && break; done; echo $d $(uname -m)",
                    output))
        return FAIL(error, STATUS_SYSTEM, "cannot run a shell on %s: %s", buffer_string(&device->serial),
                    last_line(output));
    struct cursor line = cursor_over(bytes_of_string(last_line(output)));
    const struct bytes folder = cursor_until(&line, ' ');
    const char *machine = (const char *)line.data + line.at;
    buffer_put(&device->folder, folder.data, folder.size);
    *arch = arch_by_name(machine);
    if (!(*arch)->has_eprof_build)
        return FAIL(error, STATUS_UNSUPPORTED,
                    "%s has a CPU of the kind '%s', and eprof runs on arm64, arm and x86_64",
                    buffer_string(&device->serial), machine);
    return STATUS_OK;
}

static enum status find_binary(const struct arch *arch, char path[PATH_MAX], struct error *error)
{
    static const char *const installed_then_built[] = {"/../lib/eprof", "/.."};
    char self[PATH_MAX / 2] = "";
    if (readlink("/proc/self/exe", self, sizeof self - 1) > 0)
        self[file_base_name(self) - self - 1] = 0;
    for (size_t i = 0; i < COUNT_OF(installed_then_built); i++) {
        snprintf(path, PATH_MAX, "%s%s/%s/eprof", self, installed_then_built[i], arch->name);
        if (access(path, R_OK) == 0)
            return STATUS_OK;
    }
    return FAIL(error, STATUS_NOT_FOUND,
                "there is no eprof for %s beside this one; run `./build.sh %s`, or name one with --binary",
                arch->name, arch->name);
}

/* Its name on the device holds its checksum, so one that is there is the right one. */
static enum status push_unless_there(struct device *device, const char *binary,
                                     const struct notifier *notifier, struct buffer *output,
                                     struct error *error)
{
    struct bytes content;
    TRY(file_map(binary, &content, error));
    buffer_printf(&device->eprof, "%s/eprof-%08lx", buffer_string(&device->folder),
                  crc32(0, content.data, content.size));
    file_unmap(content);
    const char *path = buffer_string(&device->eprof);
    char partial[PATH_MAX];
    char script[3 * PATH_MAX];
    snprintf(script, sizeof script, "[ -x %s ] && echo there", path);
    output->size = 0;
    if (device_run(device, script, output) && strcmp(last_line(output), "there") == 0)
        return STATUS_OK;
    notify(notifier, "pushing eprof to %s as %s", buffer_string(&device->serial), path);
    snprintf(partial, sizeof partial, "%s.%d", path, getpid());
    snprintf(script, sizeof script, "chmod 755 %s && mv -f %s %s", partial, partial, path);
    if (!run_adb(device, "push", binary, partial, output) || !device_run(device, script, output))
        return FAIL(error, STATUS_SYSTEM, "cannot push eprof: %s; make room in %s", last_line(output),
                    buffer_string(&device->folder));
    return STATUS_OK;
}

enum status device_connect(struct device *device, const char *serial, const char *binary,
                           const struct notifier *notifier, struct error *error)
{
    struct buffer output = {0};
    const struct arch *arch = NULL;
    char found[PATH_MAX];
    enum status status = choose(device, serial, &output, error);
    if (status == STATUS_OK)
        status = identify(device, &arch, &output, error);
    if (status == STATUS_OK && !binary)
        status = find_binary(arch, found, error);
    if (status == STATUS_OK)
        status = push_unless_there(device, binary ? binary : found, notifier, &output, error);
    buffer_free(&output);
    return status;
}

void device_free(struct device *device)
{
    buffer_free(&device->serial);
    buffer_free(&device->folder);
    buffer_free(&device->eprof);
}
