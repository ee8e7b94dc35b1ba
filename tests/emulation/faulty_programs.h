/* Small CUDA programs, each of which can make one mistake. */
#ifndef LK_TESTS_EMULATION_FAULTY_PROGRAMS_H
#define LK_TESTS_EMULATION_FAULTY_PROGRAMS_H

#include <stdbool.h>

typedef struct faulty_program {
    const char *name;
    bool (*run)(bool mistaken); /* returns whether its result is right */
    const char *complaint;      /* the emulation's; NULL if the mistake only spoils the result */
    const char *schedule;       /* the one that finds the mistake; NULL for both */
} faulty_program;

#ifdef __cplusplus
extern "C" {
#endif

/* Call this first. */
void set_up_faulty_programs(void);

/* The last one has no name. */
extern const faulty_program faulty_programs[];

#ifdef __cplusplus
}
#endif

#endif
