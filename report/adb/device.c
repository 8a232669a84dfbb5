#include "report/adb/device.h"

#include "arch/arch.h"
#include "base/file.h"
#include "base/macros.h"
#include "base/parse.h"

#include <errno.h>
#include <limits.h>
#include <sys/stat.h>
#include <unistd.h>
#include <zlib.h>

#define SUCCESS_LINE "eprof-ok"
#define SURVEY_LINE "eprof-survey"
#define USUAL_FOLDERS "/data/local/tmp \"$TMPDIR\" /tmp /var/tmp \"$HOME\" /data /run /dev/shm"

enum {
    SURVEY_STATUS = 42
};

#define SETTING(field) offsetof(struct device_settings, field)

const struct option_spec device_options[] = {
    {"serial", 's', OPTION_TEXT, SETTING(serial), "SERIAL",
     .help = "The device, as `adb -s` takes it, when there are several. The default is $ANDROID_SERIAL."},
    {"transport", 0, OPTION_TEXT, SETTING(transport), "ID",
     .help = "The device by its transport_id in `adb devices -l`, for boards that share a serial number."},
    {"device-dir", 0, OPTION_TEXT, SETTING(folder), "FOLDER",
     .help = "Where eprof and its files go on the device. The default is the first usual place that works."},
    {"binary", 0, OPTION_TEXT, SETTING(binary), "FILE",
     .help = "The eprof to push, instead of the one that came with this."},
    {"quiet", 'q', OPTION_FLAG, SETTING(quiet), .help = "Print only failures."},
    {0},
};

void shell_append_word(struct buffer *script, const char *word)
{
    buffer_put(script, " '", 2);
    for (; *word; word++)
        buffer_put(script, *word == '\'' ? "'\\''" : word, *word == '\'' ? 4 : 1);
    buffer_u8(script, '\'');
}

struct adb_command {
    const char *words[7];
};

/* `second` may be NULL. */
static struct adb_command adb_command(const struct device *device, const char *verb, const char *first,
                                      const char *second)
{
    const struct device_settings *settings = device->settings;
    if (settings->transport)
        return (struct adb_command){{"adb", "-t", settings->transport, verb, first, second}};
    if (settings->serial)
        return (struct adb_command){{"adb", "-s", settings->serial, verb, first, second}};
    return (struct adb_command){{"adb", verb, first, second}};
}

static int run_adb(const struct device *device, const char *verb, const char *first, const char *second,
                   struct buffer *output)
{
    const struct adb_command command = adb_command(device, verb, first, second);
    output->size = 0;
    return subprocess_capture(command.words, output);
}

static struct buffer script_about(const char *path, const char *script)
{
    struct buffer whole = {0};
    buffer_printf(&whole, "set --");
    shell_append_word(&whole, path);
    buffer_printf(&whole, "; f=$1; %s", script);
    return whole;
}

pid_t device_start(const struct device *device, const char *path, const char *script, bool wants_terminal,
                   const struct subprocess_options *options)
{
    struct buffer whole = script_about(path, script);
    const char *text = buffer_string(&whole);
    const struct adb_command command =
        wants_terminal ? adb_command(device, "shell", "-t", text) : adb_command(device, "shell", text, NULL);
    const pid_t pid = whole.failed ? -1 : subprocess_start(command.words, options);
    buffer_free(&whole);
    return pid;
}

static struct bytes last_line(struct bytes text)
{
    text = text_trim(text);
    const uint8_t *newline = text.size ? memrchr(text.data, '\n', text.size) : NULL;
    return newline ? (struct bytes){newline + 1, text.size - (size_t)(newline + 1 - text.data)} : text;
}

static const char *keep_last_line(struct buffer *output)
{
    const struct bytes line = last_line(buffer_bytes(output));
    if (line.size)
        memmove(output->data, line.data, line.size);
    output->size = line.size;
    return buffer_string(output);
}

bool device_run(const struct device *device, const char *path, const char *script, struct buffer *output)
{
    struct buffer whole = script_about(path, script);
    buffer_printf(&whole, " && echo " SUCCESS_LINE);
    const char *text = buffer_string(&whole);
    const bool ran = !whole.failed && run_adb(device, "shell", text, NULL, output) == 0;
    buffer_free(&whole);
    const struct bytes line = last_line(buffer_bytes(output));
    const bool succeeded = ran && text_is(line, SUCCESS_LINE);
    if (succeeded)
        output->size = (size_t)(line.data - output->data);
    keep_last_line(output);
    return succeeded;
}

