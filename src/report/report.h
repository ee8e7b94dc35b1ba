/* `lockstep report`: one self-contained page about a run, which may still be training. The page has
 * no script and loads nothing. Local. */
#ifndef LK_REPORT_REPORT_H
#define LK_REPORT_REPORT_H

#include "base/files.h"

/* Replaces the run's report.html, and changes nothing else. A file of the run that cannot be used
 * is named in a warning, to the reporter and on the page. */
lk_status lk_write_report(const char *run, const lk_reporter *reporter, lk_path *page);

#endif
