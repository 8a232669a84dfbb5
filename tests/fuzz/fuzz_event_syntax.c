#include "support/scripted_kernel.h"

#include "record/events/sample_options.h"
#include "support/fuzz.h"

static void check_groups(const struct event_list *list)
{
    for (size_t i = 0; i < list->specs.count; i++) {
        const struct event_spec *spec = &list->specs.items[i];
        if (!spec->name || spec->leader > i || list->specs.items[spec->leader].leader != spec->leader)
            abort();
    }
}

/* The seed generator leaves a phone's sysfs in the working directory. */
int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    setenv("SCRIPTED_ROOT", "device", 0);
    struct event_list list = {0};
    struct error error;
    uint64_t bits;
    cpu_set_t cpus;
    const char *text = arena_copy(&list.memory, (struct bytes){data, size});
    if (text) {
        event_list_parse(&list, text, &error);
        check_groups(&list);
        parse_register_list(text, &bits, &error);
        parse_branch_filter(text, &bits, &error);
    }
    cpu_set_parse((struct bytes){data, size}, &cpus);
    event_list_free(&list);
    return 0;
}
