/* The part of usable_cores and usable_memory that reads the system's files, which tests point at
 * their own. */
#ifndef LK_CLI_CORES_H
#define LK_CLI_CORES_H

/* Cores' worth of time that the cgroups listed in `membership` allow; infinite without a quota.
 * `mounts` is the folder where the hierarchies are mounted. */
double cgroup_core_quota(const char *membership, const char *mounts);

/* The same for bytes of memory. */
double cgroup_memory_limit(const char *membership, const char *mounts);

#endif
