#include "report/adb/cmd_adb_verbs.h"

#include "base/file.h"
#include "base/macros.h"
#include "base/output.h"
#include "report/adb/remote_verb.h"

#include <unistd.h>

struct settings {
    struct device_settings device;
    const char *output;
};

/* The copy has a name of its own, since the output may be a pipe or a log, which adb would replace. */
static enum status bring_back(const struct remote_verb *verb, const struct device *device,
                              struct output *output, struct error *error)
{
    const char *folder = getenv("TMPDIR");
    char copy[PATH_MAX];
    snprintf(copy, sizeof copy, "%s/eprof-XXXXXX", folder && *folder ? folder : P_tmpdir);
    const bool has_folder = mkdtemp(copy) != NULL;
    char *end = strchr(copy, 0);
    snprintf(end, sizeof copy - (size_t)(end - copy), "/counts");
    struct buffer content = {0};
    enum status status = has_folder ? device_pull(device, verb->file, copy, error)
                                    : FAIL(error, STATUS_SYSTEM, "$TMPDIR cannot be written");
    if (status == STATUS_OK)
        status = file_read(copy, SIZE_MAX / 2, &content, error);
    unlink(copy);
    *end = 0;
    rmdir(copy);
    if (content.size)
        fwrite(content.data, 1, content.size, output->file);
    buffer_free(&content);
    status = output_close(output, status, error);
    if (status != STATUS_OK)
        return FAIL(error, status, "cannot copy the counts (%s); run `adb pull %s`", error->message,
                    verb->file);
    remote_verb_remove_file(verb, device);
    return STATUS_OK;
}

static enum status run_with(struct device *device, struct output *output, struct invocation *invocation)
{
    const struct settings *settings = invocation->settings;
    struct error *error = &invocation->error;
    struct remote_verb verb = {.name = invocation->verb->forwards_options_of};
    verb.wants_terminal = strcmp(verb.name, "top") == 0;
    verb.writes_file = settings->output && strcmp(settings->output, "-") != 0;
    if (verb.writes_file)
        TRY(output_open(output, settings->output, OUTPUT_TEXT, error));
    else if (settings->output && !VEC_PUSH(&invocation->forwarded, "--output=-"))
        return FAIL_NO_MEMORY(error);
    TRY(device_connect(device, &settings->device, error));
    TRY(remote_verb_run(&verb, device, invocation));
    return verb.has_file ? bring_back(&verb, device, output, error) : STATUS_OK;
}

static enum status run(struct invocation *invocation)
{
    struct device device = {0};
    struct output output = {0};
    const enum status status = run_with(&device, &output, invocation);
    output_abandon(&output);
    device_free(&device);
    return status;
}

static const struct option_spec output_options[] = {
    {"output", 'o', OPTION_TEXT, offsetof(struct settings, output), "FILE",
     .help = "Write the counts there, on this computer, or for - to standard output."},
    {0},
};

static const struct option_group groups_with_output[] = {
    {"Output", output_options, 0}, {"The device", device_options, offsetof(struct settings, device)}, {0}};

enum status adb_run_named_verb(struct invocation *invocation)
{
    static const char *const names[] = {"adb stat", "adb top", "adb probe", "adb list"};
    char *const *arguments = invocation->arguments;
    size_t count = 0;
    while (arguments[count])
        count++;
    const size_t place = count - invocation->operand_count;
    if (place == count || (place && strcmp(arguments[place - 1], "--") == 0))
        return STATUS_END;
    size_t index = 0;
    while (index < COUNT_OF(names) && strcmp(names[index] + strlen("adb "), arguments[place]) != 0)
        index++;
    if (index == COUNT_OF(names))
        return STATUS_END;
    const struct verb *remote = command_find_verb(invocation->verbs, arguments[place]);
    const struct verb verb = {
        .name = names[index],
        .operands = remote->operands,
        .summary = remote->summary,
        .details = "The verb runs on the device, and takes all of its own options too.\n",
        .groups = strcmp(remote->name, "stat") == 0 ? groups_with_output : groups_with_output + 1,
        .forwards_options_of = remote->name,
        .settings_size = sizeof(struct settings),
        .takes_command = remote->takes_command,
        .run = run,
    };
    struct text_list words = {0};
    bool has_memory = VEC_PUSH(&words, verb.name);
    for (size_t i = 0; i <= count; i++)
        has_memory &= i == place || VEC_PUSH(&words, arguments[i]);
    const enum status status =
        has_memory ? command_run(&verb, words.items, invocation) : FAIL_NO_MEMORY(&invocation->error);
    VEC_FREE(&words);
    return status;
}
