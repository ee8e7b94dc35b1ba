/* The local Hugging Face cache, which Lockstep reads and never writes. It keeps `owner/name` in
 * models--owner--name/snapshots/COMMIT, and the commit of the main branch in refs/main. */
#ifndef LK_STORE_HUB_CACHE_H
#define LK_STORE_HUB_CACHE_H

#include "base/files.h"

/* If `folder` is a snapshot in a cache, gives the command that downloads the rest of it. */
bool lk_command_to_complete(const char *folder, lk_path *command);

#endif
