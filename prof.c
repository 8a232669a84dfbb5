/* The table of verbs, and main. */
#include "record/verbs.h"
#include "report/verbs.h"

#include <errno.h>

/* `top` is the one verb that both records and reports, so its two halves are joined here. */
static enum status run_top(struct invocation *invocation)
{
    return record_live(invocation, top_open);
}

int main(int argc, char **argv)
{
    /* Line by line, so that a message is one write and does not mix with the profiled program's. */
    static char message_buffer[4096];
    setvbuf(stderr, message_buffer, _IOLBF, sizeof message_buffer);

    survive_forbidden_calls();

    struct verb top_verb = live_verb;
    top_verb.run = run_top;
    const struct verb *const verbs[] = {
        &record_verb, &top_verb,      &stat_verb, &list_verb,   &probe_verb, &info_verb, &report_verb,
        &script_verb, &annotate_verb, &diff_verb, &export_verb, &etm_verb,   &adb_verb,  NULL,
    };
    struct invocation invocation = {.verbs = verbs};
    enum status status = command_dispatch(argc, (const char *const *)argv, &invocation);
    if ((fflush(stdout) != 0 || ferror(stdout)) && status == STATUS_OK && errno != EPIPE)
        status = FAIL(&invocation.error, STATUS_SYSTEM, "cannot write the output: %s", strerror(errno));
    if (status != STATUS_OK && invocation.error.message[0])
        say("%s", invocation.error.message);
    if (invocation.exit_status || status == STATUS_OK)
        return invocation.exit_status;
    return status == STATUS_USAGE ? EXIT_USAGE : EXIT_FAILURE;
}
