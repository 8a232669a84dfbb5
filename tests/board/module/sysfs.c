/* The PMUs' folders, as the real drivers lay them out. */
#include "stand_in.h"

struct text_file {
    struct kobj_attribute attribute;
    const char *text;
};

static ssize_t show_text(struct kobject *folder, struct kobj_attribute *attribute, char *page)
{
    (void)folder;
    return sysfs_emit(page, "%s\n", ((const struct text_file *)attribute)->text);
}

#define TEXT(name, text) (&(struct text_file){{{name, 0444}, show_text}, text}.attribute.attr)
#define GROUP(folder, ...) \
    (&(struct attribute_group){.name = (folder), .attrs = (struct attribute *[]){__VA_ARGS__, NULL}})

const struct attribute_group *etm_groups[] = {
    GROUP("format", TEXT("cycacc", "config:12"), TEXT("contextid", "config:14"),
          TEXT("contextid1", "config:14"), TEXT("timestamp", "config:28"), TEXT("sinkid", "config2:0-31")),
    NULL};

const struct attribute_group *spe_groups[] = {
    GROUP("format", TEXT("ts_enable", "config:0"), TEXT("jitter", "config:16"),
          TEXT("branch_filter", "config:32"), TEXT("load_filter", "config:33"),
          TEXT("store_filter", "config:34")),
    GROUP("caps", TEXT("min_interval", "1024")), GROUP(NULL, TEXT("cpumask", "0-1")), NULL};

static const struct attribute_group *const sinks =
    GROUP("sinks", TEXT("trbe0", "0x2000"), TEXT("trbe1", "0x2001"));
static const struct attribute_group *unit_groups[] = {
    GROUP("trcidr", TEXT("trcidr0", "0x28000ea1"), TEXT("trcidr1", "0x4100fff0"), TEXT("trcidr2", "0x488"),
          TEXT("trcidr8", "0x0")),
    GROUP("mgmt", TEXT("trcdevarch", "0x47705a13"), TEXT("trcauthstatus", "0xcc")),
    GROUP(NULL, TEXT("ts_source", "1")), NULL};

static struct kobject *units[2];

int units_publish(struct device *pmu)
{
    int result = sysfs_create_group(&pmu->kobj, sinks);
    for (size_t cpu = 0; !result && cpu < ARRAY_SIZE(units); cpu++) {
        units[cpu] = kobject_create_and_add(cpu ? "cpu1" : "cpu0", &pmu->kobj);
        result = units[cpu] ? sysfs_create_groups(units[cpu], unit_groups) : -ENOMEM;
    }
    return result;
}

void units_withdraw(void)
{
    for (size_t cpu = 0; cpu < ARRAY_SIZE(units); cpu++)
        kobject_put(units[cpu]);
}
