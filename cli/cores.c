/* How many cores this process may really use. Threads beyond a container's quota only take turns
 * being throttled. */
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

/* Every ancestor's quota binds too. In a container the group's own path may not exist, because
 * the group is mounted as the root; the walk ends there. */
static double least_quota(const char *mount, char *group) {
    double least = INFINITY;
    for (char *end = group + strlen(group); end; end = strrchr(group, '/')) {
        *end = '\0';
        least = fmin(least, quota_of(lk_path_format("%s%s", mount, group).text));
    }
    return least;
}

double cgroup_core_quota(const char *membership, const char *mounts) {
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
        if (!*controllers || strstr(lk_path_format(",%s,", controllers).text, ",cpu,"))
            least = fmin(least, least_quota(lk_path_join(mounts, controllers).text, group));
    }
    fclose(file);
    return least;
}

int usable_cores(void) {
    cpu_set_t allowed[8]; /* room for 8,192 cores */
    double cores = sched_getaffinity(0, sizeof allowed, allowed) == 0
                       ? CPU_COUNT_S(sizeof allowed, allowed)
                       : (double)sysconf(_SC_NPROCESSORS_ONLN);
    return (int)fmax(1,
                     floor(fmin(cores, cgroup_core_quota("/proc/self/cgroup", "/sys/fs/cgroup"))));
}