enum status device_pull(const struct device *device, const char *path, const char *local, struct error *error)
{
    struct buffer output = {0};
    enum status status = STATUS_OK;
    if (run_adb(device, "pull", path, local, &output) != 0)
        status = FAIL(error, STATUS_SYSTEM, "%s", keep_last_line(&output));
    buffer_free(&output);
    return status;
}

bool device_pull_into(const struct device *device, const char *path, const char *root)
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
    return device_pull(device, path, local, NULL) == STATUS_OK;
}

/* Appends the serial number and the transport id of each device. */
static void append_devices(struct buffer *out)
{
    static const char id_key[] = " transport_id:";
    struct buffer listing = {0};
    subprocess_capture((const char *const[]){"adb", "devices", "-l", NULL}, &listing);
    for (struct cursor lines = cursor_over(buffer_bytes(&listing)); cursor_left(&lines);) {
        const struct bytes line = text_trim(cursor_until(&lines, '\n'));
        const uint8_t *id = line.size ? memmem(line.data, line.size, id_key, strlen(id_key)) : NULL;
        if (!id)
            continue;
        id += strlen(id_key);
        struct cursor words = cursor_over(line);
        const struct bytes serial = line.data[0] == '(' ? bytes_of_string("unnamed") : text_word(&words);
        buffer_printf(out, "%s%.*s (--transport %.*s)", out->size ? ", " : "", (int)serial.size, serial.data,
                      (int)(line.data + line.size - id), id);
    }
    buffer_free(&listing);
}

static enum status explain_no_shell(struct buffer *output, struct error *error)
{
    static const struct {
        const char *adb_says;
        const char *advice;
    } refusals[] = {
        {"unauthorized", "the device has not authorised this computer; unlock it and allow USB debugging"},
        {"authorizing", "the device has not authorised this computer; unlock it and allow USB debugging"},
        {"permissions", "this user may not open the USB device; add a udev rule, or join the plugdev group"},
        {"offline", "the device is not ready (offline); let it boot, or run `adb reconnect`"},
    };
    const char *said = buffer_string(output);
    for (size_t i = 0; i < COUNT_OF(refusals); i++)
        if (strstr(said, refusals[i].adb_says))
            return FAIL(error, STATUS_DENIED, "%s", refusals[i].advice);
    const bool is_ambiguous = strstr(said, "more than one") != NULL;
    if (!is_ambiguous && !strstr(said, "no device") && !strstr(said, "' not found"))
        return FAIL(error, STATUS_SYSTEM, "cannot run a shell on the device: %s", keep_last_line(output));
    struct buffer devices = {0};
    append_devices(&devices);
    if (devices.size)
        error_format(error, "adb sees %s; choose with -s from: %s",
                     is_ambiguous ? "several devices" : "no such device", buffer_string(&devices));
    else
        error_format(error,
                     "adb sees no device; plug one in with USB debugging on, or run `adb connect ADDRESS`");
    buffer_free(&devices);
    return STATUS_NOT_FOUND;
}

/* Prints the CPU, the first folder that takes a file, and the first that also runs it, which one that is
 * mounted noexec does not. Only the newer shell protocol brings the exit status back. */
static enum status run_survey(struct device *device, struct buffer *output, struct error *error)
{
    const char *wanted = device->settings->folder;
    struct buffer script = script_about(wanted ? wanted : "", "w= x=; [ -z \"$f\" ] || mkdir -p \"$f\"; ");
    buffer_printf(&script,
                  "for d in %s; do t=$d/.eprof-$$; [ -d \"$d\" ] || continue; "
                  "echo exit 0 >\"$t\" && w=${w:-$d} && chmod 700 \"$t\" && \"$t\" && x=$d; rm -f \"$t\"; "
                  "[ -z \"$x\" ] || break; done 2>/dev/null; "
                  "echo " SURVEY_LINE "; echo \"$(uname -m)\"; echo \"$w\"; echo \"$x\"; exit %d",
                  wanted ? "\"$f\"" : USUAL_FOLDERS, SURVEY_STATUS);
    const char *text = buffer_string(&script);
    const int status = script.failed ? -1 : run_adb(device, "shell", text, NULL, output);
    const int cause = errno;
    buffer_free(&script);
    device->has_shell_protocol = status == SURVEY_STATUS;
    if (status < 0)
        return FAIL(error, STATUS_NOT_FOUND, "cannot run adb: %s; install it, as with `sudo apt install adb`",
                    strerror(cause));
    return STATUS_OK;
}

