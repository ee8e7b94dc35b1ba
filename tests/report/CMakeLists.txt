lockstep_test(report_history test_history.c)
lockstep_test(report_figures test_figures.c)
