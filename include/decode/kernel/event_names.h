#pragma once

/* The kernel's generic events, by config: each one's name, and perf's other name for it or NULL. */
extern const char *const hardware_event_names[10][2];
extern const char *const software_event_names[12][2];