/* Leaves the folder for programs in device->eprof. */
static enum status identify(struct device *device, const struct arch **arch, struct buffer *output,
                            struct error *error)
{
    TRY(run_survey(device, output, error));
    const char *survey = strstr(buffer_string(output), SURVEY_LINE);
    if (!survey)
        return explain_no_shell(output, error);
    struct cursor lines = cursor_over(bytes_of_string(survey));
    cursor_until(&lines, '\n');
    const struct bytes cpu = text_trim(cursor_until(&lines, '\n'));
    const struct bytes for_files = text_trim(cursor_until(&lines, '\n'));
    const struct bytes for_programs = text_trim(cursor_until(&lines, '\n'));
    char machine[32];
    snprintf(machine, sizeof machine, "%.*s", (int)cpu.size, cpu.data);
    *arch = arch_by_name(machine);
    if (!(*arch)->has_eprof_build)
        return FAIL(error, STATUS_UNSUPPORTED,
                    "the device has a CPU of the kind '%s', and eprof runs on arm64, arm and x86_64",
                    machine);
    if (!for_programs.size)
        return FAIL(error, STATUS_DENIED, "cannot %s %s on the device; name another folder with --device-dir",
                    for_files.size ? "run programs (is it mounted noexec?) from" : "write in",
                    device->settings->folder ? device->settings->folder : "any usual folder");
    buffer_put(&device->folder, for_files.data, for_files.size);
    buffer_put(&device->eprof, for_programs.data, for_programs.size);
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
static enum status push_unless_there(struct device *device, const char *binary, struct buffer *output,
                                     struct error *error)
{
    struct bytes content;
    TRY(file_map(binary, &content, error));
    buffer_printf(&device->eprof, "/eprof-%08lx", crc32(0, content.data, content.size));
    file_unmap(content);
    const char *path = buffer_string(&device->eprof);
    if (device->eprof.failed || device->folder.failed)
        return FAIL_NO_MEMORY(error);
    if (device_run(device, path, "[ -x \"$f\" ]", output))
        return STATUS_OK;
    if (!device->settings->quiet)
        say("pushing eprof to the device as %s", path);
    char partial[PATH_MAX];
    snprintf(partial, sizeof partial, "%s.%d", path, getpid());
    if (run_adb(device, "push", binary, partial, output) == 0 &&
        device_run(device, partial, "chmod 755 \"$f\" && mv -f \"$f\" \"${f%.*}\"", output))
        return STATUS_OK;
    error_format(error, "cannot push eprof as %s: %s; make room, or name another folder with --device-dir",
                 path, keep_last_line(output));
    device_run(device, partial, "rm -f \"$f\"", output);
    return STATUS_SYSTEM;
}

enum status device_connect(struct device *device, const struct device_settings *settings, struct error *error)
{
    /* adb would look for a device whose name is empty. */
    const char *from_environment = getenv("ANDROID_SERIAL");
    if (from_environment && !*from_environment)
        unsetenv("ANDROID_SERIAL");
    struct buffer output = {0};
    const struct arch *arch = arch_by_id(ARCH_UNKNOWN);
    char found[PATH_MAX];
    device->settings = settings;
    enum status status = identify(device, &arch, &output, error);
    if (status == STATUS_OK && !settings->binary)
        status = find_binary(arch, found, error);
    if (status == STATUS_OK)
        status = push_unless_there(device, settings->binary ? settings->binary : found, &output, error);
    buffer_free(&output);
    return status;
}

void device_free(struct device *device)
{
    buffer_free(&device->folder);
    buffer_free(&device->eprof);
}
