/* A reporter that keeps its last note. */
#ifndef LK_TESTS_STORE_NOTES_H
#define LK_TESTS_STORE_NOTES_H

#include <stdio.h>

#include "support/support.h"

typedef struct notes {
    lk_reporter reporter;
    char text[2048];
} notes;

static inline void keep_note(void *context, const char *text) {
    notes *heard = context;
    snprintf(heard->text, sizeof heard->text, "%s", text);
}

static inline const lk_reporter *listen_for(notes *heard) {
    *heard = (notes){.reporter = {.context = heard, .note = keep_note}};
    return &heard->reporter;
}

#endif
