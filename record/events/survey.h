/* What `eprof probe` finds out, by reading the kernel's settings and by trial opens. */
#pragma once

#include "record/events/pmu.h"
#include "record/events/sheet.h"

/* The sections "device", "security", "limits" and "abilities". */
void survey_device(struct sheet *sheet, const struct pmu_list *pmus);
/* The section "pmus", which holds a section for each. */
void survey_pmus(struct sheet *sheet, const struct pmu_list *pmus);
