/* The cores and memory that this process may really use. Threads beyond a container's quota only
 * take turns being throttled, and memory beyond its limit gets the job killed. */
#include "commands.h"

#include <limits.h>
#include <math.h>
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/files.h"
#include "cores.h"

/* Reads up to two numbers from the first line. One that is missing, or is "max", becomes 0. */
static void read_numbers(const char *folder, const char *name, double numbers[2]) {
    char line[128] = "", *rest;
    FILE *file = fopen(lk_path_join(folder, name).text, "re");
    if (file && !fgets(line, sizeof line, file)) line[0] = '\0';
    if (file) fclose(file);
    numbers[0] = strtod(line, &rest);
    numbers[1] = strtod(rest, NULL);
}

static double quota_of(const char *folder) {
    double quota[2], period[2];
    read_numbers(folder, "cpu.max", quota); /* version 2 */
    if (quota[0] > 0 && quota[1] > 0) return quota[0] / quota[1];
    read_numbers(folder, "cpu.cfs_quota_us", quota); /* version 1 */
    read_numbers(folder, "cpu.cfs_period_us", period);
    return quota[0] > 0 && period[0] > 0 ? quota[0] / period[0] : INFINITY;
}

static double memory_of(const char *folder) {
    double bytes[2];
    read_numbers(folder, "memory.max", bytes);                               /* version 2 */
    if (bytes[0] <= 0) read_numbers(folder, "memory.limit_in_bytes", bytes); /* version 1 */
    return bytes[0] > 0 ? bytes[0] : INFINITY;
}

typedef double limit_reader(const char *folder);

/* Every ancestor's limit binds too. In a container the group's own path may not exist, because
 * the group is mounted as the root; the walk ends there. */
static double least_on_path(const char *mount, char *group, limit_reader *limit_of) {
    double least = INFINITY;
    for (char *end = group + strlen(group); end; end = strrchr(group, '/')) {
        *end = '\0';
        least = fmin(least, limit_of(lk_path_format("%s%s", mount, group).text));
    }
    return least;
}

static double least_limit(const char *membership, const char *mounts, const char *controller,
                          limit_reader *limit_of) {
    FILE *file = fopen(membership, "re");
    if (!file) return INFINITY;
    double least = INFINITY;
    char line[PATH_MAX];
    while (fgets(line, sizeof line, file)) { /* "id:controllers:/group" */
        line[strcspn(line, "\n")] = '\0';
        char *group = line;
        strsep(&group, ":");
        const char *controllers = strsep(&group, ":");
        if (!group) continue;
        if (!*controllers || strstr(lk_path_format(",%s,", controllers).text, controller))
            least =
                fmin(least, least_on_path(lk_path_join(mounts, controllers).text, group, limit_of));
    }
    fclose(file);
    return least;
}

double cgroup_core_quota(const char *membership, const char *mounts) {
    return least_limit(membership, mounts, ",cpu,", quota_of);
}

double cgroup_memory_limit(const char *membership, const char *mounts) {
    return least_limit(membership, mounts, ",memory,", memory_of);
}

int64_t usable_memory(void) {
    double installed = (double)sysconf(_SC_PHYS_PAGES) * (double)sysconf(_SC_PAGESIZE);
    return (int64_t)fmin(installed, cgroup_memory_limit("/proc/self/cgroup", "/sys/fs/cgroup"));
}

int usable_cores(void) {
    cpu_set_t allowed[8]; /* room for 8,192 cores */
    double cores = sched_getaffinity(0, sizeof allowed, allowed) == 0
                       ? CPU_COUNT_S(sizeof allowed, allowed)
                       : (double)sysconf(_SC_NPROCESSORS_ONLN);
    return (int)fmax(1,
                     floor(fmin(cores, cgroup_core_quota("/proc/self/cgroup", "/sys/fs/cgroup"))));
}

int threads_for(const lk_options *options) {
    return options->threads > 0 ? (int)options->threads : usable_cores();
}
